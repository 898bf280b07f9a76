#pragma once

#include "kernels/numbers.hpp"

// Conversions to 8 bits, four at a time, which NVIDIA's instructions also pack.
namespace dgk {

// To the nearest, with halves to even.
template <class T>
DG_DEVICE Vec<T, 4> round_to_codes(f32 a, f32 b, f32 c, f32 d) {
#if DG_CUDA && __CUDA_ARCH__ >= 750
  if constexpr (!kSame<T, f8>) {
    const i32 whole[] = {__float2int_rn(a), __float2int_rn(b), __float2int_rn(c), __float2int_rn(d)};
    u32 word = 0;
    DG_UNROLL
    for (int i = 2; i >= 0; i -= 2) {
      if constexpr (kIsSigned<T>) {
        asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(whole[i + 1]), "r"(whole[i]));
      } else {
        asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(whole[i + 1]), "r"(whole[i]));
      }
    }
    return bit_cast<Vec<T, 4>>(word);
  }
#endif
#if DG_CUDA && DG_FLOAT8 && __CUDA_ARCH__ >= 900
  if constexpr (kSame<T, f8>) {
    u32 word;
    asm("{ .reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1; "
        "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; mov.b32 %0, {low, high}; }"
        : "=r"(word)
        : "f"(a), "f"(b), "f"(c), "f"(d));
    return bit_cast<Vec<T, 4>>(word);
  }
#endif
  const auto one = [](f32 x) { return convert<T>(kSame<T, f8> ? x : math::rint(x)); };
  return {{one(a), one(b), one(c), one(d)}};
}

}  // namespace dgk
