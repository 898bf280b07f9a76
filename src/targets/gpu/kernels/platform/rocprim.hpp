#pragma once

// The block algorithms of rocPRIM 5, 6 or 7, as embedded when the library was built. What they would take
// from HIP's and the standard headers is declared here, in rocPRIM's own namespace, so that the user needs
// none of those.

#include "kernels/platform/rocprim_host.hpp"

// rocPRIM knows wave 32's cross-lane instructions by this name alone.
#if DG_WAVE_SIZE == 32 && !defined(__gfx1030__)
#define __gfx1030__ 1
#endif
#ifndef __AMDGCN_WAVEFRONT_SIZE
#define __AMDGCN_WAVEFRONT_SIZE DG_WAVE_SIZE
#endif
#if !__has_builtin(__builtin_amdgcn_wavefrontsize)
#define __builtin_amdgcn_wavefrontsize() DG_WAVE_SIZE
#endif
#ifndef HIP_VERSION_MAJOR
#define HIP_VERSION_MAJOR 5
#endif

#if DG_SIM
#include "kernels/platform/rocprim_sim.hpp"
#endif
#if DG_SIM || defined(DG_WITHOUT_HIP_HEADER)
#include "kernels/platform/rocprim_device.hpp"
#endif

namespace rocprim {
constexpr int warpSize = DG_WAVE_SIZE;
}  // namespace rocprim

#define __half dgk::f16
#define hip_bfloat16 dgk::bf16
#include "rocprim/block.hpp"
#undef __half
#undef hip_bfloat16
