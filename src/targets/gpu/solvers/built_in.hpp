#pragma once

#include <vector>

#include "targets/gpu/solvers/registry.hpp"

namespace dg::gpu {

// direct, gemv, depthwise and grouped.
std::vector<Solver> simple_solvers();
// The implicit GEMM on each unit: fma, mma, wgmma, mfma and wmma.
std::vector<Solver> tiled_solvers();
Solver cudnn_solver();
Solver cublas_solver();

}  // namespace dg::gpu
