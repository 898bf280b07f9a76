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

#if __CUDA_ARCH__ >= 900
// Returns once they have ended and their writes can be seen.
DG_DEVICE void await_earlier_kernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
// They start once each block has called this, or has ended.
DG_DEVICE void let_later_kernels_start() { asm volatile("griddepcontrol.launch_dependents;"); }

// Into the L2 cache. The first blocks share the work, since the others may start much later.
template <int Threads>
DG_DEVICE void prefetch(u64 address, u64 bytes) {
  constexpr u32 kMostBlocks = 128, kPiece = 2048;
  const u32 blocks = block_count() < kMostBlocks ? block_count() : kMostBlocks;
  if (block_id() >= blocks || block_id(1) != 0) return;
  DG_NO_UNROLL
  for (u32 at = (thread_id() * blocks + block_id()) * kPiece; at < u32(bytes);
       at += Threads * blocks * kPiece) {
    const u32 left = (u32(bytes) - at) / 16 * 16;
    if (left != 0)
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address + at),
                   "r"(left < kPiece ? left : kPiece));
  }
}
#endif

DG_DEVICE u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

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

DG_DEVICE i32 atomic_exchange(i32* address, i32 value) { return atomicExch(address, value); }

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
