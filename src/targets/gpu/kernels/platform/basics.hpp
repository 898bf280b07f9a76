#pragma once

#if DG_SIM
#define DG_DEVICE inline
#define DG_SHARED static
#define DG_UNROLL
#define DG_NO_UNROLL
#else
#define DG_DEVICE __device__ inline __attribute__((always_inline))
#define DG_SHARED __shared__
#define DG_UNROLL _Pragma("unroll")
#define DG_NO_UNROLL _Pragma("unroll 1")
#endif

// A kernel's body belongs to dgk, whose names then hide the vendors' global ones, such as `ballot` and `min`.
#define DG_BODY(function, word_count) DG_DEVICE void function(const dgk::platform::Words<word_count>& words)
#define DG_DECLARE_BODY(name, word_count) \
  namespace dgk {                         \
  DG_BODY(body_of_##name, word_count);    \
  }

namespace dgk {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using u128 = unsigned __int128;
using f32 = float;
using f64 = double;

struct f16 {
  u16 bits;
};

struct bf16 {
  u16 bits;
};

constexpr int kWaveSize = DG_WAVE_SIZE;

template <class To, class From>
DG_DEVICE To bit_cast(const From& value) {
#if DG_CUDA && __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 3
  // These lack the built-in, and make single bytes of a memcpy.
  static_assert(sizeof(To) == sizeof(From));
  const union {
    From from;
    To to;
  } both = {value};
  return both.to;
#else
  return __builtin_bit_cast(To, value);
#endif
}

DG_DEVICE f32 to_f32(bf16 value) { return bit_cast<f32>(u32(value.bits) << 16); }

namespace platform {

// A kernel's one argument. One that ends in tile maps is aligned as those must be.
template <int Count>
struct alignas(DG_CUDA&& Count > 16 && Count % 8 == 0 ? 64 : 8) Words {
  u64 values[Count > 0 ? Count : 1];
  DG_DEVICE operator const u64*() const { return values; }
};

// As a parameter's type, it also keeps that parameter out of template deduction.
template <class T>
struct WithoutConst {
  using Type = T;
};
template <class T>
struct WithoutConst<const T> {
  using Type = T;
};
template <class T>
using Plain = typename WithoutConst<T>::Type;

DG_DEVICE bf16 round_to_bf16(f32 value) {
  const u32 bits = bit_cast<u32>(value);
  if (value != value) return {u16(bits >> 16 | 0x40)};
  return {u16((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

}  // namespace platform
}  // namespace dgk
