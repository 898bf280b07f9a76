#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"
#include "targets/gpu/solvers/merged_groups.hpp"
#include "targets/gpu/solvers/tiling.hpp"

namespace dg::gpu {
namespace {

// In the order of TileUnit.
constexpr std::array<std::string_view, 5> kSolverNames = {"fma", "mma", "wgmma", "mfma", "wmma"};

// In microseconds. Blocks that start early crowd onto the compute units that happen to be free, which costs a
// longer kernel more than its early start gains.
constexpr double kLongestEarlyStart = 4;

void lower_tiled(const Site& site, const Tiling& tiling, int64_t merged, bool starts_late) {
  const Problem shape = with_merged_groups(site.problem, merged);
  const Architecture& architecture = site.plan.architecture();
  const Dim tiles = tiling.tiles(shape);
  const Stored weights = merged_weights(site, merged);
  const int64_t run = std::min<int64_t>(
      widest_store(shape), tiling.columns / tiling.waves_across / lanes_across(tiling.unit, architecture));
  KernelWriter writer =
      start_contraction(site, shape, weights, tiling.threads(architecture), vector_width(shape.filters, run));
  writer.include("kernels/implicit_gemm.hpp");
  writer.cooperative();
  if (starts_late) writer.starts_late();
  const bool reused_input = shape.taps() != 1 && tiling.columns <= 32;
  const bool block_per_tile = tiles.interval().max <= (site.plan.host_known(tiles) ? kMostBlocks : 0);
  const Code blocks =
      instance("Tiling", {unit_name(tiling.unit), tiling.rows, tiling.columns, tiling.depth,
                          tiling.waves_down, tiling.waves_across, tiling.copy_waves, tiling.stages,
                          tiling.splits, tiling.load_width, run, reused_input, block_per_tile});
  std::string split_space = "{}";
  if (tiling.splits > 1) {
    const Dim sums = site.plan.bound(tiles) * tiling.rows * tiling.columns;
    const BufferId partial_sums = site.plan.add_scratch(sum_type(shape.dtype), sums);
    const size_t counters = site.plan.add_counters(tiles.interval().max / tiling.splits);
    split_space = aggregate("", {writer.write(partial_sums), writer.table(counters)});
  }
  const int shared_bytes = tiling.shared_bytes(shape);
  writer.run(call("implicit_gemm", {blocks}, {"problem", shared_bytes, split_space}));
  launch_striding(std::move(writer), tiles, shared_bytes);
}

std::vector<Candidate> propose_tiled(TileUnit unit, const Problem& problem, const Machine& machine) {
  std::vector<Candidate> candidates;
  for (const int64_t merged : unit == TileUnit::kFma ? Extents{1} : merge_counts(problem)) {
    const Problem shape = with_merged_groups(problem, merged);
    for (const Tiling& tiling : tilings(unit, shape, machine)) {
      const double microseconds = estimate_microseconds(tiling, shape, machine);
      const bool starts_late = microseconds > kLongestEarlyStart;
      candidates.push_back({tiling.name() + merge_suffix(merged), microseconds,
                            [=](const Site& site) { lower_tiled(site, tiling, merged, starts_late); }});
    }
  }
  return candidates;
}

}  // namespace

std::vector<Solver> tiled_solvers() {
  std::vector<Solver> solvers;
  for (size_t unit = 0; unit < kSolverNames.size(); ++unit) {
    const auto own = static_cast<TileUnit>(unit);
    solvers.push_back({.name = std::string(kSolverNames[unit]),
                       .propose = std::bind_front(propose_tiled, own),
                       .propose_attention = std::bind_front(propose_tiled_attention, own),
                       .takes_row_groups = true,
                       .compiles_slowly = true});
  }
  return solvers;
}

}  // namespace dg::gpu
