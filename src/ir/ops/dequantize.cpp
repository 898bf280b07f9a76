#include "ir/ops/dequantize.hpp"

#include <algorithm>
#include <bit>

#include "base/stop.hpp"
#include "ir/evaluate.hpp"
#include "ir/infer_context.hpp"

namespace dg::op {

Types Dequantize::infer(InferContext& context) const {
  context.expect_inputs(3);
  context.expect_dtype(0, DType::kU8);
  context.expect_rank(1, 2);
  context.expect(bits == 2 || bits == 4 || bits == 8, "a code has 2, 4 or 8 bits");
  context.expect(block >= 16 && block <= INT32_MAX && std::has_single_bit(static_cast<uint64_t>(block)),
                 "a block is a power of 2 from 16 on");
  context.expect(is_float(dtype), "it gives floats");
  const Shape& blocks = context.input(1).shape;
  context.require_equal(context.input(0).shape, {blocks[0], blocks[1] * (block * bits / 8)},
                        "the codes and the scales");
  if (context.input(2).rank() > 0)
    context.require_equal(context.input(2).shape, blocks, "the zero points and the scales");
  return {{dtype, {blocks[0], blocks[1] * block}}};
}

Traits Dequantize::traits(const Instruction& /*instruction*/) {
  return {Precision::kSensitive, std::vector<Read>(3, {Read::From::kMemory}), false};
}

void Dequantize::evaluate(EvalContext& context) const {
  const Tensor result = context.add_result();
  const uint8_t* codes = context.inputs[0].data<uint8_t>();
  const Tensor& zeros = context.inputs[2];
  for (int64_t number = 0; number < context.inputs[1].count(); ++number) {
    check_stop(number);
    const auto scale = static_cast<float>(context.inputs[1].float_at(number));
    const auto zero = static_cast<float>(zeros.float_at(zeros.rank() == 0 ? 0 : number));
    for (int64_t at = number * block; at < (number + 1) * block; ++at) {
      const int code = (codes[at * bits / 8] >> (at * bits % 8)) & ((1 << bits) - 1);
      result.set_float(at, (static_cast<float>(code) - zero) * scale);
    }
  }
}

PackedCodes pack_codes(const Tensor& codes, int64_t axis) {
  const int64_t rows = codes.extent(1 - axis), length = codes.extent(axis);
  const uint8_t sign = is_unsigned(codes.dtype()) ? 0 : 0x80;
  const auto in_order = [&](uint8_t code) { return static_cast<uint8_t>(code ^ sign); };
  const std::span<const uint8_t> bytes(codes.data<uint8_t>(), codes.count());
  const auto [least, most] = std::ranges::minmax(bytes, {}, in_order);
  const int range = in_order(most) - in_order(least), bits = range < 4 ? 2 : range < 16 ? 4 : 8;
  const uint8_t lowest = sign == 0 && most >> bits == 0 ? 0 : least;
  const Tensor packed = Tensor::zeros(DType::kU8, {rows, length * bits / 8});
  for (int64_t row = 0, bit = 0; row < rows; ++row) {
    check_stop();
    for (int64_t i = 0; i < length; ++i, bit += bits) {
      const auto code =
          static_cast<uint8_t>(bytes[axis == 1 ? (row * length) + i : (i * rows) + row] - lowest);
      packed.data<uint8_t>()[bit / 8] |= code << (bit % 8);
    }
  }
  return {packed, bits, in_order(lowest) - sign};
}

}  // namespace dg::op
