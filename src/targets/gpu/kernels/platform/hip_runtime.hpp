#pragma once

// The part of HIP's device header that the kernels and rocPRIM use. Parsing the whole one takes hipRTC longer
// than compiling most kernels, so hip_compiler.cpp replaces it.

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define DG_BOUNDS(threads, waves, ...) \
  __attribute__((amdgpu_flat_work_group_size(1, threads), amdgpu_waves_per_eu(waves)))
#define __launch_bounds__(...) DG_BOUNDS(__VA_ARGS__, 1)

#include "kernels/platform/basics.hpp"

// From ROCm's device libraries, which hipRTC links in.
extern "C" {
__device__ __attribute__((const)) unsigned long __ockl_get_num_groups(unsigned axis);
__device__ __attribute__((const)) unsigned long __ockl_get_local_size(unsigned axis);
__device__ __attribute__((convergent)) int __ockl_wgred_or_i32(int value);
}

namespace dgk::platform {

struct Position {
  u32 x, y, z;
};

}  // namespace dgk::platform

#define DG_BY_BUILTIN(name) (dgk::platform::Position{name##_x(), name##_y(), name##_z()})
#define DG_BY_AXIS(name) (dgk::platform::Position{dgk::u32(name(0)), dgk::u32(name(1)), dgk::u32(name(2))})
#define threadIdx DG_BY_BUILTIN(__builtin_amdgcn_workitem_id)
#define blockIdx DG_BY_BUILTIN(__builtin_amdgcn_workgroup_id)
#define blockDim DG_BY_AXIS(__ockl_get_local_size)
#define gridDim DG_BY_AXIS(__ockl_get_num_groups)

DG_DEVICE void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
DG_DEVICE int __syncthreads_or(bool flag) { return __ockl_wgred_or_i32(flag); }
DG_DEVICE void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }

DG_DEVICE unsigned atomicExch(unsigned* address, unsigned value) {
  return __hip_atomic_exchange(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

DG_DEVICE int __popc(dgk::u32 bits) { return __builtin_popcount(bits); }
DG_DEVICE int __popcll(dgk::u64 bits) { return __builtin_popcountll(bits); }
DG_DEVICE int __clz(dgk::u32 bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
DG_DEVICE int __clzll(dgk::u64 bits) { return bits == 0 ? 64 : __builtin_clzll(bits); }
DG_DEVICE dgk::u32 __brev(dgk::u32 bits) { return __builtin_bitreverse32(bits); }
DG_DEVICE dgk::u64 __brevll(dgk::u64 bits) { return __builtin_bitreverse64(bits); }

DG_DEVICE unsigned __lane_id() { return __builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0)); }

DG_DEVICE dgk::u64 __ballot(bool flag) {
  constexpr int kNotEqual = 33;
  return __builtin_amdgcn_uicmp(flag, 0, kNotEqual);
}

// clang-format off
#define DG_OCML_1(name, T, theirs)                          \
  extern "C" __device__ __attribute__((const)) T theirs(T); \
  DG_DEVICE T name(T x) { return theirs(x); }
#define DG_OCML_2(name, T, theirs)                             \
  extern "C" __device__ __attribute__((const)) T theirs(T, T); \
  DG_DEVICE T name(T x, T y) { return theirs(x, y); }
#define DG_OCML(count, name) \
  DG_OCML_##count(name##f, float, __ocml_##name##_f32) DG_OCML_##count(name, double, __ocml_##name##_f64)
DG_OCML(1, exp) DG_OCML(1, exp2) DG_OCML(1, log) DG_OCML(1, log1p) DG_OCML(1, erf)
DG_OCML(1, sin) DG_OCML(1, cos) DG_OCML(1, tan) DG_OCML(1, asin) DG_OCML(1, acos) DG_OCML(1, atan)
DG_OCML(1, sinh) DG_OCML(1, cosh) DG_OCML(1, tanh) DG_OCML(1, asinh) DG_OCML(1, acosh) DG_OCML(1, atanh)
DG_OCML(1, floor) DG_OCML(1, ceil) DG_OCML(1, rint) DG_OCML(1, fabs)
DG_OCML(2, fmod) DG_OCML(2, pow) DG_OCML(2, fmax)
// Earlier compilers do not round their built-in correctly.
#if __clang_major__ < 18
DG_OCML(1, sqrt)
#else
DG_DEVICE float sqrtf(float x) { return __builtin_sqrtf(x); }
DG_DEVICE double sqrt(double x) { return __builtin_sqrt(x); }
#endif
DG_DEVICE float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
DG_DEVICE double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
// clang-format on
