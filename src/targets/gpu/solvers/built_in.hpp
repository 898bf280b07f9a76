#pragma once

#include <vector>

#include "targets/gpu/solvers/tiling.hpp"

namespace dg::gpu {

// direct, gemv, depthwise and grouped.
std::vector<Solver> simple_solvers();
// The implicit GEMM on each unit: fma, mma, wgmma, mfma and wmma.
std::vector<Solver> tiled_solvers();
Solver bulk_solver();
Solver packed_solver();
Solver decode_solver();
// What those of the same names propose for attention.
std::vector<Candidate> propose_direct_attention(const Problem& problem, const Machine& machine);
std::vector<Candidate> propose_tiled_attention(TileUnit unit, const Problem& problem, const Machine& machine);
std::vector<Candidate> propose_cudnn_attention(const Problem& problem, const Machine& machine);
// Adds a kernel that turns attention's result under Zeroed::kMasked into that under Zeroed::kNone.
void unzero_masked_rows(const Site& site);
Solver cudnn_solver();
Solver cublas_solver();

}  // namespace dg::gpu
