#include "targets/gpu/solvers/tiling.hpp"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"

namespace dg::gpu {
namespace {

struct TileShape {
  int rows, columns, waves_down, waves_across;
};

// Each of a thread's pieces of a tile takes registers for its place, and on AMD also for its elements.
constexpr int kMostPieces = 24;
// Split tiles each take a word of the table, which the last kernel of every run goes through.
constexpr int64_t kMostSplitTiles = 1024;

std::vector<TileShape> shapes_of(TileUnit unit, const Architecture& architecture) {
  if (unit == TileUnit::kWgmma) {
    return {{64, 32, 4, 1},  {64, 64, 4, 1},   {64, 128, 4, 1},  {64, 256, 4, 1},   {128, 32, 8, 1},
            {128, 64, 8, 1}, {128, 128, 8, 1}, {128, 256, 8, 1}, {192, 128, 12, 1}, {256, 128, 16, 1}};
  }
  std::vector<TileShape> shapes = {{32, 32, 2, 2},  {64, 16, 4, 1},  {64, 32, 4, 1}, {64, 64, 2, 2},
                                   {128, 16, 4, 1}, {128, 32, 4, 1}, {128, 64, 4, 2}};
  const bool large_waves = unit == TileUnit::kMma || architecture.wave_size == 64;
  shapes.push_back({128, 128, large_waves ? 2 : 4, 2});
  if (unit == TileUnit::kMma) shapes.insert(shapes.end(), {{16, 64, 1, 4}, {256, 128, 4, 2}});
  return shapes;
}

int sums_per_thread(const Tiling& tiling, const Architecture& architecture) {
  return tiling.rows * tiling.columns / (tiling.waves_down * tiling.waves_across * architecture.wave_size);
}

// A thread's pieces of one step's tiles.
int pieces_per_thread(const Tiling& tiling, const Architecture& architecture) {
  const int threads =
      tiling.copy_waves > 0 ? tiling.copy_waves * architecture.wave_size : tiling.threads(architecture);
  return (tiling.rows + tiling.columns) * tiling.depth / tiling.load_width / threads;
}

// About how many a thread needs.
int registers(const Tiling& tiling, const Problem& problem, const Architecture& architecture) {
  const auto words = [](size_t bytes) { return static_cast<int>((bytes + 3) / 4); };
  const int sums = sums_per_thread(tiling, architecture) * words(size_of(sum_type(problem.dtype)));
  const int multiplying = sums + (tiling.unit == TileUnit::kWgmma ? 0 : 24 + sums / 4);
  const int place = static_cast<int>(problem.axes.size() + 2) * (problem.has_small_offsets() ? 1 : 2) / 2;
  const int held = architecture.async_copies ? 0 : words(tiling.load_width * size_of(problem.dtype));
  const int copying = pieces_per_thread(tiling, architecture) * (place + held);
  return 24 + (tiling.copy_waves > 0 ? std::max(multiplying, copying) : multiplying + copying);
}

bool fits(const Tiling& tiling, const Problem& problem, const Architecture& architecture) {
  return pieces_per_thread(tiling, architecture) <= kMostPieces &&
         registers(tiling, problem, architecture) <=
             std::min(256, architecture.compute_unit.registers / tiling.threads(architecture)) &&
         std::cmp_less_equal(tiling.shared_bytes(problem), architecture.shared_bytes);
}

// Only NVIDIA's copies run in the background; others gain nothing from a third stage.
std::vector<int> stage_counts(TileUnit unit, const Architecture& architecture) {
  if (!architecture.async_copies) return {2};
  if (unit == TileUnit::kFma) return {3};
  return unit == TileUnit::kWgmma ? std::vector{3, 4, 6} : std::vector{3, 5};
}

// A tile more than twice the problem's size is never the best, unless none is smaller.
bool oversized(const TileShape& shape, TileUnit unit, const Problem& problem) {
  const int fewest_columns = unit == TileUnit::kWgmma || shape.rows == 32 ? 32 : 16;
  return (shape.rows > 64 && shape.rows >= 2 * problem.typical_rows_of_matrix()) ||
         (shape.columns > fewest_columns && shape.columns >= 2 * problem.typically(problem.filters));
}

// Adds the tiling, and its splits while they leave compute units idle.
void add_with_splits(Tiling tiling, const Problem& problem, const Machine& machine,
                     std::vector<Tiling>& all) {
  all.push_back(tiling);
  const Dim tiles = tiling.tiles(problem);
  const int sums = sums_per_thread(tiling, machine.architecture);
  if ((!is_float(problem.dtype) && problem.dtype != DType::kI8) || tiles.interval().max > kMostSplitTiles)
    return;
  for (const int splits : {2, 3, 4, 6, 8, 12, 16}) {
    const bool useful = splits * problem.typically(tiles) <= 2.1 * machine.compute_units &&
                        problem.typically(problem.depth()) >= 3 * splits * tiling.depth;
    tiling.splits = splits;
    if (useful && splits * sums <= 256) all.push_back(tiling);
  }
}

// The cycles for which one step of one block keeps its compute unit busy. These constants, and those of
// estimate_microseconds, are fitted to times on an H100.
double step_cycles(const Tiling& tiling, const Problem& problem, const Architecture& architecture) {
  constexpr double kCacheBytesPerCycle = 48, kRowOverheadBytes = 40, kPiecesPerCycle = 6,
                   kNotOverlapped = 0.06;
  const double rows = tiling.rows + tiling.columns;
  // A lane of plain multiply-adds with few sums spends its time on reading.
  const double overhead = tiling.unit == TileUnit::kFma ? 1 + 6.0 / sums_per_thread(tiling, architecture) : 1;
  const double arithmetic = overhead * tiling.rows * tiling.columns * tiling.depth /
                            peak_rate(tiling.unit, problem.dtype, architecture);
  const double copying = rows *
                         (static_cast<double>(tiling.depth * size_of(problem.dtype)) + kRowOverheadBytes) /
                         kCacheBytesPerCycle;
  const double addressing = rows * tiling.depth / tiling.load_width / kPiecesPerCycle;
  const int rows_read = (tiling.rows * tiling.waves_across) + (tiling.columns * tiling.waves_down);
  const double multiplying = std::max(
      arithmetic, reading_cycles(tiling.unit, problem.dtype, rows_read * tiling.depth, architecture));
  return std::lerp(std::max({multiplying, copying, addressing}), multiplying + copying + addressing,
                   kNotOverlapped);
}

}  // namespace

std::string_view unit_name(TileUnit unit) {
  constexpr std::array<std::string_view, 5> kNames = {"Fma", "Mma", "Wgmma", "Mfma", "Wmma"};
  return kNames[static_cast<size_t>(unit)];
}

int lanes_across(TileUnit unit, const Architecture& architecture) {
  return unit == TileUnit::kFma                   ? 8
         : architecture.vendor == Vendor::kNvidia ? 4
                                                  : architecture.wave_size / 16;
}

bool takes(TileUnit unit, DType dtype, const Machine& machine) {
  const Architecture& architecture = machine.architecture;
  const MatrixUnit present = architecture.matrix_unit;
  const bool is_narrow =
      is_half(dtype) || dtype == DType::kI8 || (dtype == DType::kF8 && architecture.float8 != Float8::kNone);
  switch (unit) {
    case TileUnit::kFma:
      return true;
    case TileUnit::kMma:
      return present == MatrixUnit::kMma && (is_narrow || (dtype == DType::kF32 && machine.tf32));
    case TileUnit::kWgmma:
      return architecture.warpgroup_mma && is_narrow;
    case TileUnit::kMfma:
      return present == MatrixUnit::kMfma && (is_narrow || dtype == DType::kF32) &&
             (dtype != DType::kBF16 || architecture.bf16_matrices);
    case TileUnit::kWmma:
      return present == MatrixUnit::kWmma && is_narrow;
  }
  return false;
}

double peak_rate(TileUnit unit, DType dtype, const Architecture& architecture) {
  const auto bytes = static_cast<double>(size_of(dtype));
  if (unit == TileUnit::kFma)
    return architecture.compute_unit.f32_lanes / 128 *
           (dtype == DType::kF32 ? 90 : 360 / std::max(bytes, 5.0));
  constexpr double kF32MfmaRate = 128;  // in every generation
  if (unit == TileUnit::kMfma && dtype == DType::kF32) return kF32MfmaRate;
  // Beside wgmma, mma.sync reaches less than half of the matrix unit's rate.
  const double share = unit == TileUnit::kMma && architecture.warpgroup_mma ? 0.415 : 1;
  // Before MI300 and RDNA 4, AMD's units are no faster on bytes than on halves.
  const bool doubles = architecture.vendor == Vendor::kNvidia || architecture.float8 != Float8::kNone;
  return share * architecture.matrix_rate * 2 / std::max(bytes, doubles ? 1.0 : 2.0);
}

// A Tile has no bank conflict in any family. The other units' rates were fitted with their reads in them.
double reading_cycles(TileUnit unit, DType dtype, double elements, const Architecture& architecture) {
  if (unit != TileUnit::kMfma && unit != TileUnit::kWmma) return 0;
  // On gfx11 both halves of a wave read the whole operand.
  const int copies = architecture.matrix_halves == 16 ? 2 : 1;
  return elements * copies * static_cast<double>(size_of(dtype)) / (4 * architecture.compute_unit.banks);
}

Dim Tiling::tiles(const Problem& problem) const {
  return problem.row_tiles(rows) * problem.groups * ceil_div(problem.filters, columns) * splits;
}

int Tiling::shared_bytes(const Problem& problem) const {
  const int64_t most_steps = ceil_div(ceil_div(problem.depth(), depth), splits).interval().max;
  return static_cast<int>(std::clamp<int64_t>(most_steps, 1, stages) * (rows + columns) * depth *
                          size_of(problem.dtype));
}

std::string Tiling::name() const {
  // A start names tens of thousands, for which a stream is too slow.
  return absl::StrCat(rows, "x", columns, "x", depth, "_s", stages,
                      copy_waves > 0 ? absl::StrCat("_c", copy_waves) : "",
                      splits > 1 ? absl::StrCat("_k", splits) : "");
}

std::vector<Tiling> tilings(TileUnit unit, const Problem& problem, const Machine& machine) {
  // Kernels divide by the channels of a convolution, which must therefore not be 0.
  if (!takes(unit, problem.dtype, machine) || (!problem.axes.empty() && problem.depth().interval().min < 1))
    return {};
  const auto bytes = static_cast<int>(size_of(problem.dtype));
  const auto load_width = static_cast<int>(vector_width(problem.channels, 16 / bytes));
  const double whole_depth = problem.typically(problem.depth());
  std::vector<Tiling> all;
  for (const TileShape& shape : shapes_of(unit, machine.architecture)) {
    if (oversized(shape, unit, problem)) continue;
    for (const int depth : {128 / bytes, 64 / bytes}) {
      if (depth * bytes == 128 && 2 * whole_depth <= depth) continue;
      for (const int stages : stage_counts(unit, machine.architecture)) {
        Tiling tiling = {unit,   shape.rows, shape.columns, shape.waves_down, shape.waves_across, 0, depth,
                         stages, 1,          load_width};
        if (fits(tiling, problem, machine.architecture)) add_with_splits(tiling, problem, machine, all);
        tiling.copy_waves = 4;
        const bool overlaps = (unit == TileUnit::kMma || unit == TileUnit::kWgmma) && whole_depth > 2 * depth;
        if (overlaps && fits(tiling, problem, machine.architecture))
          add_with_splits(tiling, problem, machine, all);
        if (stages * depth > whole_depth + depth) break;
      }
    }
  }
  return all;
}

double estimate_microseconds(const Tiling& tiling, const Problem& problem, const Machine& machine) {
  constexpr double kLaunch = 1.9;
  constexpr double kLoadCycles = 250, kJoinCycles = 2400, kStoredBytesPerCycle = 18, kOperationsPerCycle = 50;
  constexpr double kBlockLatency = 950, kBlockCycles = 300;
  const Architecture& architecture = machine.architecture;
  const ComputeUnit& unit = architecture.compute_unit;
  const int threads = tiling.threads(architecture);
  const double blocks = std::ceil(problem.typically(tiling.tiles(problem)) / machine.compute_units);
  const double resident = std::max<double>(
      1, std::min<size_t>(unit.shared_bytes / tiling.shared_bytes(problem),
                          unit.registers / (threads * (registers(tiling, problem, architecture) + 16))));
  const double rounds = std::ceil(blocks / resident);
  const double steps = std::ceil(problem.typically(problem.depth()) / tiling.depth / tiling.splits);

  const double busy = step_cycles(tiling, problem, architecture);
  const int look_ahead = tiling.stages - (tiling.unit == TileUnit::kWgmma ? 2 : 1);
  const double issuing = 36 + 4 * pieces_per_thread(tiling, architecture);
  const double in_turn = tiling.copy_waves > 0 ? std::max(busy, issuing) : busy + issuing;
  const double alone = std::max(in_turn, (kLoadCycles + busy) / look_ahead);
  const double moving =
      static_cast<double>(tiling.rows * tiling.columns) *
      static_cast<double>(tiling.splits > 1 ? 4 + tiling.splits : size_of(problem.result_dtype())) *
      (problem.epilogue.loads > 0 ? 2 : 1) / kStoredBytesPerCycle;
  const double stored =
      std::max(moving, static_cast<double>(tiling.rows * tiling.columns * problem.epilogue.operations) /
                           kOperationsPerCycle);
  const double latency = kBlockLatency + steps * alone + stored + (tiling.splits > 1 ? kJoinCycles : 0);
  const double throughput = blocks * (kBlockCycles + steps * busy + stored);
  // Blocks that share a compute unit hide most of each other's waits.
  return kLaunch +
         std::hypot(rounds * latency, throughput * (1 - rounds / blocks)) / unit.cycles_per_microsecond;
}

}  // namespace dg::gpu
