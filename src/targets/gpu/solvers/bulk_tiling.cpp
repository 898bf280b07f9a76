#include "targets/gpu/solvers/bulk_tiling.hpp"

#include <algorithm>
#include <cmath>

#include "targets/gpu/solvers/tiling.hpp"

namespace dg::gpu {
namespace {

struct BulkShape {
  int rows, columns, groups, teams;
};

constexpr auto kBulkShapes = std::to_array<BulkShape>({
    {64, 32, 1, 1},   {64, 64, 1, 1},   {64, 96, 1, 1},   {64, 128, 1, 1},  {128, 32, 1, 1},
    {128, 64, 2, 1},  {128, 96, 2, 1},  {128, 128, 2, 1}, {128, 192, 2, 1}, {128, 256, 2, 1},
    {192, 128, 3, 1}, {192, 192, 3, 1}, {256, 128, 2, 1}, {128, 64, 1, 2},  {128, 96, 1, 2},
    {128, 128, 1, 2}, {128, 192, 1, 2}, {256, 32, 1, 2},  {256, 64, 1, 2},  {64, 128, 1, 3},
    {128, 64, 1, 3},
});

// What the engine's fields hold, for a corner of a walk and for the offset of a tap.
constexpr int64_t kFarthestCorner = 127, kLongestStride = 8;

int64_t element_bytes(const Problem& problem) { return static_cast<int64_t>(size_of(problem.dtype)); }

// The engine finds the size of the result from the corners, so they must be the same at every size.
std::optional<TileMap::Walk> walk_of(const Problem& problem, const Problem::Axis& axis) {
  if (!axis.pad.is_constant() || !axis.taps.is_constant() || axis.taps == 0 || axis.stride > kLongestStride ||
      (axis.taps.constant() - 1) * axis.dilation > kFarthestCorner ||
      std::abs(axis.pad.constant()) > kFarthestCorner)
    return std::nullopt;
  const int64_t lower = -axis.pad.constant();
  const int64_t least = problem.typical.evaluate(((axis.output - 1) * axis.stride) - axis.input) + lower + 1;
  for (int64_t upper = least; upper < least + axis.stride; ++upper) {
    const Dim count = ceil_div(axis.input + upper - lower, axis.stride);
    const bool pads_nothing = axis.input.interval().min < 1 && upper > lower;
    if (std::abs(upper) <= kFarthestCorner && !pads_nothing &&
        (provably_equal(axis.output, count) || provably_equal(axis.output, max(count, 0))))
      return TileMap::Walk{static_cast<int>(lower), static_cast<int>(upper), static_cast<int>(axis.stride)};
  }
  return std::nullopt;
}

bool suits_engine(const Problem& problem) {
  constexpr int64_t kFilterGroup = 8;
  // With so many bytes in a row or an image, no GPU holds enough of them to overflow 32-bit coordinates.
  constexpr double kSafeBytes = 64;
  const int64_t chunk = 16 / element_bytes(problem);
  const auto suits = [&](const Matrices& at) {
    return at.offset.is_constant() && at.row_step.is_constant() && at.row_step != 0 &&
           at.alignment(chunk) == chunk;
  };
  if (problem.is_in_map || problem.instances != 1 || problem.transposed || !problem.channels.is_constant() ||
      problem.channels == 0 || problem.channels.constant() % chunk != 0 || !problem.filters.is_constant() ||
      problem.filters == 0 || (problem.filters.constant() % kFilterGroup != 0 && !can_pad_filters(problem)) ||
      !suits(problem.x.at) || (problem.by_filter && !suits(problem.by_filter->at)) ||
      (problem.fill != 0 && !problem.weights))
    return false;
  auto bytes = static_cast<double>(problem.x.at.row_step.constant() * element_bytes(problem));
  for (const Problem::Axis& axis : problem.axes)
    bytes *= static_cast<double>(std::max<int64_t>(axis.input.interval().min, 1));
  return bytes >= kSafeBytes || problem.batch.interval().max <= INT32_MAX;
}

// The longest that wastes little, or 0. The engine pads the channels with zeros, but only those of the last
// group.
int row_bytes_for(const Problem& problem) {
  const int64_t bytes = problem.channels.constant() * element_bytes(problem);
  for (const int length : {128, 64, 32}) {
    const int64_t waste = (length - (bytes % length)) % length;
    if (waste == 0 || (problem.groups == 1 && (2 * waste <= bytes || length == 32))) return length;
  }
  return 0;
}

// A tap beyond a line's end reads the padding before the next line, so neighbours share theirs.
std::optional<BulkTiling> with_shared_pixels(BulkTiling tiling, const Problem& problem) {
  constexpr int kMostShifts = 7, kMostReach = 32, kSmallStage = 24 << 10;
  if (problem.axes.empty()) return std::nullopt;
  const Problem::Axis& axis = problem.axes.back();
  TileMap::Walk& walk = tiling.walks.back();
  const auto taps = static_cast<int>(axis.taps.constant());
  const int reach = (taps - 1) * static_cast<int>(axis.dilation);
  walk.upper = std::max({walk.upper + reach + walk.lower, walk.upper, 0});
  if (taps < 2 || taps > kMostShifts || reach > kMostReach || walk.stride != 1 || walk.lower > 0 ||
      walk.upper > kFarthestCorner)
    return std::nullopt;
  tiling.shifts = taps;
  tiling.shifts_at_once = taps * tiling.columns * tiling.row_bytes <= kSmallStage ? taps : 1;
  tiling.dilation = static_cast<int>(axis.dilation);
  return tiling;
}

void add_if_useful(BulkTiling tiling, const Problem& problem, const Machine& machine,
                   std::vector<BulkTiling>& all) {
  constexpr int kFewestStages = 3, kMostStages = 8, kReserved = 1024;
  const int room =
      (static_cast<int>(machine.architecture.shared_bytes) / (tiling.runs_alone() ? 1 : 2)) - kReserved;
  tiling.stages = kMostStages;
  while (tiling.shared_bytes() > room) --tiling.stages;
  const bool is_oversized = (tiling.rows > 64 && tiling.rows >= 2 * problem.typical_rows_of_matrix()) ||
                            (tiling.columns > 32 && tiling.columns >= 2 * problem.filters.constant());
  // Each further team needs a further tile.
  const bool has_idle_team = tiling.teams > 1 && problem.typically(tiling.tiles(problem)) <=
                                                     (tiling.teams - 1) * machine.compute_units;
  if (tiling.stages >= kFewestStages && !is_oversized && !has_idle_team) all.push_back(std::move(tiling));
}

}  // namespace

bool can_pad_filters(const Problem& problem) {
  return problem.weights && problem.groups == 1 && !problem.row_groups;
}

std::optional<std::vector<TileMap::Walk>> walks_of(const Problem& problem) {
  if (problem.axes.size() > 2 || (!problem.axes.empty() && !problem.host_knows_images)) return std::nullopt;
  std::vector<TileMap::Walk> walks;
  for (const Problem::Axis& axis : problem.axes) {
    const std::optional<TileMap::Walk> walk = walk_of(problem, axis);
    if (!walk) return std::nullopt;
    walks.push_back(*walk);
  }
  return walks;
}

int BulkTiling::shared_bytes() const {
  constexpr int kBarrierBytes = 256;
  const int stages_of_load = shifts / shifts_at_once;
  const int slots = (stages + (2 * stages_of_load) - 2) / stages_of_load;
  return (((stages * shifts_at_once * columns) + (slots * ((pixels() + 7) / 8 * 8))) * row_bytes) +
         kBarrierBytes;
}

Dim BulkTiling::pitch(const Problem& problem) const {
  if (problem.axes.empty()) return 1;
  const Problem::Axis& axis = problem.axes.back();
  return shifts > 1 ? axis.input + walks.back().upper - walks.back().lower : axis.output;
}

Dim BulkTiling::tiles(const Problem& problem) const {
  const Dim lines = problem.batch * (problem.axes.size() == 2 ? problem.axes[0].output : 1);
  return (shifts > 1 ? ceil_div(lines * pitch(problem), rows) : problem.row_tiles(rows)) * problem.groups *
         ceil_div(problem.filters, columns);
}

std::string BulkTiling::name() const {
  return cat(rows, 'x', columns, teams > 1 ? cat("_t", teams) : "", shifts > 1 ? "_h" : "");
}

std::vector<BulkTiling> bulk_tilings(const Problem& problem, const Machine& machine) {
  if (!takes(TileUnit::kWgmma, problem.dtype, machine) || !suits_engine(problem)) return {};
  const int row_bytes = row_bytes_for(problem);
  const std::optional<std::vector<TileMap::Walk>> walks = walks_of(problem);
  if (row_bytes == 0 || !walks) return {};
  std::vector<BulkTiling> all;
  for (const auto& [rows, columns, groups, teams] : kBulkShapes) {
    BulkTiling tiling = {rows, columns, groups, teams, row_bytes};
    tiling.walks = *walks;
    add_if_useful(tiling, problem, machine, all);
    if (const std::optional<BulkTiling> sharing = with_shared_pixels(tiling, problem))
      add_if_useful(*sharing, problem, machine, all);
  }
  return all;
}

// The constants are fitted to times on an H200, and are in cycles.
double estimate_microseconds(const BulkTiling& tiling, const Problem& problem, const Machine& machine) {
  constexpr double kLaunchMicroseconds = 1.2, kCyclesPerMicrosecond = 1700, kShortestStage = 300;
  constexpr double kUnitBytes = 65, kCacheBytes = 6300, kMemoryBytes = 2900, kSharedBytes = 112;
  constexpr double kStoredBytes = 27, kOperations = 55, kBytesLostInRow = 70;
  constexpr double kEpilogueStart = 600, kLatencyOfOperation = 0.029;
  const auto bytes = static_cast<double>(element_bytes(problem));
  const double tiles = problem.typically(tiling.tiles(problem)),
               rounds = std::ceil(tiles / machine.compute_units);
  const double elements = tiling.rows * tiling.columns, depth = tiling.depth(problem);

  const double bytes_per_cycle = std::min(kUnitBytes, kCacheBytes * rounds / std::max(tiles, 1.0));
  const double loaded = (static_cast<double>(tiling.pixels()) / tiling.shifts) + tiling.columns;
  const double read = tiling.rows / 64.0 * (64 + tiling.columns) * tiling.row_bytes;
  const double step =
      std::max({elements * depth / peak_rate(TileUnit::kWgmma, problem.dtype, machine.architecture),
                loaded * std::max(tiling.row_bytes, 64) / bytes_per_cycle, read / kSharedBytes,
                kShortestStage / tiling.shifts_at_once});
  const double products =
      problem.typically(problem.taps()) * std::ceil(problem.typically(problem.channels) / depth) * step;

  // An epilogue takes the unit's bandwidth, and longer where one team must wait for its own loads.
  const auto stored = static_cast<double>(size_of(problem.result_dtype()));
  const auto operations = static_cast<double>(problem.epilogue.operations);
  const double tensors = problem.epilogue.streamed ? 2 : 1;
  const double ending =
      elements * std::max((stored + (kBytesLostInRow / tiling.columns)) * tensors / kStoredBytes,
                          operations / kOperations);
  const double waited = kEpilogueStart + (elements / tiling.groups * kLatencyOfOperation *
                                          (operations + (stored * tensors * tensors)));
  const double whole = products + std::max(ending, waited);
  const double each = std::max({products, ending, whole / (tiling.runs_alone() ? tiling.teams : 2)});

  Dim pixels = problem.batch;
  for (const Problem::Axis& axis : problem.axes) pixels = pixels * axis.input;
  const double traffic = (problem.typically(problem.groups * ((pixels * problem.channels) +
                                                              (problem.filters * problem.depth()))) *
                          bytes) +
                         (problem.typically(problem.sums()) * stored * tensors);
  return kLaunchMicroseconds +
         (std::hypot(whole + ((rounds - 1) * each), traffic / kMemoryBytes) / kCyclesPerMicrosecond);
}

}  // namespace dg::gpu
