#include "ir/ops/scalar.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace dg {
namespace {

uint64_t integer_power(int64_t base, int64_t exponent, bool is_signed) {
  if (is_signed && exponent < 0) {
    if (base == -1) return exponent % 2 == 0 ? 1 : base;
    return base == 1 ? 1 : 0;
  }
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1, square *= square) {
    if ((rest & 1) != 0) result *= square;
  }
  return result;
}

// In unsigned arithmetic, which wraps around.
uint64_t wrapped_result(Fn fn, DType dtype, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool is_signed = !is_unsigned(dtype);
  const bool below = is_signed ? a < b : x < y;
  const bool negative = is_signed && a < 0;
  const bool shifts_out = y >= 8 * size_of(dtype);
  switch (fn) {
    case Fn::kNeg:
      return -x;
    case Fn::kAbs:
      return negative ? -x : x;
    case Fn::kSign:
      return negative ? -1 : std::min<uint64_t>(x, 1);
    case Fn::kAdd:
      return x + y;
    case Fn::kSub:
      return x - y;
    case Fn::kMul:
      return x * y;
    case Fn::kDiv:
      return !is_signed ? x / y : (b == -1 ? -x : a / b);
    case Fn::kRem:
      return !is_signed ? x % y : (b == -1 ? 0 : a % b);
    case Fn::kMod: {
      const auto rest = static_cast<int64_t>(wrapped_result(Fn::kRem, dtype, a, b));
      return is_signed && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Fn::kPow:
      return integer_power(a, b, is_signed);
    case Fn::kMin:
      return below ? x : y;
    case Fn::kMax:
      return below ? y : x;
    case Fn::kNot:
      return dtype == DType::kBool ? x ^ 1 : ~x;
    case Fn::kAnd:
      return x & y;
    case Fn::kOr:
      return x | y;
    case Fn::kXor:
      return x ^ y;
    case Fn::kShiftLeft:
      return shifts_out ? 0 : x << y;
    case Fn::kShiftRight:
      return negative ? a >> (shifts_out ? 63 : b) : (shifts_out ? 0 : x >> y);
    case Fn::kEqual:
      return static_cast<uint64_t>(a == b);
    case Fn::kLess:
      return static_cast<uint64_t>(below);
    case Fn::kLessEqual:
      return static_cast<uint64_t>(below || a == b);
    default:
      throw InternalError() << name_of(fn) << " does not take integers";
  }
}

}  // namespace

double apply_to_floats(Fn fn, double a, double b) {
  switch (fn) {
    case Fn::kExp:
      return std::exp(a);
    case Fn::kLog:
      return std::log(a);
    case Fn::kLog1p:
      return std::log1p(a);
    case Fn::kSqrt:
      return std::sqrt(a);
    case Fn::kSin:
      return std::sin(a);
    case Fn::kCos:
      return std::cos(a);
    case Fn::kTan:
      return std::tan(a);
    case Fn::kAsin:
      return std::asin(a);
    case Fn::kAcos:
      return std::acos(a);
    case Fn::kAtan:
      return std::atan(a);
    case Fn::kSinh:
      return std::sinh(a);
    case Fn::kCosh:
      return std::cosh(a);
    case Fn::kTanh:
      return std::tanh(a);
    case Fn::kAsinh:
      return std::asinh(a);
    case Fn::kAcosh:
      return std::acosh(a);
    case Fn::kAtanh:
      return std::atanh(a);
    case Fn::kErf:
      return std::erf(a);
    case Fn::kSigmoid:
      return 1 / (1 + std::exp(-a));
    case Fn::kFloor:
      return std::floor(a);
    case Fn::kCeil:
      return std::ceil(a);
    case Fn::kRound:
      return std::nearbyint(a);
    case Fn::kNeg:
      return -a;
    case Fn::kAbs:
      return std::fabs(a);
    case Fn::kSign:
      return a > 0 ? 1 : (a < 0 ? -1 : a);
    case Fn::kAdd:
      return a + b;
    case Fn::kSub:
      return a - b;
    case Fn::kMul:
      return a * b;
    case Fn::kDiv:
      return a / b;
    case Fn::kRem:
      return std::fmod(a, b);
    case Fn::kMod: {
      const double rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Fn::kPow:
      return std::pow(a, b);
    case Fn::kMin:
      return a < b || std::isnan(a) ? a : b;
    case Fn::kMax:
      return a > b || std::isnan(a) ? a : b;
    case Fn::kEqual:
      return a == b ? 1 : 0;
    case Fn::kLess:
      return a < b ? 1 : 0;
    case Fn::kLessEqual:
      return a <= b ? 1 : 0;
    default:
      throw InternalError() << name_of(fn) << " does not take floats";
  }
}

int64_t apply_to_integers(Fn fn, DType dtype, int64_t a, int64_t b) {
  return static_cast<int64_t>(wrapped_result(fn, dtype, a, b));
}

}  // namespace dg
