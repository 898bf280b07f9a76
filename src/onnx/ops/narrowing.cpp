#include "onnx/ops/narrowing.hpp"

#include <cmath>

// Rounding to the types of 8 bits or fewer.
namespace dg::onnx {
namespace {

constexpr int kF32MantissaBits = 23;
constexpr int32_t kF32ExponentMask = 0xff << kF32MantissaBits;

Expr same_bits_as(const Expr& x, DType dtype) {
  return {x.builder(), x.builder().add(op::Bitcast{dtype}, {x})};
}

Expr wrapped_integer(const NarrowType& type, const Expr& x) {
  const Expr whole = (is_float(x.dtype()) ? x.widened().apply(Fn::kRound) : x).to(DType::kI32);
  const double codes = 1 << type.bits;
  const Expr code = whole & (codes - 1);
  return where(code > type.largest, code - codes, code);
}

// The distance between the type's values around `x`.
Expr spacing_at(const NarrowType& type, const Expr& x) {
  const Expr binade = same_bits_as(same_bits_as(x, DType::kI32) & kF32ExponentMask, DType::kF32);
  return maximum(binade, std::ldexp(1, 1 - type.bias)) * std::ldexp(1, -type.mantissa_bits);
}

Expr rounded_float(const NarrowType& type, const Expr& x, bool saturates) {
  using Kind = NarrowType::Kind;
  saturates |= type.kind == Kind::kFinite;
  const double limit = saturates ? type.largest : 2 * type.largest;
  const Expr bounded = minimum(maximum(x, -limit), limit);
  const Expr spacing = spacing_at(type, bounded);
  Expr y = (bounded / spacing).apply(Fn::kRound) * spacing;
  if (type.kind == Kind::kFinite) return where(equals(x, x), y, 0);
  if (type.kind == Kind::kUnsignedZero) y = where(equals(y, 0), 0, y);
  if (saturates) return y;
  return where(y.apply(Fn::kAbs) > type.largest, y * (type.kind == Kind::kIeee ? HUGE_VAL : NAN), y);
}

// `carry` is added to the mantissa, and so decides from where on it rounds up.
Expr rounded_power(const NarrowType& type, const Expr& x, int32_t carry, bool saturates) {
  const double smallest = std::ldexp(1, -type.bias);
  const Expr magnitude = x.apply(Fn::kAbs);
  const Expr bits = same_bits_as(minimum(magnitude, type.largest), DType::kI32);
  const Expr power = same_bits_as((bits + carry) & kF32ExponentMask, DType::kF32);
  const Expr y = where(magnitude <= smallest, smallest, maximum(power, smallest));
  return where(saturates ? equals(x, x) : (magnitude >= smallest) & (magnitude <= type.largest), y, NAN);
}

Datum held_as(const NarrowType& type, const Expr& values) {
  return Datum::tensor(values.to(type.carrier), &type);
}

}  // namespace

Datum narrowed_to(const NarrowType& type, const Expr& x, bool saturates) {
  if (type.is_integer()) return held_as(type, wrapped_integer(type, x));
  const Expr real = x.to(DType::kF32);
  return held_as(type, type.kind == NarrowType::Kind::kExponent ? rounded_power(type, real, 0, saturates)
                                                                : rounded_float(type, real, saturates));
}

Datum cast_to_narrow(const Node& node, const NarrowType& type) {
  const bool saturates = node.flag("saturate", true);
  if (type.kind != NarrowType::Kind::kExponent) return narrowed_to(type, node.expr(0), saturates);
  constexpr std::array kCarries = {(1 << kF32MantissaBits) - 1, 1 << (kF32MantissaBits - 1), 0};
  const int32_t carry = kCarries[node.choice("round_mode", {"up", "nearest", "down"})];
  return held_as(type, rounded_power(type, node.expr(0).to(DType::kF32), carry, saturates));
}

}  // namespace dg::onnx
