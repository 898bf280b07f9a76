#include <algorithm>
#include <numeric>

#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/bulk_tiling.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"
#include "targets/gpu/solvers/merged_groups.hpp"

// The solver for kernels/bulk_gemm.hpp.
namespace dg::gpu {
namespace {

// In microseconds. The kernels after a longer one would hold compute units idle that other branches can use.
constexpr double kLongestEarlySignal = 6;

// The map takes the filters of each group of 4 x run in an order that leaves each lane adjacent ones.
PlannedTileMap weight_map(const Site& site, const Problem& shape, const Stored& weights,
                          const BulkTiling& tiling, int64_t run) {
  const Dim& row = weights.at.row_step;
  return {site.at_fixed_address(weights.buffer),
          static_cast<int64_t>(size_of(shape.dtype)),
          weights.at.offset,
          {shape.depth(), 2, 4, run / 2,
           ceil_div(shape.filters, 4 * run) * shape.groups * shape.weight_matrices()},
          {row, run * row, 2 * row, 4 * run * row},
          {tiling.depth(shape), 2, 4, run / 2, tiling.columns / (4 * run)}};
}

// Rows or images beyond the true count are read too, as far as the buffer has them; they reach no result that
// is stored.
PlannedTileMap input_map(const Site& site, const Problem& shape, const BulkTiling& tiling) {
  const BufferId buffer = site.at_fixed_address(site.buffer_of(shape.x.source));
  const auto& [offset, batch, step] = shape.x.at;
  const Dim channels = shape.groups * shape.channels;
  PlannedTileMap map = {buffer,
                        static_cast<int64_t>(size_of(shape.dtype)),
                        offset,
                        {channels},
                        {step},
                        {tiling.depth(shape), tiling.pixels()},
                        {tiling.walks.rbegin(), tiling.walks.rend()}};
  for (auto axis = shape.axes.rbegin(); axis != shape.axes.rend(); ++axis) map.extents.push_back(axis->input);
  if (map.walks.size() == 1) {
    map.walks.emplace_back();
    map.extents.emplace_back(1);
  }
  Dim pixels = 1;
  for (const Dim& extent : std::span(map.extents).subspan(1)) {
    pixels = pixels * max(extent, 1);
    map.steps.push_back(pixels * step);
  }
  const Dim pixels_in_buffer = floor_div(site.plan.buffer(buffer).capacity - offset - channels, step) + 1;
  map.extents.push_back(min(site.plan.bound(shape.batch), floor_div(pixels_in_buffer, pixels)));
  return map;
}

// The most taps that lie before the input and after it, for each axis in turn.
Extents most_cut_taps(const Problem& problem) {
  const std::vector<TileMap::Walk> walks = walks_of(problem).value();
  Extents most;
  for (size_t a = 0; a < walks.size(); ++a) {
    const int64_t taps = problem.axes[a].taps.constant(), dilation = problem.axes[a].dilation;
    for (const int64_t outside : {int64_t{-walks[a].lower}, walks[a].upper + ((taps - 1) * dilation)})
      most.push_back(std::clamp<int64_t>((outside + dilation - 1) / dilation, 0, taps));
  }
  return most;
}

int64_t kinds_of_border(const Extents& most_cut) {
  return std::transform_reduce(most_cut.begin(), most_cut.end(), int64_t{1}, std::multiplies(),
                               [](int64_t most) { return most + 1; });
}

bool is_cut_off(const Problem& problem, const Extents& most_cut, int64_t kind, int64_t tap) {
  bool is_cut = false;
  for (size_t a = problem.axes.size(); a-- > 0;) {
    const int64_t taps = problem.axes[a].taps.constant(), own = std::exchange(tap, tap / taps) % taps;
    const auto take = [&](int64_t most) { return std::exchange(kind, kind / (most + 1)) % (most + 1); };
    const int64_t after = take(most_cut[(2 * a) + 1]), before = take(most_cut[2 * a]);
    is_cut |= own < before || own >= taps - after;
  }
  return is_cut;
}

Tensor sums_at_borders(const Problem& problem, const Extents& most_cut, const Tensor& weights) {
  const int64_t kinds = kinds_of_border(most_cut), filters = problem.groups * problem.filters.constant();
  const int64_t taps = problem.taps().constant(), channels = problem.channels.constant();
  std::vector<uint32_t> of_taps;  // they wrap around as the kernel's sums do
  for (const int8_t* tap = weights.data<int8_t>(); std::ssize(of_taps) < filters * taps; tap += channels)
    of_taps.push_back(std::accumulate(tap, tap + channels, int64_t{0}) * problem.fill);
  Tensor sums = Tensor::zeros(DType::kI32, {kinds, filters});
  for (int64_t i = 0; i < kinds * taps; ++i) {
    if (!is_cut_off(problem, most_cut, i / taps, i % taps)) continue;
    for (int64_t filter = 0; filter < filters; ++filter)
      sums.data<uint32_t>()[(i / taps * filters) + filter] += of_taps[(filter * taps) + (i % taps)];
  }
  return sums;
}

// A dgk::BorderSums.
Code border_sums(const Site& site, KernelWriter& writer) {
  const Problem& problem = site.problem;
  if (problem.fill == 0 || problem.axes.empty()) return "{}";
  const Extents most_cut = most_cut_taps(problem);
  const BufferId sums =
      site.repack(problem.weights.value(), cat("borders ", problem.fill, ' ', join(most_cut)),
                  std::bind_front(sums_at_borders, std::cref(problem), most_cut));
  return aggregate("", {writer.read(sums), aggregate("", Terms(most_cut.begin(), most_cut.end()))});
}

void lower_bulk(const Site& site, const BulkTiling& tiling, int64_t merged, int compute_units, bool is_long) {
  const Problem shape = with_merged_groups(site.problem, merged);
  const int64_t widest = widest_store(shape) * (size_of(shape.result_dtype()) == 1 ? 2 : 1);
  const Dim runs = can_pad_filters(shape) ? shape.filters : floor_div(shape.filters, 4);
  const int64_t width = vector_width(tiling.columns / 4, vector_width(runs, widest));
  const int64_t run = std::max<int64_t>(width, 2);
  const Stored weights = merged_weights(site, merged);
  // The map reads whole groups of filters. The sums of those beyond the last are dropped.
  if (const Dim missing = floor_mod(-shape.filters, 4 * run); missing != 0)
    site.plan.pad_weights(weights.buffer, missing * weights.at.row_step);
  const PlannedTileMap x_map = input_map(site, shape, tiling);
  const PlannedTileMap weights_map = weight_map(site, shape, weights, tiling, run);
  KernelWriter writer = start_contraction(site, shape, weights, tiling.threads(), width);
  writer.include("kernels/bulk_gemm.hpp");
  writer.cooperative();
  if (tiling.runs_alone()) writer.set_resident_blocks(1);
  if (is_long) writer.signals_late();
  Terms operands = {writer.tile_map(x_map), writer.tile_map(weights_map),
                    call("Index", {writer.size(tiling.pitch(shape))}), border_sums(site, writer)};
  if (const Value streamed = shape.epilogue.streamed) {
    operands.insert(operands.end(), {call("view_as", {"const u8"}, {writer.read(site.buffer_of(streamed))}),
                                     size_of(streamed.dtype())});
  }
  const Code blocks = instance("BulkTiling", {tiling.rows, tiling.columns, tiling.depth(shape), tiling.groups,
                                              tiling.teams, tiling.stages, run, tiling.registers(),
                                              tiling.shifts, tiling.shifts_at_once, tiling.dilation});
  writer.run(call("bulk_gemm", {blocks}, {"problem", aggregate("", operands)}));
  std::move(writer).launch(
      {min(site.plan.bound(tiling.tiles(shape)), compute_units * (tiling.runs_alone() ? 1 : 2)), 1, 1},
      tiling.shared_bytes());
}

std::vector<Candidate> propose_bulk(const Problem& problem, const Machine& machine) {
  constexpr int64_t kMostBorderKinds = 256;
  std::vector<Candidate> candidates;
  for (const int64_t merged : merge_counts(problem)) {
    const Problem shape = with_merged_groups(problem, merged);
    for (const BulkTiling& tiling : bulk_tilings(shape, machine)) {
      const double microseconds = estimate_microseconds(tiling, shape, machine);
      candidates.push_back({tiling.name() + merge_suffix(merged), microseconds,
                            [=, units = machine.compute_units](const Site& site) {
                              lower_bulk(site, tiling, merged, units, microseconds > kLongestEarlySignal);
                            }});
    }
  }
  if (!candidates.empty() && problem.fill != 0 && kinds_of_border(most_cut_taps(problem)) > kMostBorderKinds)
    return {};
  return candidates;
}

}  // namespace

Solver bulk_solver() { return {.name = "bulk", .propose = propose_bulk, .takes_row_groups = true}; }

}  // namespace dg::gpu
