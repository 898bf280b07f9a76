#pragma once

#include <optional>

#include "targets/gpu/solvers/registry.hpp"

// The ways to cut a problem into the tiles of kernels/bulk_gemm.hpp, and what each is likely to cost.
namespace dg::gpu {

// How the copy engine walks each axis of a convolution's input. Empty if it cannot.
std::optional<std::vector<TileMap::Walk>> walks_of(const Problem& problem);

// Whether its filters may be any number, since its weights can be given room for more.
bool can_pad_filters(const Problem& problem);

struct BulkTiling {
  int rows, columns;
  int groups;  // the warpgroups of a team
  int teams;
  int row_bytes = 0;
  // As in the kernel.
  int shifts = 1, shifts_at_once = 1, dilation = 1;
  int stages = 0;
  std::vector<TileMap::Walk> walks;

  int threads() const { return 128 * ((groups * teams) + 1); }
  // Small tiles leave room for a second block, of this kernel or of the next.
  bool runs_alone() const { return groups * teams > 1; }
  int registers() const { return !runs_alone() ? 0 : groups * teams == 3 ? 160 : 232; }
  int depth(const Problem& problem) const { return row_bytes / static_cast<int>(size_of(problem.dtype)); }
  int pixels() const { return rows + ((shifts - 1) * dilation); }
  int shared_bytes() const;
  Dim pitch(const Problem& problem) const;
  Dim tiles(const Problem& problem) const;
  // As 128x128_t2_h: the tile, its teams, and whether taps share their pixels.
  std::string name() const;
};

// Empty if the kernel does not take the problem.
std::vector<BulkTiling> bulk_tilings(const Problem& problem, const Machine& machine);

double estimate_microseconds(const BulkTiling& tiling, const Problem& problem, const Machine& machine);

}  // namespace dg::gpu
