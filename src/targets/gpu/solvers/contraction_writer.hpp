#pragma once

#include "ir/ops/contraction.hpp"
#include "targets/gpu/plan/kernel_writer.hpp"
#include "targets/gpu/solvers/registry.hpp"

namespace dg::gpu {

// Starts a kernel whose variable `problem` is a dgk::Contraction (kernels/contraction.hpp) over the site's
// buffers. `shape` is the site's problem, or one with the same result from these weights. Its epilogue takes
// `width` adjacent sums at a time, or as few as it can.
KernelWriter start_contraction(const Site& site, const Problem& shape, const Stored& weights, int threads,
                               int64_t width = 1);

// The most adjacent sums whose results one instruction can store.
int64_t widest_store(const Problem& problem);

// A dgk::Matrices, whose offsets have that type.
Code matrices_of(ElementWriter& code, const Stored& operand, const Dim& count, const Code& index_type);

inline constexpr int64_t kMostBlocks = 1 << 20;

// Launches a kernel that strides over `work` blocks' worth of it, which may depend on data.
void launch_striding(KernelWriter&& writer, const Dim& work, int shared_bytes = 0);

}  // namespace dg::gpu
