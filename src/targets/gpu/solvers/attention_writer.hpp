#pragma once

#include "targets/gpu/plan/kernel_writer.hpp"
#include "targets/gpu/solvers/registry.hpp"

namespace dg::gpu {

// Starts a kernel whose variable `problem` is a dgk::Attention that stores `width` results at a time.
KernelWriter start_attention(const Site& site, int threads, int64_t width);

}  // namespace dg::gpu
