#include "targets/gpu/lowering/row_tiling.hpp"

#include <algorithm>

#include "ir/layout.hpp"
#include "ir/ops/reduction.hpp"
#include "targets/gpu/lowering/lowering.hpp"

namespace dg::gpu {
namespace {

constexpr int64_t kLoadsInFlight = 4;
constexpr int kMostHoldingThreads = 512;
constexpr int64_t kMostHeld = 32;  // elements; more would spill
constexpr int64_t kStashedBytes = 4, kBytesOfTotals = 1024;

int64_t divided_up(int64_t a, int64_t b) { return a <= 0 ? 0 : ((a - 1) / b) + 1; }

}  // namespace

Rows::Rows(const Instruction& reduce) : count(reduce.result().count()), length(1) {
  const Shape& shape = reduce.inputs[0].shape();
  const Extents& axes = reduce.as<op::Reduce>()->axes;
  for (const int64_t axis : axes) length = length * shape[axis];
  if (axes.empty()) return;
  contiguous = element_count(axes_of(shape, axes.back() + 1, std::ssize(shape))) == 1;
  run = shape.back();
  whole = axes == Extents{std::ssize(shape) - 1};
}

RowTiling::RowTiling(const Rows& rows, const RowWork& work, int wave_size, int64_t shared_bytes,
                     int cluster_blocks)
    : contiguous(rows.contiguous) {
  const int64_t count = std::max<int64_t>(typical(rows.count), 1);
  const int64_t length = std::max<int64_t>(typical(rows.length), 1);
  const int64_t in_flight = work.is_heavy ? 1 : kLoadsInFlight;
  const bool is_long_and_few = count < 256 && length >= 2048 && !work.is_heavy;
  if (contiguous) {
    width = vector_width(rows.run, work.widest);
    ragged = rows.whole && width < std::min<int64_t>(work.widest, 4) && length >= work.widest * wave_size;
    if (ragged) width = work.widest;
    // With rows enough to fill the GPU, several vectors for each thread keep more bytes in flight.
    const int64_t vectors = divided_up(length, width);
    const bool fills = count >= (int64_t{1} << 19) / vectors;
    const int64_t sharers = divided_up(vectors, std::min(in_flight, fills ? (vectors <= wave_size ? 2 : 4)
                                                                    : vectors > 256 ? 2
                                                                                    : int64_t{1}));
    along = sharers <= wave_size ? power_of_two(sharers, ragged ? wave_size : 1, wave_size)
                                 : static_cast<int>(std::min<int64_t>(
                                       divided_up(sharers, wave_size) * wave_size, kMostHoldingThreads));
    threads = std::max(along, along <= wave_size ? 128 : 0);
  } else {
    constexpr int64_t kEnoughThreads = 1 << 16;
    width = vector_width(rows.run, std::min<int64_t>(work.widest, 4));
    const int64_t groups = divided_up(count, width);
    threads = is_long_and_few ? 1024 : 256;
    // A few rows are spread over more compute units, though each then reads less of a cache line.
    const int fewest_across = power_of_two(groups, 1, (width > 1 ? 8 : 16) / (groups < 512 ? 2 : 1));
    along = power_of_two(std::min(length / in_flight, kEnoughThreads / groups), 1, threads / fewest_across);
  }
  const int64_t needed = divided_up(divided_up(rows.length.interval().max, element_lanes()), along);
  holds_row = needed <= in_flight ||
              (work.held_values > 0 && !work.is_heavy && needed <= kMostHeld / width / work.held_values);
  slots = std::max<int64_t>(holds_row ? needed : in_flight, 1);
  if (holds_row || !contiguous || along < kMostHoldingThreads) return;
  if (spread_over_cluster(rows, work, wave_size, cluster_blocks)) return;
  const int64_t longest = rows.length.interval().max;
  if (work.held_values == 1 && work.held_bytes == kStashedBytes && !work.is_heavy &&
      longest <= (shared_bytes - kBytesOfTotals) / kStashedBytes) {
    stash_bytes = static_cast<int>(longest * kStashedBytes);
    width = std::min<int64_t>(width, 4);  // wider vectors would meet in its banks
  }
  if (is_long_and_few || stash_bytes > shared_bytes / 2) threads = along = 1024;
}

// A block that fills its compute unit leaves the memory idle while it computes. Small blocks take turns, so a
// cluster of them holds the row in its registers. It would do the work of the bound, so the length is fixed.
bool RowTiling::spread_over_cluster(const Rows& rows, const RowWork& work, int wave_size, int most_blocks) {
  constexpr int64_t kHeldBytes = 160, kBestThreads = 288, kMostThreads = 896;
  constexpr int kResidentThreads = 800;  // which leaves each twice the registers that it holds
  if (most_blocks == 1 || !rows.length.is_constant() || work.held_values == 0 || work.is_heavy) return false;
  const int64_t each = kHeldBytes / (width * work.held_values * std::max(work.held_bytes, kStashedBytes));
  const int64_t vectors = rows.length.constant() / width;
  if (vectors > each * most_blocks * kMostThreads) return false;
  const int64_t sharers = divided_up(vectors, each);
  cluster = power_of_two(divided_up(sharers, kBestThreads), 2, most_blocks);
  const auto own_threads = static_cast<int>(divided_up(sharers, int64_t{cluster} * wave_size) * wave_size);
  threads = along = cluster * own_threads;
  resident_blocks = std::max(kResidentThreads / own_threads, 1);
  slots = each;
  holds_row = true;
  return true;
}

Dim RowTiling::blocks(const Dim& rows) const {
  return min(ceil_div(rows, across() * row_lanes()), kMostRowBlocks);
}

bool RowTiling::is_worth_cutting(const Rows& rows, int64_t passes) const {
  constexpr int64_t kLoadsWorthALaunch = 32;
  return typical(rows.length) / along >
             kLoadsWorthALaunch * passes * (contiguous ? std::min<int64_t>(width, 2) : 1) &&
         typical(blocks(rows.count)) < 128;
}

}  // namespace dg::gpu
