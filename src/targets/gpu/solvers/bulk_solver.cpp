#include <algorithm>
#include <cmath>

#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"

// The solver for kernels/bulk_gemm.hpp.
namespace dg::gpu {
namespace {

constexpr int kBulkBytes = 128;  // of each row of a stage

int64_t element_bytes(const Problem& problem) { return static_cast<int64_t>(size_of(problem.dtype)); }
int64_t bulk_depth(const Problem& problem) { return kBulkBytes / element_bytes(problem); }

struct BulkTiling {
  int rows, columns;
  int groups;  // the warpgroups of a team
  int teams;

  int stage_bytes() const { return (rows + columns) * kBulkBytes; }
  int threads() const { return 128 * ((groups * teams) + 1); }
  // Small tiles leave room for a second block, of this kernel or of the next.
  bool runs_alone() const { return groups * teams > 1; }
  int stages(const Architecture& architecture) const {
    constexpr int kMost = 8, kReserved = 2048;
    return std::min(
        kMost,
        ((static_cast<int>(architecture.shared_bytes) / (runs_alone() ? 1 : 2)) - kReserved) / stage_bytes());
  }
  int registers() const { return !runs_alone() ? 0 : groups * teams == 3 ? 160 : 232; }
  Dim tiles(const Problem& problem) const {
    return problem.row_tiles(rows) * ceil_div(problem.filters, columns);
  }
  std::string name() const { return cat(rows, 'x', columns, teams > 1 ? "_t2" : ""); }
};

constexpr auto kBulkTilings = std::to_array<BulkTiling>({
    {64, 32, 1, 1},
    {64, 64, 1, 1},
    {64, 96, 1, 1},
    {64, 128, 1, 1},
    {128, 64, 2, 1},
    {128, 96, 2, 1},
    {128, 128, 2, 1},
    {128, 192, 2, 1},
    {128, 256, 2, 1},
    {192, 192, 3, 1},
    {128, 64, 1, 2},
    {128, 96, 1, 2},
    {128, 128, 1, 2},
    {128, 192, 1, 2},
});

// The map takes the filters of each group of 4 x run in an order that leaves each lane adjacent ones.
PlannedTileMap weight_map(const Site& site, const Stored& weights, const BulkTiling& tiling, int64_t run) {
  const Dim& row = weights.at.row_step;
  return {site.at_fixed_address(weights.buffer),
          element_bytes(site.problem),
          weights.at.offset,
          {site.problem.channels, 2, 4, run / 2,
           floor_div(site.problem.filters, 4 * run) * site.problem.weight_matrices()},
          {row, run * row, 2 * row, 4 * run * row},
          {bulk_depth(site.problem), 2, 4, run / 2, tiling.columns / (4 * run)}};
}

// Rows beyond the true count are read too, as far as the buffer has them; they reach no result that is
// stored.
PlannedTileMap input_map(const Site& site, const BulkTiling& tiling) {
  const Problem& problem = site.problem;
  const BufferId buffer = site.at_fixed_address(site.buffer_of(problem.x.source));
  const auto& [offset, batch, step] = problem.x.at;
  const Dim rows_in_buffer =
      floor_div(site.plan.buffer(buffer).capacity - offset - problem.channels, step) + 1;
  return {buffer, element_bytes(problem),
          offset, {problem.channels, min(site.plan.bound(problem.batch), rows_in_buffer)},
          {step}, {bulk_depth(problem), tiling.rows}};
}

void lower_bulk(const Site& site, const BulkTiling& tiling, int compute_units) {
  const Problem& problem = site.problem;
  const int64_t run =
      vector_width(tiling.columns / 4, vector_width(floor_div(problem.filters, 4), widest_store(problem)));
  const Stored weights = site.weights(false);
  const PlannedTileMap x_map = input_map(site, tiling);
  const PlannedTileMap weights_map = weight_map(site, weights, tiling, run);
  KernelWriter writer = start_contraction(site, problem, weights, tiling.threads(), run);
  writer.include("kernels/bulk_gemm.hpp");
  writer.cooperative();
  if (tiling.runs_alone()) writer.set_resident_blocks(1);
  const int stages = tiling.stages(site.plan.architecture());
  writer.run(call("bulk_gemm",
                  {tiling.rows, tiling.columns, tiling.groups, tiling.teams, stages, run, tiling.registers()},
                  {"problem", writer.tile_map(x_map), writer.tile_map(weights_map)}));
  constexpr int kBarrierBytes = 256;
  const Dim blocks =
      min(site.plan.bound(tiling.tiles(problem)), compute_units * (tiling.runs_alone() ? 1 : 2));
  std::move(writer).launch({blocks, 1, 1}, (stages * tiling.stage_bytes()) + kBarrierBytes);
}

double estimate_bulk(const BulkTiling& tiling, const Problem& problem, const Machine& machine) {
  constexpr double kLaunch = 1.9, kCyclesPerMicrosecond = 1700, kFirstLoad = 900;
  constexpr double kUnitBytesPerCycle = 64, kCacheBytesPerCycle = 6000, kStoredBytesPerCycle = 24,
                   kOperationsPerCycle = 40;
  const double tiles = problem.typically(tiling.tiles(problem));
  const double rounds = std::ceil(tiles / machine.compute_units);
  const double elements = tiling.rows * tiling.columns;
  const double bytes_per_cycle =
      std::min(kUnitBytesPerCycle, kCacheBytesPerCycle * rounds / std::max(tiles, 1.0));
  const auto depth = static_cast<double>(bulk_depth(problem));
  const double step =
      std::max(elements * depth / peak_rate(TileUnit::kWgmma, problem.dtype, machine.architecture),
               tiling.stage_bytes() / bytes_per_cycle);
  const double products = std::ceil(problem.typically(problem.channels) / depth) * step;
  const Epilogue& epilogue = problem.epilogue;
  const double moved = static_cast<double>(size_of(problem.result_dtype()) * (1 + epilogue.loads));
  const double ending = elements * std::max(moved / kStoredBytesPerCycle,
                                            static_cast<double>(epilogue.operations) / kOperationsPerCycle);
  const bool overlaps = tiling.teams > 1 || !tiling.runs_alone();
  const double each = overlaps ? std::max(products, ending) : products + ending;
  return kLaunch + ((kFirstLoad + products + ending + ((rounds - 1) * each)) / kCyclesPerMicrosecond);
}

std::vector<Candidate> propose_bulk(const Problem& problem, const Machine& machine) {
  constexpr int64_t kFilterGroup = 8;
  const int64_t chunk = 16 / element_bytes(problem);
  const auto suits = [&](const Matrices& at) {
    return at.offset.is_constant() && at.row_step.is_constant() && at.row_step != 0 &&
           at.alignment(chunk) == chunk;
  };
  // With that many channels, no GPU holds rows enough to overflow the engine's 32-bit coordinates.
  if (!takes(TileUnit::kWgmma, problem.dtype, machine) || problem.is_in_map || !problem.axes.empty() ||
      problem.instances != 1 || problem.groups != 1 || !problem.channels.is_constant() ||
      problem.channels.constant() < bulk_depth(problem) || problem.channels.constant() % chunk != 0 ||
      !problem.filters.is_constant() || problem.filters.constant() % kFilterGroup != 0 ||
      !suits(problem.x.at) || (problem.by_filter && !suits(problem.by_filter->at))) {
    return {};
  }
  std::vector<Candidate> candidates;
  for (const BulkTiling& tiling : kBulkTilings) {
    const bool is_oversized = (tiling.rows > 64 && tiling.rows >= 2 * problem.typical_rows_of_matrix()) ||
                              (tiling.columns > 32 && tiling.columns >= 2 * problem.filters.constant());
    // A second team needs a second tile.
    if (is_oversized ||
        (tiling.teams > 1 && problem.typically(tiling.tiles(problem)) <= machine.compute_units))
      continue;
    candidates.push_back(
        {tiling.name(), estimate_bulk(tiling, problem, machine),
         [tiling, units = machine.compute_units](const Site& site) { lower_bulk(site, tiling, units); }});
  }
  return candidates;
}

}  // namespace

Solver bulk_solver() { return {.name = "bulk", .propose = propose_bulk, .takes_row_groups = true}; }

}  // namespace dg::gpu
