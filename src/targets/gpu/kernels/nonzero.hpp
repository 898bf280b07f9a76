#pragma once

#include "kernels/block.hpp"
#include "kernels/parts.hpp"
#include "kernels/reducers.hpp"
#include "kernels/tiles.hpp"

// Compaction: the positions at which `mask(position)` holds.
namespace dgk {

// The sum of the first `end` counts.
template <int Threads>
DG_DEVICE i64 count_before(Span<const i64> counts, i64 end) {
  i64 count = 0;
  for (i64 earlier = thread_id(); earlier < end; earlier += Threads) count += counts[earlier];
  return block_reduce<Threads>(count, Join());
}

// For a grid of one block.
template <int Threads, class Mask>
DG_DEVICE void list_true(i64 length, Mask mask, Span<i64> positions, i64& total) {
  constexpr int kItems = 4;
  i64 written = 0;
  for (i64 tile = 0; tile < length; tile += Threads * kItems) {
    const i64 first = tile + thread_id() * kItems;
    u32 bits = 0;
    DG_UNROLL
    for (int i = 0; i < kItems; ++i) bits |= u32(first + i < length && mask(first + i)) << i;
    i32 in_tile = 0;
    i64 next = written + block_exclusive_scan<Threads>(i32(pop_count(bits)), 0, Join(), in_tile);
    for (; bits != 0; bits &= bits - 1) positions[next++] = first + trailing_zeros(bits);
    written += in_tile;
  }
  if (thread_id() == 0) total = written;
}

// A long mask takes two launches. The first keeps it as bits, so that it is computed and read once.
class LongMask {
  static constexpr int kThreads = mask_tiles().threads, kItems = mask_tiles().items;
  static constexpr int kMostParts = mask_tiles().most_parts;

 public:
  DG_DEVICE explicit LongMask(i64 length) : parts_(Parts::of(1, length, kThreads * kItems, kMostParts)) {}

  template <class Mask>
  DG_DEVICE void mark(Mask mask, Span<u64> words, Span<i64> counts) const {
    parts_.for_each(1, [&](i64 /*row*/, i64 part) {
      const i64 end = parts_.end(part);
      i64 count = 0;
      for (i64 tile = parts_.first(part); tile < end; tile += kThreads * kItems) {
        const i64 first = tile + thread_id();
        bool flags[kItems];
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) flags[i] = mask(least(first + i * kThreads, end - 1));
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) {
          const i64 at = first + i * kThreads;
          const Lanes bits = ballot(flags[i] & (at < end));
          if (lane_id() != 0 || at >= end) continue;
          view_as<Lanes>(words)[u64(at) / kWaveSize] = bits;
          count += pop_count(bits);
        }
      }
      count = block_reduce<kThreads>(count, Join());
      if (thread_id() == 0) counts[part] = count;
    });
  }

  DG_DEVICE void list(Span<const u64> words, Span<const i64> counts, Span<i64> positions, i64& total) const {
    parts_.for_each(1, [&](i64 /*row*/, i64 part) {
      i64 written = count_before<kThreads>(counts, part);
      if (part + 1 == parts_.count && thread_id() == 0) total = written + counts[part];
      const i64 end = counts[part] == 0 ? 0 : parts_.end(part);
      for (i64 tile = parts_.first(part); tile < end; tile += kThreads * kWaveSize) {
        const i64 first = tile + thread_id() * kWaveSize;
        const Lanes own = first < end ? view_as<const Lanes>(words)[u64(first) / kWaveSize] : 0;
        i32 in_tile = 0;
        const i32 before = block_exclusive_scan<kThreads>(i32(pop_count(own)), 0, Join(), in_tile);
        // The wave writes out one lane's word at a time.
        for (Lanes left = ballot(own != 0); left != 0; left &= left - 1) {
          const int lane = trailing_zeros(left);
          const Lanes bits = shuffle(own, lane);
          const i64 place = written + shuffle(before, lane) + pop_count(Lanes(bits & lower_lanes()));
          if ((bits >> lane_id() & 1) != 0)
            positions[place] = first + (lane - i32(lane_id())) * kWaveSize + lane_id();
        }
        written += in_tile;
      }
    });
  }

 private:
  Parts parts_;
};

}  // namespace dgk
