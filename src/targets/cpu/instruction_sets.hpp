#pragma once

// For the files that Highway compiles once for each instruction set. It comes before Highway's headers.

// On x86 that leaves AVX-512, AVX2 and the baseline. Each further one would lengthen the build for little.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1))
#include <hwy/detect_targets.h>

#include "base/switches.hpp"

// The copy of `name` for this processor. Highway's own dispatch lives in a shared library, without which the
// driver would not start.
#if (HWY_TARGETS & HWY_AVX2) && (HWY_TARGETS & HWY_AVX3)
#define DG_FOR_THIS_PROCESSOR(name) \
  (uses_avx512() ? N_AVX3::name : uses_avx2() ? N_AVX2::name : HWY_STATIC_DISPATCH(name))

namespace dg::cpu {

inline bool uses_avx2() {
  static const bool answer = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                             __builtin_cpu_supports("bmi2") && !switch_on("CPU_BASELINE");
  return answer;
}

inline bool uses_avx512() {
  static const bool answer = uses_avx2() && __builtin_cpu_supports("avx512vl") &&
                             __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                             !switch_on("CPU_WITHOUT_AVX512");
  return answer;
}

}  // namespace dg::cpu
#else
#define DG_FOR_THIS_PROCESSOR(name) HWY_STATIC_DISPATCH(name)
#endif
