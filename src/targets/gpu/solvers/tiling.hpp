#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "targets/gpu/solvers/registry.hpp"

// The ways to cut a problem into the tiles of kernels/implicit_gemm.hpp, and what each is likely to cost.
namespace dg::gpu {

enum class TileUnit : uint8_t { kFma, kMma, kWgmma, kMfma, kWmma };

// The struct of kernels/matrix_units.hpp, and how many of its lanes share a row of sums.
std::string_view unit_name(TileUnit unit);
int lanes_across(TileUnit unit, const Architecture& architecture);
bool takes(TileUnit unit, DType dtype, const Machine& machine);
// Multiplications in a cycle of one compute unit, were the unit never idle.
double peak_rate(TileUnit unit, DType dtype, const Architecture& architecture);
// The cycles in which shared memory serves waves that read so many elements of tiles, a chunk for each lane.
double reading_cycles(TileUnit unit, DType dtype, double elements, const Architecture& architecture);

struct Tiling {
  TileUnit unit = TileUnit::kFma;
  int rows = 0;
  int columns = 0;
  int waves_down = 1;
  int waves_across = 1;
  int copy_waves = 0;
  int depth = 0;
  int stages = 2;
  int splits = 1;
  int load_width = 1;

  int threads(const Architecture& architecture) const {
    return (waves_down * waves_across + copy_waves) * architecture.wave_size;
  }
  // With those of the splits: the work of one block each.
  Dim tiles(const Problem& problem) const;
  int shared_bytes(const Problem& problem) const;
  // As 128x64x32_s3_c4_k2: the tile, its stages, and any copy waves and splits.
  std::string name() const;
};

// Empty if the machine lacks the unit, or the unit does not take the problem's type.
std::vector<Tiling> tilings(TileUnit unit, const Problem& problem, const Machine& machine);

double estimate_microseconds(const Tiling& tiling, const Problem& problem, const Machine& machine);

}  // namespace dg::gpu
