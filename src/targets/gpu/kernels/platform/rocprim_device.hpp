#pragma once

// The functions of HIP's device header that only rocPRIM names, where that header is absent.

namespace dgk::platform {

#if DG_HIP
DG_DEVICE int read_any_lane(int value, int lane) { return shuffle(value, lane); }
#endif

// The lane at `place` in the caller's group of `width`, or the caller's own if there is none.
DG_DEVICE int read_in_group(int value, int place, int width) {
  const int lane = lane_id();
  return read_any_lane(value, place >= 0 && place < width ? lane - lane % width + place : lane);
}

}  // namespace dgk::platform

DG_DEVICE int __shfl(int value, int lane, int width) {
  return dgk::platform::read_in_group(value, lane & (width - 1), width);
}
DG_DEVICE int __shfl_up(int value, int delta, int width) {
  return dgk::platform::read_in_group(value, dgk::lane_id() % width - delta, width);
}
DG_DEVICE int __shfl_down(int value, int delta, int width) {
  return dgk::platform::read_in_group(value, dgk::lane_id() % width + delta, width);
}
DG_DEVICE int __shfl_xor(int value, int mask, int width) {
  return dgk::platform::read_in_group(value, (dgk::lane_id() % width) ^ mask, width);
}

// These appear only in functions that are never called.
// clang-format off
__device__ int printf(const char* format, ...);
__device__ int __any(int flag);
__device__ int __all(int flag);
__device__ int __ffs(int bits);
__device__ int __ffsll(long long bits);
__device__ unsigned __mbcnt_lo(unsigned bits, unsigned add);
__device__ unsigned __mbcnt_hi(unsigned bits, unsigned add);
__device__ void __threadfence_block();
__device__ void __threadfence_system();
template <class T> __device__ T atomicAdd(T* address, T value);
template <class T> __device__ T atomicCAS(T* address, T expected, T value);
template <class T> __device__ T atomicExch(T* address, T value);
template <class T> __device__ T atomicInc(T* address, T value);
template <class T> __device__ T atomicMax(T* address, T value);
template <class T> __device__ T atomicMin(T* address, T value);
template <class T, unsigned Count> struct HIP_vector_type;
#define __hip_assert(condition)
// clang-format on
