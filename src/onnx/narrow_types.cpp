#include "onnx/narrow_types.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "onnx/files/elements.hpp"

namespace dg::onnx {
namespace {

constexpr auto kNarrowTypes = std::to_array<NarrowType>({
    {17, "float8e4m3fn", 8, DType::kF16, NarrowType::Kind::kWithNan, 448, 3, 7},
    {18, "float8e4m3fnuz", 8, DType::kF16, NarrowType::Kind::kUnsignedZero, 240, 3, 8},
    {19, "float8e5m2", 8, DType::kF16, NarrowType::Kind::kIeee, 57344, 2, 15},
    {20, "float8e5m2fnuz", 8, DType::kF16, NarrowType::Kind::kUnsignedZero, 57344, 2, 16},
    {21, "uint4", 4, DType::kU8, NarrowType::Kind::kInteger, 15},
    {22, "int4", 4, DType::kI8, NarrowType::Kind::kInteger, 7},
    {23, "float4e2m1", 4, DType::kF16, NarrowType::Kind::kFinite, 6, 1, 1},
    {24, "float8e8m0", 8, DType::kF32, NarrowType::Kind::kExponent, 0x1p127, 0, 127},
    {25, "uint2", 2, DType::kU8, NarrowType::Kind::kInteger, 3},
    {26, "int2", 2, DType::kI8, NarrowType::Kind::kInteger, 1},
});

template <class Element>
void look_up_codes(const Tensor& table, int bits, const uint8_t* bytes, const Tensor& result) {
  const Element* values = table.data<Element>();
  Element* elements = result.data<Element>();
  const int mask = (1 << bits) - 1;
  for (int64_t i = 0, count = result.count(); i < count; ++i)
    elements[i] = values[(bytes[i * bits / 8] >> (i * bits % 8)) & mask];
}

}  // namespace

double NarrowType::value_of(uint8_t code) const {
  if (is_integer()) return code > largest ? code - (1 << bits) : code;
  if (kind == Kind::kExponent) return code == UINT8_MAX ? NAN : std::ldexp(1, code - bias);
  const int sign_bit = 1 << (bits - 1);
  if (kind == Kind::kUnsignedZero && code == sign_bit) return NAN;
  const int exponent = (code % sign_bit) >> mantissa_bits;
  const int mantissa = code % (1 << mantissa_bits);
  const int leading_one = exponent == 0 ? 0 : 1 << mantissa_bits;
  double magnitude = std::ldexp(leading_one + mantissa, std::max(exponent, 1) - bias - mantissa_bits);
  if (magnitude > largest) magnitude = kind == Kind::kIeee && mantissa == 0 ? HUGE_VAL : NAN;
  return code >= sign_bit ? -magnitude : magnitude;
}

const NarrowType* find_narrow_type(int64_t onnx_code) {
  const auto found = std::ranges::find(kNarrowTypes, onnx_code, &NarrowType::onnx_code);
  return found == kNarrowTypes.end() ? nullptr : &*found;
}

int64_t packed_size(const NarrowType& type, const Extents& extents) {
  const auto count = static_cast<int64_t>(byte_count(DType::kU8, extents));
  const int per_byte = 8 / type.bits;
  return count / per_byte + (count % per_byte == 0 ? 0 : 1);
}

Tensor unpack(const NarrowType& type, const Extents& extents, const Tensor& bytes) {
  const Tensor table(type.carrier, {int64_t{1} << type.bits});
  for (int code = 0; code < table.count(); ++code) table.set_float(code, type.value_of(code));
  const Tensor result(type.carrier, extents);
  const size_t width = size_of(type.carrier);
  const auto look_up = width == 1   ? look_up_codes<uint8_t>
                       : width == 2 ? look_up_codes<uint16_t>
                                    : look_up_codes<uint32_t>;
  look_up(table, type.bits, bytes.data<uint8_t>(), result);
  return result;
}

}  // namespace dg::onnx
