#pragma once

#include "kernels/float8.hpp"
#include "kernels/sizes.hpp"

// Properties of the element types, and conversion between them as the IR defines it.
namespace dgk {

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class T>
constexpr bool kIsHalf = kSame<T, f16> || kSame<T, bf16>;
template <class T>
constexpr bool kIsFloat = kIsHalf<T> || kSame<T, f8> || kSame<T, f32> || kSame<T, f64>;
template <class T>
constexpr bool kIsSigned = kSame<T, i8> || kSame<T, i16> || kSame<T, i32> || kSame<T, i64>;

// The type that arithmetic on a T is done in.
template <class T>
DG_DEVICE auto widen(T x) {
  if constexpr (kIsHalf<T> || kSame<T, f8>) {
    return to_f32(x);
  } else {
    return x;
  }
}

template <class T>
using Wide = decltype(widen(T()));

// For floats, the infinities.
template <class T>
DG_DEVICE T highest() {
  if constexpr (kIsFloat<T>) {
    return bit_cast<f32>(0x7f800000U);
  } else {
    return T(~0ULL >> (64 - 8 * sizeof(T) + kIsSigned<T>));
  }
}

template <class T>
DG_DEVICE T lowest() {
  if constexpr (kIsFloat<T>) {
    return -highest<T>();
  } else {
    return kIsSigned<T> ? T(-i64(highest<T>()) - 1) : T(0);
  }
}

// A number whose origin NVRTC cannot see. It would compare the integer behind a float (see integer_less), and
// forget that a negation in 16 bits wraps around.
template <class T>
DG_DEVICE T opaque(T x) {
#if DG_CUDA
  if constexpr (kSame<T, i32>) {
    asm("" : "+r"(x));
  } else if constexpr (kSame<T, f32>) {
    asm("" : "+f"(x));
  } else {
    asm("" : "+d"(x));
  }
#endif
  return x;
}

template <class To, class From>
DG_DEVICE To convert(From from) {
  const auto x = widen(from);
  if constexpr (kSame<To, From>) {
    return from;
  } else if constexpr (kSame<To, f16>) {
    return to_f16(f32(x));
  } else if constexpr (kSame<To, bf16>) {
    return to_bf16(f32(x));
  } else if constexpr (kSame<To, f8>) {
    return to_f8(f32(x));
  } else if constexpr (kIsFloat<From> && !kIsFloat<To> && !kSame<To, bool>) {
    if (x != x) return 0;
    if (x >= Wide<From>(highest<To>())) return highest<To>();
    return x <= Wide<From>(lowest<To>()) ? lowest<To>() : To(x);
  } else if constexpr (DG_CUDA && kSame<To, f32> && (kSame<From, i8> || kSame<From, u8>)) {
    // NVIDIA's conversion of a byte takes eight times as long as an addition.
    constexpr u32 kSign = kIsSigned<From> ? 0x80 : 0;
    return bit_cast<f32>(u32(u8(x)) ^ (0x4b000000 | kSign)) - (0x1p23F + kSign);
  } else if constexpr (!kIsFloat<From> && kIsFloat<To>) {
    return opaque(To(x));
  } else if constexpr (!kIsFloat<From> && sizeof(To) <= 4 && !kSame<To, bool>) {
    return To(sizeof(To) < 4 ? opaque(narrowed(x)) : narrowed(x));
  } else {
    return To(x);
  }
}

}  // namespace dgk
