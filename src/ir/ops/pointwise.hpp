#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/op.hpp"

namespace dg {

// Each result is rounded to its type. Integers wrap around; dividing one by zero fails the run.
// clang-format off
enum class Fn : uint8_t {
  // Floats only. kRound takes halves to even.
  kExp, kLog, kLog1p, kSqrt, kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh,
  kErf, kSigmoid, kFloor, kCeil, kRound,
  // Numbers. Integer kDiv truncates; kRem has the dividend's sign and kMod the divisor's.
  kNeg, kAbs, kSign, kAdd, kSub, kMul, kDiv, kRem, kMod, kPow,
  // Any type; NaN wins.
  kMin, kMax,
  // Logical on bool, bitwise on integers. A shift by the width or more gives 0, or -1 from a negative number.
  kNot, kAnd, kOr, kXor, kShiftLeft, kShiftRight,
  // Any type, to bool.
  kEqual, kLess, kLessEqual,
  // (bool, then, otherwise)
  kWhere,
};
// clang-format on

// In the order of Fn: "exp", "shift_left", "less_equal" and so on.
std::span<const std::string_view> fn_names();
inline std::string_view name_of(Fn fn) { return fn_names()[static_cast<size_t>(fn)]; }
size_t arity(Fn fn);
inline bool is_division(Fn fn) { return fn == Fn::kDiv || fn == Fn::kRem || fn == Fn::kMod; }

}  // namespace dg

namespace dg::op {

// Operands have one type and one shape, except that those of rank 0 go with every element.
struct Pointwise {
  static constexpr std::string_view kName = "pointwise";
  static constexpr Form kForm = Form::kElementwise;
  Fn fn = Fn::kAdd;
  // The result is on its way to a narrow type, so it may be off by 1e-6, of 1 or of itself. A sum may then
  // take the product that is its first operand unrounded.
  bool approximate = false;

  Fields fields() { return {{"fn", named(fn, fn_names())}, {"approximate", &approximate}}; }
  Types infer(InferContext& context) const;
  Traits traits(const Instruction& instruction) const;
  void evaluate(EvalContext& context) const;
};

// Integers wrap and floats round. A float becomes an integer by truncation and saturation, and NaN becomes 0.
struct Convert {
  static constexpr std::string_view kName = "convert";
  static constexpr Form kForm = Form::kElementwise;
  DType dtype = DType::kF32;

  Fields fields() { return {{"dtype", &dtype}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// The same bits as another type of the same width.
struct Bitcast {
  static constexpr std::string_view kName = "bitcast";
  static constexpr Form kForm = Form::kElementwise;
  DType dtype = DType::kF32;

  Fields fields() { return {{"dtype", &dtype}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

}  // namespace dg::op
