#include <cstring>

#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"
#include "targets/gpu/solvers/tiling.hpp"

namespace dg::gpu {
namespace {

// In the order of TileUnit.
constexpr std::array<std::string_view, 5> kSolverNames = {"fma", "mma", "wgmma", "mfma", "wmma"};

// In microseconds. Blocks that start early crowd onto the compute units that happen to be free, which costs a
// longer kernel more than its early start gains.
constexpr double kLongestEarlyStart = 4;

// The same result with every `count` groups as one, whose weights are zero between the original groups.
Problem with_merged_groups(Problem problem, int64_t count) {
  problem.groups /= count;
  problem.channels = problem.channels * count;
  problem.filters = problem.filters * count;
  return problem;
}

BufferId merged_weights(const Site& site, int64_t count) {
  const int64_t taps = site.problem.taps().constant();
  const int64_t filters = site.problem.filters.constant();
  const size_t run = site.problem.channels.constant() * size_of(site.problem.dtype);
  return site.repack(
      *site.problem.weights, cat("merged ", count, " of ", filters), [&](const Tensor& weights) {
        Tensor merged = Tensor::zeros(weights.dtype(), {weights.count() * count});
        for (int64_t i = 0; i < site.problem.groups * filters * taps; ++i) {
          const int64_t place = i / taps / filters % count;
          std::memcpy(merged.data() + (i * count + place) * run, weights.data() + i * run, run);
        }
        return merged;
      });
}

// Groups of a few channels reach the matrix units only together. In exact f32 they stay apart, because a zero
// weight would carry an infinity or a NaN from one group into the others.
std::vector<int64_t> merge_counts(TileUnit unit, const Problem& problem) {
  std::vector<int64_t> counts = {1};
  if (unit == TileUnit::kFma || size_of(problem.dtype) > 2 || !problem.weights) return counts;
  constexpr int64_t kMostWide = 32;
  for (int64_t count = 2; count <= std::min(problem.groups, kMostWide); ++count) {
    const int64_t widest = count * std::max(problem.channels.constant(), problem.filters.constant());
    if (problem.groups % count == 0 && widest >= 16 && widest <= kMostWide) counts.push_back(count);
  }
  return counts;
}

void lower_tiled(const Site& site, const Tiling& tiling, int64_t merged, bool starts_late) {
  const Problem shape = with_merged_groups(site.problem, merged);
  const Architecture& architecture = site.plan.architecture();
  const Dim tiles = tiling.tiles(shape);
  const Stored weights = merged > 1 ? Stored{merged_weights(site, merged),
                                             Matrices::dense(1, shape.groups * shape.filters, shape.depth())}
                                    : site.weights(false);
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
  for (const int64_t merged : merge_counts(unit, problem)) {
    const Problem shape = with_merged_groups(problem, merged);
    for (const Tiling& tiling : tilings(unit, shape, machine)) {
      const double microseconds = estimate_microseconds(tiling, shape, machine);
      const bool starts_late = microseconds > kLongestEarlyStart;
      candidates.push_back({tiling.name() + (merged > 1 ? cat("_g", merged) : ""), microseconds,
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
    solvers.push_back({std::string(kSolverNames[unit]), std::bind_front(propose_tiled, own), nullptr,
                       std::bind_front(propose_tiled_attention, own), true});
  }
  return solvers;
}

}  // namespace dg::gpu
