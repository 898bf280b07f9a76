#include "engine/quantized_sites.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "base/stop.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/pooling.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

// Null unless rounding gives the same result before the value's instruction as after it.
Value chained_input(Value value) {
  const auto* pool = value.as<op::Pool>();
  if (value.as<op::Transpose>() != nullptr || value.as<op::Reshape>() != nullptr ||
      (pool != nullptr && pool->kind == op::Pool::Kind::kMax)) {
    return value.input(0);
  }
  if (value.as<op::Concat>() == nullptr) return {};
  Values parts = value.instruction->inputs;
  std::erase_if(parts, [](Value part) { return uniform_value(part) == 0; });
  return parts.size() == 1 ? parts[0] : Value();
}

// A half type cannot hold dequantised values, so it is rounded only where it is read.
Values chain_from(Value operand) {
  Values chain = {operand};
  if (operand.dtype() != DType::kF32) return chain;
  while (const Value input = chained_input(chain.back())) chain.push_back(input);
  return chain;
}

bool comes_from(const Instruction& instruction, std::string_view type) {
  return std::ranges::count(instruction.origins, type, &Origin::type) > 0;
}

// A second rounding would only add error, and unpack packed weights.
bool is_quantized_already(const Instruction& layer) {
  return comes_from(layer, "MatMulNBits") ||
         std::ranges::any_of(std::span(layer.inputs).first(2), [](Value operand) {
           while (const Value input = chained_input(operand)) operand = input;
           return comes_from(*operand.instruction, "DequantizeLinear");
         });
}

// Empty unless it is a layer that the recipe quantises.
std::optional<Tensor> weights_to_quantize(const Instruction& layer, const Recipe& recipe) {
  const bool is_chosen = layer.as<op::Conv>() != nullptr
                             ? recipe.quantization->convolutions
                             : layer.as<op::MatMul>() != nullptr && recipe.quantization->matrix_products &&
                                   layer.inputs[1].rank() == 2;
  if (!is_chosen || sums_of(layer.op)->exact || recipe.keeps_fp32(layer)) return std::nullopt;
  const Value x = layer.inputs[0];
  if ((x.dtype() != DType::kF32 && !is_half(x.dtype())) || is_surely_empty(x) || is_quantized_already(layer))
    return std::nullopt;
  std::optional<Tensor> weights = constant_of(layer.inputs[1]);
  if (!weights || weights->count() == 0) return std::nullopt;
  if (weights->dtype() != DType::kF32) weights = weights->converted(DType::kF32);
  const bool is_finite = std::ranges::all_of(std::span(weights->data<float>(), weights->count()),
                                             [](float weight) { return std::isfinite(weight); });
  return is_finite ? weights : std::nullopt;
}

// Follows each layer's result through the work that one kernel can do with it.
class Epilogues {
 public:
  // Takes every instruction in order. Fusion stores an epilogue's result that is added to a deeper value.
  // Gives such a result, or else null.
  Value follow(const Instruction& instruction, bool is_layer) {
    const Form form = instruction.op.form();
    const bool goes_on = form == Form::kElementwise || instruction.as<op::Transpose>() != nullptr;
    // Of two that are equally deep, the earlier takes the sum.
    Values inputs(instruction.inputs.rbegin(), instruction.inputs.rend());
    std::erase_if(inputs, [&](Value input) { return of(input).is_constant; });
    std::ranges::stable_sort(inputs, {}, [&](Value input) { return of(input).depth; });
    Source& source = sources_[&instruction];
    if (inputs.empty()) {
      source.is_constant = goes_on || form == Form::kView || instruction.as<op::Constant>() != nullptr;
      return {};
    }
    source.depth = of(inputs.back()).depth + (form == Form::kContraction ? 1 : 0);
    if (is_layer) source.layer = &instruction;
    const Instruction* first = of(inputs.front()).layer;
    if (!goes_on || first == nullptr) return {};
    if (std::ranges::all_of(inputs, [&](Value input) { return of(input).layer == first; })) {
      source.layer = first;
      return {};
    }
    const auto* pointwise = instruction.as<op::Pointwise>();
    const bool is_sum = pointwise != nullptr && pointwise->fn == Fn::kAdd;
    return is_sum && inputs.front().dtype() == DType::kF32 ? inputs.front() : Value();
  }

 private:
  struct Source {
    bool is_constant = false;
    int64_t depth = 0;                   // in contractions
    const Instruction* layer = nullptr;  // in whose epilogue it is
  };

  const Source& of(Value value) const { return sources_.at(value.instruction); }

  std::unordered_map<const Instruction*, Source> sources_;
};

}  // namespace

std::vector<Site> find_sites(const Module& module, const onnx::NodeKeys& keys, const Recipe& recipe) {
  std::vector<Site> sites;
  std::map<std::string, int> counts;
  Epilogues epilogues;
  for (const auto& instruction : module.instructions) {
    check_stop();
    std::optional<Tensor> weights = weights_to_quantize(*instruction, recipe);
    const Value stored = epilogues.follow(*instruction, weights.has_value());
    if (!weights && (!stored || recipe.keeps_fp32(*instruction))) continue;
    const std::string stem = cat(keys.at(instruction.get()), weights ? "/layer" : "/sum");
    sites.push_back({instruction.get(), chain_from(weights ? instruction->inputs[0] : stored),
                     cat(stem, counts[stem]++), std::move(weights)});
  }
  return sites;
}

}  // namespace dg
