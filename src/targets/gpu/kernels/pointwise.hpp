#pragma once

#include "kernels/approximate.hpp"
#include "kernels/numbers.hpp"

// The IR's pointwise functions. Each takes and gives elements as they are stored.
namespace dgk::fn {

#define DG_FLOAT_FUNCTION(name, result) \
  template <class T>                    \
  DG_DEVICE T name(T element) {         \
    const auto x = widen(element);      \
    return convert<T>(result);          \
  }
DG_FLOAT_FUNCTION(exp, math::exp(x))
DG_FLOAT_FUNCTION(log, math::log(x))
DG_FLOAT_FUNCTION(log1p, math::log1p(x))
DG_FLOAT_FUNCTION(sqrt, math::sqrt(x))
DG_FLOAT_FUNCTION(sin, math::sin(x))
DG_FLOAT_FUNCTION(cos, math::cos(x))
DG_FLOAT_FUNCTION(tan, math::tan(x))
DG_FLOAT_FUNCTION(asin, math::asin(x))
DG_FLOAT_FUNCTION(acos, math::acos(x))
DG_FLOAT_FUNCTION(atan, math::atan(x))
DG_FLOAT_FUNCTION(sinh, math::sinh(x))
DG_FLOAT_FUNCTION(cosh, math::cosh(x))
DG_FLOAT_FUNCTION(tanh, math::tanh(x))
DG_FLOAT_FUNCTION(asinh, math::asinh(x))
DG_FLOAT_FUNCTION(acosh, math::acosh(x))
DG_FLOAT_FUNCTION(atanh, math::atanh(x))
DG_FLOAT_FUNCTION(erf, math::erf(x))
DG_FLOAT_FUNCTION(sigmoid, 1 / (1 + math::exp(-x)))
DG_FLOAT_FUNCTION(floor, math::floor(x))
DG_FLOAT_FUNCTION(ceil, math::ceil(x))
DG_FLOAT_FUNCTION(round, math::rint(x))
#undef DG_FLOAT_FUNCTION

// Integers are computed unsigned, where wrapping around is defined.
template <class T>
DG_DEVICE auto operand(T x) {
  if constexpr (kIsFloat<T>) {
    return widen(x);
  } else if constexpr (sizeof(T) == 8) {
    return u64(x);
  } else {
    return u32(x);
  }
}

template <class T>
DG_DEVICE T add(T a, T b) {
  return convert<T>(operand(a) + operand(b));
}

template <class T>
DG_DEVICE T sub(T a, T b) {
  return convert<T>(operand(a) - operand(b));
}

template <class T>
DG_DEVICE T mul(T a, T b) {
  return convert<T>(operand(a) * operand(b));
}

template <class T>
DG_DEVICE T neg(T x) {
  return convert<T>(-operand(x));
}

template <class T>
DG_DEVICE bool equal(T a, T b) {
  return widen(a) == widen(b);
}

template <class T>
DG_DEVICE bool less(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return widen(a) < widen(b);
  } else {
    return integer_less(a, b);
  }
}

template <class T>
DG_DEVICE bool less_equal(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return widen(a) <= widen(b);
  } else {
    return !integer_less(b, a);
  }
}

// The lowest integer stays negative. NVRTC 13.0 forgets that once it has recognised an absolute value, which
// `less` keeps it from doing.
template <class T>
DG_DEVICE T abs(T x) {
  if constexpr (kIsFloat<T>) {
    return convert<T>(math::fabs(widen(x)));
  } else {
    return kIsSigned<T> && less(x, T(0)) ? neg(x) : x;
  }
}

template <class T>
DG_DEVICE T sign(T x) {
  return less(T(), x) ? convert<T>(1) : less(x, T()) ? convert<T>(-1) : x;
}

// The divisor of an integer division passes through this first.
template <class T>
DG_DEVICE T nonzero_divisor(T divisor, i64* site) {
  if (divisor != 0) return divisor;
  report_fault(site, 0);
  return 1;
}

