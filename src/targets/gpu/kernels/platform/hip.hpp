#pragma once

#ifdef DG_WITHOUT_HIP_HEADER
#include "kernels/platform/hip_runtime.hpp"
#endif

#include "kernels/platform/hardware.hpp"

#define DG_GRID_CONSTANT
#define DG_MATH_FUNCTION(name) ::name

namespace dgk {
namespace platform {

// Ends the whole wave; a barrier does not wait for a wave that has ended.
DG_DEVICE void end_thread() { asm volatile("s_endpgm"); }
DG_DEVICE void abort_kernel() { __builtin_trap(); }

template <class T>
DG_DEVICE T load_coherent(const T* address) {
  return __hip_atomic_load(address, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

}  // namespace platform

// The lanes run in step, so this only has to keep the compiler from moving memory accesses across it.
DG_DEVICE void sync_wave() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

DG_DEVICE u64 ballot(bool flag) { return __ballot(flag) & (~0ULL >> (64 - kWaveSize)); }

template <class T>
DG_DEVICE T shuffle(T value, int lane) {
  const int byte_address = (lane & (kWaveSize - 1)) * 4;
  return platform::move_words(value,
                              [=](i32 word) { return __builtin_amdgcn_ds_bpermute(byte_address, word); });
}

template <class T>
DG_DEVICE T shuffle_xor(T value, int mask) {
  return shuffle(value, lane_id() ^ mask);
}

template <class T>
DG_DEVICE T shuffle_up(T value, int delta) {
  const int lane = lane_id();
  return shuffle(value, lane < delta ? lane : lane - delta);
}

#define DG_DEFINE_ATOMIC(operation)                                                                    \
  template <class T>                                                                                   \
  DG_DEVICE T atomic_##operation(T* address, platform::Plain<T> value) {                               \
    return __hip_atomic_fetch_##operation(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); \
  }
DG_DEFINE_ATOMIC(add)
DG_DEFINE_ATOMIC(min)
DG_DEFINE_ATOMIC(max)
DG_DEFINE_ATOMIC(or)
#undef DG_DEFINE_ATOMIC

DG_DEVICE i32 atomic_exchange(i32* address, i32 value) {
  return __hip_atomic_exchange(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

DG_DEVICE f32 to_f32(f16 value) { return bit_cast<_Float16>(value); }
DG_DEVICE f16 to_f16(f32 value) { return bit_cast<f16>(static_cast<_Float16>(value)); }
DG_DEVICE bf16 to_bf16(f32 value) { return platform::round_to_bf16(value); }

}  // namespace dgk
