#pragma once

#include "kernels/platform.hpp"

// e4m3. Its codes are the standard's everywhere, but on MI300 NaN has that of -0. Its matrix units then read
// each number as half of what it is.
namespace dgk {

struct f8 {
  u8 bits;
};

constexpr u8 kF8Nan = DG_FLOAT8_MI300 ? 0x80 : 0x7f;

DG_DEVICE f32 to_f32(f8 value) {
  // Among f16's numbers the same bits mean 256 times less.
  const f32 number = to_f32(f16{u16((value.bits & 0x80) << 8 | (value.bits & 0x7f) << 7)}) * 256;
  return (value.bits & (kF8Nan | 0x7f)) == kF8Nan ? bit_cast<f32>(0x7fc00000U) : number;
}

DG_DEVICE f8 to_f8(f32 value) {
#if DG_CUDA && DG_FLOAT8 && __CUDA_ARCH__ >= 900
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  return {u8(pair)};
#else
  constexpr u32 kLargest = 0x43e00000, kLeastNormal = 0x3c800000;
  const u32 given = bit_cast<u32>(value) & 0x7fffffff, bits = given < kLargest ? given : kLargest;
  // Adding 2^14 leaves the multiples of 2^-9 in the lowest bits.
  const u32 code = bits < kLeastNormal ? bit_cast<u32>(bit_cast<f32>(bits) + 0x1p14F) & 0xf
                                       : (bits - (120U << 23) + 0x7ffff + (bits >> 20 & 1)) >> 20;
  return {u8(value != value ? kF8Nan : code != 0 && value < 0 ? code | 0x80 : code)};
#endif
}

}  // namespace dgk
