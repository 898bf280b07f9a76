#pragma once

// rocPRIM 5's block algorithms, as embedded when the library was built. What they would take from HIP's and
// the standard headers is declared here, in rocPRIM's own namespace, so that the user needs none of those.

#include "kernels/platform/rocprim_std.hpp"

// rocPRIM knows wave 32's cross-lane instructions by this name alone.
#if DG_WAVE_SIZE == 32 && !defined(__gfx1030__)
#define __gfx1030__ 1
#endif
#ifndef __AMDGCN_WAVEFRONT_SIZE
#define __AMDGCN_WAVEFRONT_SIZE DG_WAVE_SIZE
#endif
#ifndef HIP_VERSION_MAJOR
#define HIP_VERSION_MAJOR 5
#endif

#if DG_SIM
#include "kernels/platform/rocprim_sim.hpp"
#endif

namespace rocprim {

constexpr int warpSize = DG_WAVE_SIZE;

// For its host functions, which nothing calls.
enum hipError_t { hipSuccess };
struct hipDeviceProp_t {
  int warpSize;
};
using hipMemcpyKind = int;
using hipStream_t = void*;
hipError_t hipMemcpyWithStream(void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                               hipStream_t stream);
hipError_t hipGetDevice(int* device);
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device);

}  // namespace rocprim

#define __half dgk::f16
#define hip_bfloat16 dgk::bf16
#include "rocprim/block.hpp"
#undef __half
#undef hip_bfloat16
