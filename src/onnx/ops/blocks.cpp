#include "onnx/ops/blocks.hpp"

#include "base/stop.hpp"
#include "ir/known_values.hpp"
#include "onnx/lowering.hpp"
#include "onnx/ops/quantization.hpp"

namespace dg::onnx {
namespace {

// As f32, if it is a constant with one value for all, or for each block.
std::optional<Tensor> constant_parameter(Value given, const Extents& blocks) {
  if (!given) return Tensor::zeros(DType::kF32, {});
  if (given.rank() > 0 && given.shape() != shape_of(blocks)) return std::nullopt;
  const std::optional<Tensor> known = constant_of(given, element_count(blocks));
  return known ? std::optional(known->converted(DType::kF32)) : std::nullopt;
}

// Weights of language models. Folding the formula would hold each of its steps, at 17 bytes for each weight.
std::optional<Tensor> dequantized_constant(const Blocks& blocks, Value given, DType dtype) {
  if (blocks.size == 0 || real_type_for(given.dtype()) != DType::kF32) return std::nullopt;
  const std::optional<Tensor> codes = constant_of(given);
  if (!codes || codes->count() == 0) return std::nullopt;
  const int64_t length = codes->extent(blocks.axis);
  const int64_t count = (length - 1) / blocks.size + 1;
  Extents extents = codes->extents();
  extents[blocks.axis] = count;
  const std::optional<Tensor> scales = constant_parameter(blocks.scale, extents);
  const std::optional<Tensor> zeros = constant_parameter(blocks.zero, extents);
  if (!scales || !zeros) return std::nullopt;

  Tensor result(dtype, codes->extents());
  const int64_t inner = strides_of(extents)[blocks.axis];
  const auto of_block = [](const Tensor& values, int64_t at) {
    return values.data<float>()[values.rank() == 0 ? 0 : at];
  };
  for (int64_t outer = 0, at = 0; at < result.count(); ++outer) {
    check_stop(outer);
    for (int64_t start = 0; start < length; start += blocks.size) {
      const int64_t first = (outer * count + start / blocks.size) * inner;
      for (int64_t left = std::min(blocks.size, length - start); left > 0; --left) {
        for (int64_t place = first; place < first + inner; ++place, ++at)
          result.set_float(at, (static_cast<float>(codes->float_at(at)) - of_block(*zeros, place)) *
                                   of_block(*scales, place));
      }
    }
  }
  return result;
}

}  // namespace

Value Blocks::spread(const Expr& x, Value parameter) const {
  if (size == 0 || !parameter || parameter.rank() == 0) return parameter;
  Builder& builder = x.builder();
  builder.require(equal(parameter.dim(axis), ceil_div(x.dim(axis), size)),
                  "{} elements are not {} blocks of {}", {x.dim(axis), parameter.dim(axis), size});
  return builder.gather(parameter, iota(builder, x.dim(axis)) / size, axis);
}

Expr Blocks::dequantize(const Expr& codes, DType dtype) const {
  Builder& builder = codes.builder();
  if (const std::optional<Tensor> known = dequantized_constant(*this, codes, dtype))
    return {builder, builder.constant(*known)};
  return dequantized(codes, {builder, spread(codes, scale)}, spread(codes, zero)).to(dtype);
}

}  // namespace dg::onnx
