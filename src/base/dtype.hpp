#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>

namespace dg {

// kF8 is e4m3, to which numbers saturate and whose zero need not keep its sign. Only passes make it, for the
// operands of products.
enum class DType : uint8_t {
  kBool,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kF8
};

size_t size_of(DType dtype);
inline bool is_float(DType dtype) { return dtype >= DType::kF16; }
inline bool is_half(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }
inline bool is_integer(DType dtype) { return dtype != DType::kBool && !is_float(dtype); }
inline bool is_unsigned(DType dtype) { return dtype >= DType::kU8 && dtype <= DType::kU64; }

// The range of bool or an integer type. That of u64 is cut off at the largest int64.
int64_t lowest_integer(DType dtype);
int64_t highest_integer(DType dtype);

// "bool", "i64", "f32" and so on.
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

// The narrow float formats. Narrowing rounds to nearest, ties to even.
inline constexpr float kLargestF8 = 448;
float f8_to_float(uint8_t bits);
uint8_t float_to_f8(float value);
float f16_to_float(uint16_t bits);
float bf16_to_float(uint16_t bits);
uint16_t float_to_f16(float value);
uint16_t float_to_bf16(float value);

}  // namespace dg