template <class T>
DG_DEVICE T div(T a, T b) {
  if constexpr (kIsSigned<T>) {
    return b == -1 ? neg(a) : T(a / b);
  } else {
    return convert<T>(widen(a) / widen(b));
  }
}

// For a divisor that many share: the reciprocal is computed once, and the rest has no branch. One Newton step
// rounds the quotient as a division does, unless the dividend is below 1e-30.
struct SharedDivisor {
  f32 scale, scaled, reciprocal;

  DG_DEVICE SharedDivisor(f32 b)  // NOLINT(google-explicit-constructor)
      : scale(math::fabs(b) < 0x1p-100F  ? 0x1p64F
              : math::fabs(b) > 0x1p100F ? 0x1p-32F
                                         : 1),
        scaled(b * scale),
        reciprocal(1 / scaled) {}
};

DG_DEVICE f32 div_by_shared(f32 a, const SharedDivisor& b) {
  a *= b.scale;
  const f32 first = a * b.reciprocal;
  const f32 better = math::fma(math::fma(-b.scaled, first, a), b.reciprocal, first);
  return math::fabs(better) > 0 ? better : first;
}

template <class T>
DG_DEVICE T rem(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return convert<T>(math::fmod(widen(a), widen(b)));
  } else {
    return kIsSigned<T> && b == T(-1) ? T(0) : T(a % b);
  }
}

template <class T>
DG_DEVICE T mod(T a, T b) {
  const T rest = rem(a, b);
  const Wide<T> zero = 0;
  return widen(rest) != zero && (widen(rest) < zero) != (widen(b) < zero) ? add(rest, b) : rest;
}

template <class T>
DG_DEVICE T pow(T base, T exponent) {
  if constexpr (kIsFloat<T>) {
    const auto x = widen(base);
    return convert<T>(widen(exponent) == 2 ? x * x : math::pow(x, widen(exponent)));
  } else {
    if (kIsSigned<T> && i64(exponent) < 0 && abs(base) != 1) return 0;
    T result = 1;
    for (u64 rest = u64(exponent); rest != 0; rest >>= 1, base = mul(base, base)) {
      if (rest & 1) result = mul(result, base);
    }
    return result;
  }
}

template <class T>
DG_DEVICE T min(T a, T b) {
  return less(a, b) || widen(a) != widen(a) ? a : b;
}

template <class T>
DG_DEVICE T max(T a, T b) {
  return less(b, a) || widen(a) != widen(a) ? a : b;
}

// `max` or `min`, except that 0.0 may count as above -0.0.
template <bool FromBelow>
DG_DEVICE f32 clip(f32 x, f32 limit) {
#if DG_CUDA && __CUDA_ARCH__ >= 800
  if constexpr (FromBelow) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
  } else {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
  }
  return x;
#else
  return FromBelow ? max(x, limit) : min(x, limit);
#endif
}

template <class T>
DG_DEVICE T bit_not(T x) {
  return kSame<T, bool> ? T(!x) : T(~operand(x));
}

template <class T>
DG_DEVICE T bit_and(T a, T b) {
  return T(a & b);
}

template <class T>
DG_DEVICE T bit_or(T a, T b) {
  return T(a | b);
}

template <class T>
DG_DEVICE T bit_xor(T a, T b) {
  return T(a ^ b);
}

template <class T>
DG_DEVICE T shift_left(T x, T bits) {
  return u64(bits) < 8 * sizeof(T) ? T(operand(x) << bits) : T(0);
}

template <class T>
DG_DEVICE T shift_right(T x, T bits) {
  // A plain shift would show NVRTC the sign's mask, from which absolute values are made.
  const T sign = kIsSigned<T> && less(x, T(0)) ? T(-1) : T(0);
  return u64(bits) < 8 * sizeof(T) ? T((operand(T(x ^ sign)) >> bits) ^ operand(sign)) : sign;
}

template <class T>
DG_DEVICE T where(bool condition, T then, T otherwise) {
  return condition ? then : otherwise;
}

}  // namespace dgk::fn
