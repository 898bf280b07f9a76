#include "onnx/ops/activation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"

namespace dg::onnx {
namespace {

using Parameters = std::array<double, 2>;

struct Activation {
  struct Parameter {
    std::string_view attribute;
    double otherwise = 0;
  };

  std::string_view name;
  Expr (*formula)(const Expr& x, const Parameters& p);
  std::array<Parameter, 2> parameters;
};

Expr relu(const Expr& x, const Parameters&) { return maximum(x, 0); }
Expr sigmoid(const Expr& x, const Parameters&) { return x.apply(Fn::kSigmoid); }
Expr tanh(const Expr& x, const Parameters&) { return x.apply(Fn::kTanh); }
Expr clip(const Expr& x, const Parameters& p) { return minimum(maximum(x, p[0]), p[1]); }
Expr affine(const Expr& x, const Parameters& p) { return x * p[0] + p[1]; }
Expr scaled_tanh(const Expr& x, const Parameters& p) { return (x * p[1]).apply(Fn::kTanh) * p[0]; }
Expr leaky_relu(const Expr& x, const Parameters& p) { return where(x < 0, x * p[0], x); }
Expr thresholded_relu(const Expr& x, const Parameters& p) { return where(x > p[0], x, 0); }
Expr elu(const Expr& x, const Parameters& p) { return where(x < 0, (x.apply(Fn::kExp) - 1) * p[0], x); }
Expr selu(const Expr& x, const Parameters& p) { return elu(x, p) * p[1]; }
Expr celu(const Expr& x, const Parameters& p) {
  return where(x < 0, ((x / p[0]).apply(Fn::kExp) - 1) * p[0], x);
}
Expr hard_sigmoid(const Expr& x, const Parameters& p) { return clip(affine(x, p), {0, 1}); }
Expr hard_swish(const Expr& x, const Parameters&) { return x * hard_sigmoid(x, {1.0 / 6, 0.5}); }
Expr swish(const Expr& x, const Parameters& p) { return x * (p[0] == 1 ? x : x * p[0]).apply(Fn::kSigmoid); }
Expr softsign(const Expr& x, const Parameters&) { return x / (x.apply(Fn::kAbs) + 1); }

// In this form the exponential cannot overflow.
Expr softplus(const Expr& x, const Parameters&) {
  return maximum(x, 0) + (-x.apply(Fn::kAbs)).apply(Fn::kExp).apply(Fn::kLog1p);
}

Expr parametric_softplus(const Expr& x, const Parameters& p) { return softplus(x * p[1], p) * p[0]; }

Expr mish(const Expr& x, const Parameters& p) { return x * softplus(x, p).apply(Fn::kTanh); }

Expr gelu(const Expr& x, const Parameters&) {
  return x * 0.5 * ((x * (1 / std::numbers::sqrt2)).apply(Fn::kErf) + 1);
}

Expr fast_gelu(const Expr& x, const Parameters&) {
  return x * 0.5 * (((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)).apply(Fn::kTanh) + 1);
}

constexpr auto kActivations = std::to_array<Activation>({
    {"Affine", affine, {{{"alpha", 1}, {"beta", 0}}}},
    {"Celu", celu, {{{"alpha", 1}}}},
    {"Clip", clip, {{{"min", -HUGE_VAL}, {"max", HUGE_VAL}}}},
    {"Elu", elu, {{{"alpha", 1}}}},
    {"FastGelu", fast_gelu},
    {"Gelu", gelu},
    {"HardSigmoid", hard_sigmoid, {{{"alpha", 0.2F}, {"beta", 0.5}}}},
    {"HardSwish", hard_swish},
    {"LeakyRelu", leaky_relu, {{{"alpha", 0.01F}}}},
    {"Mish", mish},
    {"ParametricSoftplus", parametric_softplus, {{{"alpha", 1}, {"beta", 1}}}},
    {"Relu", relu},
    {"ScaledTanh", scaled_tanh, {{{"alpha", 1}, {"beta", 1}}}},
    {"Selu", selu, {{{"alpha", 1.6732632F}, {"gamma", 1.050701F}}}},
    {"Sigmoid", sigmoid},
    {"Softplus", softplus},
    {"Softsign", softsign},
    {"Swish", swish, {{{"alpha", 1}}}},
    {"Tanh", tanh},
    {"ThresholdedRelu", thresholded_relu, {{{"alpha", 1}}}},
});

const Activation& find_activation(std::string_view name) {
  const auto found = std::ranges::find(kActivations, name, &Activation::name);
  expect(found != kActivations.end(), "the activation '", name, "' is not supported");
  return *found;
}

Results import_activation(const Node& node) {
  std::vector<double> parameters;
  for (const auto& [attribute, otherwise] : find_activation(node.type()).parameters) {
    if (!attribute.empty()) parameters.push_back(node.real(attribute, otherwise));
  }
  return activation(node.type(), node.expr(0), parameters);
}

Results import_gelu(const Node& node) {
  return activation(node.choice("approximate", {"none", "tanh"}) == 0 ? "Gelu" : "FastGelu", node.expr(0));
}

Results import_prelu(const Node& node) {
  const Expr x = node.expr(0);
  // Before opset 7, a vector of slopes went with the channels.
  const bool by_channel = node.opset() < 7 && node.input(1).rank() == 1 && x.rank() > 1;
  const Value slope = by_channel ? along_axis(node.builder(), node.input(1), 1, x.rank()) : node.input(1);
  return where(x < 0, x * slope, x);
}

Results import_shrink(const Node& node) {
  const Expr given = node.expr(0);
  const Expr x = is_float(given.dtype()) ? given.widened() : given.to(DType::kF64);
  const double bias = node.real("bias", 0);
  const double limit = node.real("lambd", 0.5);
  return where(x < -limit, x + bias, where(x > limit, x - bias, 0)).to(given.dtype());
}

// onnxruntime's forms of Gelu.
Expr biased_activation(const Node& node, std::string_view name) {
  const Expr x = node.expr(0).widened();
  return activation(name, node.has_input(1) ? x + node.expr(1).widened() : x).to(node.input(0).dtype());
}

Results import_biased_gelu(const Node& node) { return biased_activation(node, "Gelu"); }
Results import_fast_gelu(const Node& node) { return biased_activation(node, "FastGelu"); }

Results import_quick_gelu(const Node& node) {
  const Expr x = node.expr(0).widened();
  return (x * (x * node.real("alpha", 1.702F)).apply(Fn::kSigmoid)).to(node.input(0).dtype());
}

}  // namespace

Expr activation(std::string_view name, const Expr& x, const std::vector<double>& parameters) {
  const Activation& found = find_activation(name);
  Parameters values{};
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = i < parameters.size() ? parameters[i] : found.parameters[i].otherwise;
  const bool rounds_once =
      found.formula == relu || found.formula == clip || found.formula == sigmoid || found.formula == tanh;
  return found.formula(rounds_once ? x : x.widened(), values).to(x.dtype());
}

OperatorTable activation_operators() {
  OperatorTable table = {{"Gelu", import_gelu},
                         {"PRelu", import_prelu},
                         {"Shrink", import_shrink},
                         {"com.microsoft.BiasGelu", import_biased_gelu, Accepted{2}},
                         {"com.microsoft.FastGelu", import_fast_gelu, Accepted{2}},
                         {"com.microsoft.Gelu", import_biased_gelu, Accepted{1}},
                         {"com.microsoft.QuickGelu", import_quick_gelu, Accepted{1, "alpha"}}};
  for (const std::string_view name : {"Affine", "Celu", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu",
                                      "Mish", "ParametricSoftplus", "Relu", "ScaledTanh", "Selu", "Sigmoid",
                                      "Softplus", "Softsign", "Swish", "Tanh", "ThresholdedRelu"}) {
    table.push_back({name, import_activation});
  }
  return table;
}

}  // namespace dg::onnx
