#pragma once

#include "kernels/platform/hardware.hpp"

// Lets a kernel index its argument in place.
#if __CUDA_ARCH__ >= 700
#define DG_GRID_CONSTANT __grid_constant__
#else
#define DG_GRID_CONSTANT
#endif

#define DG_MATH_FUNCTION(name) ::name

namespace dgk {
namespace platform {

constexpr u32 kAllLanes = 0xffffffff;

DG_DEVICE void end_thread() { asm volatile("exit;"); }
DG_DEVICE void abort_kernel() { __trap(); }

template <class T>
DG_DEVICE T load_coherent(const T* address) {
  return *static_cast<const volatile T*>(address);
}

// CUDA has no signed 64-bit form of the operations that ignore the sign.
template <class T>
DG_DEVICE T* without_sign(T* address) {
  return address;
}
DG_DEVICE u64* without_sign(i64* address) { return reinterpret_cast<u64*>(address); }

}  // namespace platform

DG_DEVICE void sync_wave() { __syncwarp(); }
DG_DEVICE u64 ballot(bool flag) { return __ballot_sync(platform::kAllLanes, flag); }

template <class T>
DG_DEVICE T shuffle(T value, int lane) {
  return platform::move_words(value, [=](i32 word) { return __shfl_sync(platform::kAllLanes, word, lane); });
}

template <class T>
DG_DEVICE T shuffle_xor(T value, int mask) {
  return platform::move_words(value,
                              [=](i32 word) { return __shfl_xor_sync(platform::kAllLanes, word, mask); });
}

template <class T>
DG_DEVICE T shuffle_up(T value, int delta) {
  return platform::move_words(value,
                              [=](i32 word) { return __shfl_up_sync(platform::kAllLanes, word, delta); });
}

template <class T>
DG_DEVICE T atomic_add(T* address, platform::Plain<T> value) {
  return atomicAdd(platform::without_sign(address), value);
}

template <class T>
DG_DEVICE T atomic_or(T* address, platform::Plain<T> value) {
  return atomicOr(platform::without_sign(address), value);
}

template <class T>
DG_DEVICE T atomic_min(T* address, platform::Plain<T> value) {
  return atomicMin(address, value);
}

template <class T>
DG_DEVICE T atomic_max(T* address, platform::Plain<T> value) {
  return atomicMax(address, value);
}

DG_DEVICE f32 to_f32(f16 value) {
  f32 result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
}

DG_DEVICE f16 to_f16(f32 value) {
  f16 result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
}

DG_DEVICE bf16 to_bf16(f32 value) {
#if __CUDA_ARCH__ >= 800
  bf16 result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
#else
  return platform::round_to_bf16(value);
#endif
}

}  // namespace dgk
