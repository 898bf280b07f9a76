#include "onnx/ops/quantization.hpp"

#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/activation.hpp"
#include "onnx/ops/blocks.hpp"
#include "onnx/ops/convolution.hpp"
#include "onnx/ops/matrix.hpp"
#include "onnx/ops/narrowing.hpp"
#include "onnx/ops/pooling.hpp"
#include "onnx/ops/softmax.hpp"
#include "onnx/ops/window.hpp"

// Products of quantised tensors are summed exactly, in i32. Every other quantised operator is its float
// form between a dequantisation and a quantisation.
namespace dg::onnx {
namespace {

Expr scale_at(const Node& node, size_t position, int64_t axis = 0, int64_t rank = 1) {
  expect(node.has_input(position), "the scale at input ", position, " is missing");
  return node.expr(quantization_parameter(node, position, axis, rank)).widened();
}

// The scale and the zero point of QuantizeLinear or DequantizeLinear.
Blocks linear_parameters(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  expect(node.has_input(1), "the scale is missing");
  const int64_t size = node.integer("block_size", 0);
  Blocks blocks;
  const auto parameter = [&](size_t position) {
    const Value given = node.optional_input(position);
    if (!given || given.count() == 1) return quantization_parameter(node, position);
    expect(size >= 0 && given.rank() == (size == 0 ? 1 : x.rank()), "input ", position, " is ", given.type(),
           ", which does not suit ", x.type(), " with a block size of ", size);
    blocks.axis = node.axis("axis", x.rank(), 1);
    blocks.size = size;
    return size > 0 ? given : builder.broadcast(along_axis(builder, given, blocks.axis, x.rank()), x.shape());
  };
  blocks.scale = parameter(1);
  blocks.zero = parameter(2);
  return blocks;
}

Results quantize_linear(const Node& node) {
  const Expr x = node.expr(0);
  const Blocks blocks = linear_parameters(node);
  const DType precision = node.dtype("precision", DType::kF32);
  const Expr steps = (x.to(precision) / node.expr(blocks.spread(x, blocks.scale)).to(precision)).widened();
  const Value zero = blocks.spread(x, blocks.zero);
  const NarrowType* narrow = zero ? node.narrow_input(2) : node.narrow_type("output_dtype");
  if (narrow == nullptr)
    return to_steps(steps, zero, zero ? zero.dtype() : node.dtype("output_dtype", DType::kU8));
  if (!narrow->is_integer())
    return narrowed_to(*narrow, zero ? steps + node.expr(zero).to(steps.dtype()) : steps,
                       node.flag("saturate", true));
  const double lowest = narrow->largest + 1 - (1 << narrow->bits);
  return Datum::tensor(minimum(maximum(to_steps(steps, zero, narrow->carrier), lowest), narrow->largest),
                       narrow);
}

Results dequantize_linear(const Node& node) {
  return linear_parameters(node).dequantize(node.expr(0), node.dtype("output_dtype", node.input(1).dtype()));
}

Results dynamic_quantize_linear(const Node& node) {
  const DynamicQuantization result = quantize_by_range(node.expr(0));
  return Values{result.values, result.scale, result.zero};
}

// The positions of an operand and of its zero point.
struct Operand {
  size_t values;
  size_t zero;
};

Expr integer_conv(const Node& node, Operand x, Operand w, Value bias) {
  Expr input = centered(node.expr(x.values), quantization_parameter(node, x.zero));
  if (!node.flag("channels_last")) input = node.expr(channels_last(node.builder(), input));
  const Expr weights = node.expr(w.values);
  return convolve(node, input, centered(weights, quantization_parameter(node, w.zero, 0, weights.rank())),
                  bias);
}

Value in_input_layout(const Node& node, Value y) {
  return node.flag("channels_last") ? y : channels_first(node.builder(), y);
}

// A vector has a value for each row of the left operand, or for each column of the right one.
Expr integer_matmul(const Node& node, Operand a, Operand b) {
  return matrix_product(centered(node.expr(a.values), quantization_parameter(node, a.zero, 0, 2)),
                        centered(node.expr(b.values), quantization_parameter(node, b.zero)));
}

// Sums of products, which are in steps of `scale`, in the steps of the scale and zero point at `position`.
Expr requantized(const Node& node, const Expr& sums, const Expr& scale, size_t position) {
  const Value zero = quantization_parameter(node, position + 1);
  return to_steps(sums.to(DType::kF32) * (scale / scale_at(node, position)), zero,
                  zero ? zero.dtype() : node.input(0).dtype());
}

Results conv_integer(const Node& node) {
  return in_input_layout(node, integer_conv(node, {0, 2}, {1, 3}, {}));
}
Results matmul_integer(const Node& node) { return integer_matmul(node, {0, 2}, {1, 3}); }

Results qlinear_conv(const Node& node) {
  const Expr sums = integer_conv(node, {0, 2}, {3, 5}, node.optional_input(8));
  return in_input_layout(node, requantized(node, sums, scale_at(node, 1) * scale_at(node, 4), 6));
}

Results qlinear_matmul(const Node& node) {
  return requantized(node, integer_matmul(node, {0, 2}, {3, 5}), scale_at(node, 1, 0, 2) * scale_at(node, 4),
                     6);
}

Results qgemm(const Node& node) {
  Expr sums =
      gemm_product(node, centered(node.expr(0), quantization_parameter(node, 2)),
                   centered(node.expr(3), quantization_parameter(node, 5, node.flag("transB") ? 0 : 1, 2)));
  if (node.has_input(6)) sums = sums + node.input(6);
  const Expr scale = node.real("alpha", 1) * scale_at(node, 1) * scale_at(node, 4);
  return node.has_input(7) ? requantized(node, sums, scale, 7) : sums.to(DType::kF32) * scale;
}

Expr scaled_and_biased(const Node& node, const Expr& sums, const Expr& scale, size_t bias) {
  const Expr y = sums.to(DType::kF32) * scale;
  return node.has_input(bias) ? y + node.expr(bias).widened() : y;
}

Results matmul_integer_to_float(const Node& node) {
  const Expr scale = scale_at(node, 2, 0, 2) * scale_at(node, 3);
  return scaled_and_biased(node, integer_matmul(node, {0, 4}, {1, 5}), scale, 6).to(node.input(2).dtype());
}

Results dynamic_quantize_matmul(const Node& node) {
  const DynamicQuantization a = quantize_by_range(node.expr(0));
  const Expr sums =
      matrix_product(centered(a.values, a.zero), centered(node.expr(1), quantization_parameter(node, 3)));
  return scaled_and_biased(node, sums, a.scale * scale_at(node, 2), 4);
}

// The input at `position`, which its scale and zero point follow.
Expr real_input(const Node& node, size_t position) {
  return dequantized(node.expr(position), scale_at(node, position + 1),
                     quantization_parameter(node, position + 2));
}

// `y` in the steps of the scale and zero point at `position`, with the type of the input at `like`.
Expr quantized_output(const Node& node, const Expr& y, size_t position, size_t like = 0) {
  return to_steps(y / scale_at(node, position), quantization_parameter(node, position + 1),
                  node.input(like).dtype());
}

template <Fn kFn>
Results qlinear_binary(const Node& node) {
  return quantized_output(node, real_input(node, 0).apply(kFn, real_input(node, 3)), 6);
}

Results qlinear_sigmoid(const Node& node) {
  return quantized_output(node, real_input(node, 0).apply(Fn::kSigmoid), 3);
}

Results qlinear_leaky_relu(const Node& node) {
  return quantized_output(node, activation("LeakyRelu", real_input(node, 0), {node.real("alpha", 0.01F)}), 3);
}

Results qlinear_softmax(const Node& node) {
  const Expr x = real_input(node, 0);
  return quantized_output(node, softmax(x, softmax_axes(node, x.rank(), node.integer("opset"))), 3);
}

Results qlinear_where(const Node& node) {
  return quantized_output(node, where(node.expr(0), real_input(node, 1), real_input(node, 4)), 7, 1);
}

Results qlinear_concat(const Node& node) {
  Values parts;
  for (size_t position = 2; position < node.input_count(); position += 3)
    parts.push_back(real_input(node, position));
  const int64_t axis = node.axis("axis", node.input(2).rank());
  return quantized_output(node, node.expr(node.builder().concat(parts, axis)), 0, 2);
}

Results qlinear_reduce_mean(const Node& node) {
  const Expr x = real_input(node, 0);
  const Extents axes = normalize_axes(node.integers("axes"), x.rank());
  const Expr y = quantized_output(node, mean(node.builder(), x, axes), 3);
  return node.flag("keepdims", true) ? y.value() : squeeze(node.builder(), y, axes);
}

Expr real_input_channels_last(const Node& node) {
  const Expr x = real_input(node, 0);
  return node.flag("channels_last") ? x : node.expr(channels_last(node.builder(), x));
}

Results qlinear_average_pool(const Node& node) {
  return in_input_layout(node, quantized_output(node, average_pool(node, real_input_channels_last(node)), 3));
}

Results qlinear_global_average_pool(const Node& node) {
  const Expr x = real_input_channels_last(node);
  return in_input_layout(node,
                         quantized_output(node, mean(node.builder(), x, axis_range(1, x.rank() - 1)), 3));
}

}  // namespace

Expr to_steps(const Expr& steps, Value zero, DType dtype) {
  const Expr rounded = steps.apply(Fn::kRound);
  return (zero ? rounded + steps.builder().convert(zero, steps.dtype()) : rounded).to(dtype);
}

Expr centered(const Expr& x, Value zero, DType dtype) {
  return zero ? x.to(dtype) - x.builder().convert(zero, dtype) : x.to(dtype);
}

Expr dequantized(const Expr& x, const Expr& scale, Value zero) {
  const bool exact_in_f32 = real_type_for(x.dtype()) == DType::kF32;
  return centered(x, zero, exact_in_f32 || !zero ? DType::kF32 : DType::kI64).to(DType::kF32) *
         scale.to(DType::kF32);
}

Value quantization_parameter(const Node& node, size_t position, int64_t axis, int64_t rank) {
  const Value given = node.optional_input(position);
  if (!given) return given;
  if (given.count() == 1) return as_scalar(node.builder(), given);
  return given.rank() == 1 ? along_axis(node.builder(), given, normalize_axis(axis, rank), rank) : given;
}

DynamicQuantization quantize_by_range(const Expr& x) {
  const auto extreme = [&](Reduction kind) { return x.reduce(kind, axis_range(0, x.rank())).reshape({}); };
  const Expr low = minimum(extreme(Reduction::kMin), 0);
  const Expr high = maximum(extreme(Reduction::kMax), 0);
  const Expr scale = where(equals(low, high), 1, (high - low) / 255);
  const Expr zero = to_steps(-low / scale, {}, DType::kU8);
  return {to_steps(x / scale, zero, DType::kU8), scale, zero};
}

OperatorTable quantization_operators() {
  return {
      {"ConvInteger", conv_integer},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize_linear},
      {"com.microsoft.DequantizeLinear", dequantize_linear, Accepted{3, "axis block_size output_dtype"}},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul, Accepted{5}},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float, Accepted{7}},
      {"com.microsoft.QGemm", qgemm, Accepted{9, "alpha transA transB"}},
      {"com.microsoft.QLinearAdd", qlinear_binary<Fn::kAdd>, Accepted{8}},
      {"com.microsoft.QLinearAveragePool", qlinear_average_pool,
       Accepted{5, "auto_pad ceil_mode channels_last count_include_pad dilations kernel_shape pads strides"}},
      {"com.microsoft.QLinearConcat", qlinear_concat, Accepted{SIZE_MAX, "axis"}},
      {"com.microsoft.QLinearConv", qlinear_conv,
       Accepted{9, "auto_pad channels_last dilations group kernel_shape pads strides"}},
      {"com.microsoft.QLinearGlobalAveragePool", qlinear_global_average_pool, Accepted{5, "channels_last"}},
      {"com.microsoft.QLinearLeakyRelu", qlinear_leaky_relu, Accepted{5, "alpha"}},
      {"com.microsoft.QLinearMul", qlinear_binary<Fn::kMul>, Accepted{8}},
      {"com.microsoft.QLinearReduceMean", qlinear_reduce_mean, Accepted{5, "axes keepdims"}},
      {"com.microsoft.QLinearSigmoid", qlinear_sigmoid, Accepted{5}},
      {"com.microsoft.QLinearSoftmax", qlinear_softmax, Accepted{5, "axis opset"}},
      {"com.microsoft.QLinearWhere", qlinear_where, Accepted{9}},
      {"com.microsoft.QuantizeLinear", quantize_linear,
       Accepted{3, "axis block_size output_dtype precision saturate"}}};
}

}  // namespace dg::onnx
