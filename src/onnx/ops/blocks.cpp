#include "onnx/ops/blocks.hpp"

#include <algorithm>
#include <bit>

#include "base/stop.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/dequantize.hpp"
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

// Other weights of language models. Folding the formula would hold each of its steps, at 17 bytes for each
// weight.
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

// The codes of a constant matrix in as few bits as they need, with a row for each run of blocks.
std::optional<Expr> packed_constant(const Blocks& blocks, const Expr& given, DType dtype) {
  const std::optional<Extents> extents = static_extents(given.shape());
  if (!extents || given.rank() != 2 || !is_integer(given.dtype()) || size_of(given.dtype()) != 1 ||
      blocks.size < 16 || !std::has_single_bit(static_cast<uint64_t>(blocks.size)) ||
      (*extents)[blocks.axis] % blocks.size != 0)
    return std::nullopt;
  const int64_t length = (*extents)[blocks.axis];
  const Shape counts = with_size(given.shape(), blocks.axis, length / blocks.size);
  const std::optional<Tensor> codes = constant_of(given);
  if (!codes || codes->count() == 0 || blocks.scale.shape() != counts ||
      (blocks.zero && blocks.zero.rank() > 0 && blocks.zero.shape() != counts))
    return std::nullopt;

  const op::PackedCodes packed = op::pack_codes(*codes, blocks.axis);
  Builder& builder = given.builder();
  const auto by_row = [&](Value x) {
    return blocks.axis == 1 || x.rank() == 0 ? x : builder.transpose(x, {1, 0});
  };
  Expr zeros(builder, blocks.zero ? by_row(blocks.zero) : builder.scalar(DType::kU8, 0));
  if (packed.offset != 0)
    zeros = zeros.to(is_float(zeros.dtype()) ? DType::kF32 : DType::kI16) - packed.offset;
  return Expr(builder, by_row(builder.add(op::Dequantize{packed.bits, blocks.size, dtype},
                                          {builder.constant(packed.bytes), by_row(blocks.scale), zeros})));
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
  if (const std::optional<Expr> packed = packed_constant(*this, codes, dtype)) return *packed;
  if (const std::optional<Tensor> known = dequantized_constant(*this, codes, dtype))
    return {builder, builder.constant(*known)};
  return dequantized(codes, {builder, spread(codes, scale)}, spread(codes, zero)).to(dtype);
}

}  // namespace dg::onnx
