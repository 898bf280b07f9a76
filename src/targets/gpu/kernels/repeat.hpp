#pragma once

#include "kernels/loop_words.hpp"
#include "kernels/platform.hpp"

// The driver supplies it when it loads the kernel.
extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);

namespace dgk {

// Decides whether a WHILE node runs its body of `kernels` kernels. Before the node, that number is 0.
DG_DEVICE void decide_on_round(u64 condition, LoopWords& words, i64 kernels) {
  const bool goes_on = kernels == 0 || (words.wish != 0 && platform::load_coherent(&words.stop) == 0);
  words.wish = 0;
  words.launches += kernels;
  cudaGraphSetConditional(condition, goes_on);
}

}  // namespace dgk
