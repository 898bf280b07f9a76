#include "base/dtype.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <ostream>

namespace dg {
namespace {

struct DTypeFacts {
  std::string_view name;
  size_t bytes;
};

constexpr std::array<DTypeFacts, 14> kDTypes = {{{"bool", 1},
                                                 {"i8", 1},
                                                 {"i16", 2},
                                                 {"i32", 4},
                                                 {"i64", 8},
                                                 {"u8", 1},
                                                 {"u16", 2},
                                                 {"u32", 4},
                                                 {"u64", 8},
                                                 {"f16", 2},
                                                 {"bf16", 2},
                                                 {"f32", 4},
                                                 {"f64", 8},
                                                 {"f8", 1}}};

uint32_t shift_rounding_to_even(uint32_t bits, int shift) {
  return (bits + ((1U << (shift - 1)) - 1) + ((bits >> shift) & 1)) >> shift;
}

}  // namespace

size_t size_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].bytes; }

int64_t lowest_integer(DType dtype) {
  return dtype == DType::kBool || is_unsigned(dtype) ? 0 : -highest_integer(dtype) - 1;
}

int64_t highest_integer(DType dtype) {
  if (dtype == DType::kBool) return 1;
  if (size_of(dtype) == 8) return std::numeric_limits<int64_t>::max();
  return (int64_t{1} << ((8 * size_of(dtype)) - (is_unsigned(dtype) ? 0 : 1))) - 1;
}

std::string_view name_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

float f8_to_float(uint8_t bits) {
  const uint32_t magnitude = bits & 0x7fU;
  if (magnitude == 0x7f) return std::numeric_limits<float>::quiet_NaN();
  return std::bit_cast<float>(((bits & 0x80U) << 24) | (magnitude << 20)) * 0x1p120F;
}

uint8_t float_to_f8(float value) {
  if (std::isnan(value)) return 0x7f;
  const float magnitude = std::fmin(std::fabs(value), kLargestF8);
  const uint32_t code = magnitude < 0x1p-6F
                            ? static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p9F))
                            : shift_rounding_to_even(std::bit_cast<uint32_t>(magnitude) - (120U << 23), 20);
  return code != 0 && value < 0 ? code | 0x80U : code;
}

float f16_to_float(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fffU;
  const uint32_t sign = (bits & 0x8000U) << 16;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000U | (magnitude << 13));
  // Scaling moves the exponent from one bias to the other, and normalises subnormals on the way.
  return std::bit_cast<float>(sign | (magnitude << 13)) * 0x1p112F;
}

float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t float_to_f16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00U;
  if (magnitude >= 65520.0F) return sign | 0x7c00U;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  return sign | shift_rounding_to_even(std::bit_cast<uint32_t>(magnitude) - (112U << 23), 13);
}

uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? (bits >> 16) | 0x40U : shift_rounding_to_even(bits, 16);
}

}  // namespace dg
