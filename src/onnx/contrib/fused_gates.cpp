#include "onnx/contrib/fused_gates.hpp"

#include "onnx/contrib/operands.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/activation.hpp"
#include "onnx/ops/matrix.hpp"
#include "onnx/ops/softmax.hpp"

// onnxruntime's activations and gates with the sums around them.
namespace dg::onnx {
namespace {

std::pair<Expr, Expr> halves_of(const Expr& x) {
  const int64_t last = x.rank() - 1;
  const Dim half = split_evenly(x.builder(), x.dim(last), 2, "features", "halves");
  return {sliced(x, last, 0, half), sliced(x, last, half, half)};
}

Results bias_add(const Node& node) {
  const Expr x = rows_of(node, {0, "X"});
  return (plus_bias(node, x, {1, "bias"}) + shaped(node, {2, "skip"}, x.shape()).widened()).to(x.dtype());
}

Results bias_split_gelu(const Node& node) {
  const Expr x = rows_of(node, {0, "X"});
  const auto [linear, gate] = halves_of(plus_bias(node, x, {1, "bias"}));
  return (linear * activation("Gelu", gate)).to(x.dtype());
}

// The bias has fewer rows, and repeats either each of them or all of them.
Results bias_softmax(const Node& node) {
  const Expr x = node.expr(0);
  const int64_t axis = node.axis("axis", x.rank(), 1);
  const Dim width = element_count(axes_of(x.shape(), axis, x.rank()));
  const Dim own = floor_div(node.input(1).count(), max(width, 1));
  const Dim repeats = floor_div(element_count(axes_of(x.shape(), 0, axis)), max(own, 1));
  const bool is_inner = node.integer("is_inner_broadcast") != 0;
  const Expr scores = x.widened().reshape(is_inner ? Shape{own, repeats, width} : Shape{repeats, own, width});
  const Expr bias = node.expr(1).widened().reshape(is_inner ? Shape{own, 1, width} : Shape{own, width});
  return softmax(scores + bias, {2}).reshape(x.shape()).to(x.dtype());
}

Results gemm_fast_gelu(const Node& node) {
  const Expr sums = matrix_product(node.expr(0), ranked(node, {1, "W"}, 2), {.unrounded = true});
  return activation("FastGelu", plus_bias(node, sums, {2, "bias"})).to(node.input(0).dtype());
}

Results swiglu(const Node& node) {
  const Expr x = rows_of(node, {0, "gate"});
  if (is_half(x.dtype())) refuse_unless(node, "round_activation", 0);
  const auto [gate, linear] = node.has_input(1)
                                  ? std::pair(x.widened(), shaped(node, {1, "up"}, x.shape()).widened())
                                  : halves_of(x.widened());
  const double limit = node.real("limit", 0);
  return swish_gated(node, gate, linear, limit > 0 ? std::optional(limit) : std::nullopt).to(x.dtype());
}

Results gated_add(const Node& node) {
  refuse_input(node, {3, "gate_weight"});
  const Expr x = rows_of(node, {0, "X"});
  return x +
         shaped(node, {1, "Y"}, x.shape()) * shaped(node, {2, "gate"}, with_size(x.shape(), x.rank() - 1, 1));
}

Results linear_attention_gate(const Node& node) {
  const Expr x = rows_of(node, {0, "a"});
  const Expr rate = activation("Softplus", plus_bias(node, x, {1, "dt_bias"}));
  Values results = {(rate * shaped(node, {2, "decay_scale"}, {x.shape().back()})).to(x.dtype())};
  if (node.wants_output(1)) results.push_back(shaped(node, {3, "b"}, x.shape()).apply(Fn::kSigmoid));
  results.resize(2);
  return results;
}

}  // namespace

Expr swish_gated(const Node& node, const Expr& gate, const Expr& linear, std::optional<double> limit) {
  const Expr opened =
      activation("Swish", limit ? minimum(gate, *limit) : gate, {node.real("activation_alpha", 1)});
  return opened *
         ((limit ? activation("Clip", linear, {-*limit, *limit}) : linear) + node.real("activation_beta", 0));
}

OperatorTable fused_gate_operators() {
  return {{"com.microsoft.BiasAdd", bias_add, Accepted{3}},
          {"com.microsoft.BiasSoftmax", bias_softmax, Accepted{2, "axis is_inner_broadcast"}},
          {"com.microsoft.BiasSplitGelu", bias_split_gelu, Accepted{2}},
          {"com.microsoft.GatedAdd", gated_add, Accepted{4}},
          {"com.microsoft.GemmFastGelu", gemm_fast_gelu, Accepted{3}},
          {"com.microsoft.LinearAttentionGate", linear_attention_gate, Accepted{4}},
          {"com.microsoft.SwiGLU", swiglu,
           Accepted{2, "activation_alpha activation_beta limit round_activation"}}};
}

}  // namespace dg::onnx
