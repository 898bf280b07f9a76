#pragma once

#include "kernels/block.hpp"
#include "kernels/rank.hpp"
#include "kernels/reducers.hpp"

namespace dgk {

// The block's threads call `visit` for each of the `length` ranks that `source(i)` gives.
template <int Threads, int InFlight, class Source, class Visit>
DG_DEVICE void for_each_rank(i64 length, Source source, Visit visit) {
  DG_NO_UNROLL
  for (i64 first = thread_id(); first < length; first += Threads * InFlight) {
    decltype(source(0)) ranks[InFlight];
    DG_UNROLL
    for (int i = 0; i < InFlight; ++i)
      ranks[i] = first + i * Threads < length ? source(first + i * Threads) : 0;
    DG_UNROLL
    for (int i = 0; i < InFlight; ++i) visit(ranks[i]);
  }
}

template <int Threads, class Source>
DG_DEVICE auto scan_of(i64 length, Source source) {
  return [=](auto visit) { for_each_rank<Threads, 4>(length, source, visit); };
}

// Has one block find the best of at most `length` ranks, which `scan(visit)` goes through, up to `Capacity`
// at a time. A radix selection narrows them down until they fit in shared memory, where they are sorted.
template <int Threads, int Capacity, class Rank, class Scan>
class Ranking {
 public:
  static constexpr Rank kNoCeiling = ~Rank(0);

  DG_DEVICE Ranking(i64 length, Scan scan) : length_(length), scan_(scan) {}

  // Sorts the best ranks up to `ceiling` into best(): at least `wanted` of them if there are so many.
  DG_DEVICE void load(Rank ceiling, i64 wanted) {
    // One pass is enough if they all fit. This is a loop so that the code of a pass exists once.
    for (Rank floor = 1;;) {
      const Spread spread = gather(floor, ceiling);
      if (floor == 1) candidates = spread.count;
      loaded = i32(spread.count);
      if (length_ <= Capacity || spread.count <= Capacity) break;
      floor = find_floor(spread, wanted, Capacity);
    }
    for (i32 i = loaded + thread_id(); i < Capacity; i += Threads) best()[i] = 0;
    sync_block();
    if (loaded > 1) block_sort_descending<Threads, Capacity>(best());
  }

  // The ceiling that leaves out exactly the best `skipped` ranks.
  DG_DEVICE Rank ceiling_after(i64 skipped) {
    const Spread spread = gather(1, kNoCeiling);
    return spread.count <= skipped ? 0 : find_floor(spread, skipped, skipped) - 1;
  }

  DG_DEVICE static Rank* best() {
    DG_SHARED Rank ranks[Capacity];
    return ranks;
  }

  i64 candidates = 0;  // up to the ceiling of the last `load`
  i32 loaded = 0;

 private:
  static constexpr int kBinsPerThread = 2 * Capacity / Threads;
  static constexpr int kBins = kBinsPerThread * Threads;

  struct Spread {
    Rank low;
    Rank high;
    i64 count;

    DG_DEVICE Spread operator+(const Spread& other) const {
      return {least(low, other.low), greatest(high, other.high), fn::add(count, other.count)};
    }
  };

  template <class Visit>
  DG_DEVICE void for_each_between(Rank low, Rank high, Visit visit) const {
    scan_([&](Rank rank) {
      if (rank >= low && rank <= high) visit(rank);
    });
  }

  // Copies the ranks in the range to best() while there is room.
  DG_DEVICE Spread gather(Rank low, Rank high) const {
    DG_SHARED u32 used;
    if (thread_id() == 0) used = 0;
    sync_block();
    Spread own = {kNoCeiling, 0, 0};
    bool has_room = true;
    for_each_between(low, high, [&](Rank rank) {
      own = own + Spread{rank, rank, 1};
      if (!has_room) return;
      const u32 place = atomic_add(&used, 1);
      has_room = place < Capacity;
      if (has_room) best()[place] = rank;
    });
    sync_block();
    const u32 count = used;
    sync_block();
    return count <= Capacity ? Spread{low, high, count} : block_reduce<Threads>(own, Join());
  }

  // A rank with between `wanted` and `most` of the spread's ranks at or above it.
  DG_DEVICE Rank find_floor(Spread spread, i64 wanted, i64 most) const {
    struct Found {
      i32 bin;
      u32 within;
      i64 above;
    };
    DG_SHARED u32 bins[kBins];  // the best first
    DG_SHARED Found found;
    for (i64 above = 0;;) {
      const int shift = greatest(bit_width(Rank(spread.high - spread.low)) - bit_width(u64(kBins - 1)), 0);
      for (int i = thread_id(); i < kBins; i += Threads) bins[i] = 0;
      sync_block();
      for_each_between(spread.low, spread.high,
                       [&](Rank rank) { atomic_add(&bins[u32((spread.high - rank) >> shift)], 1); });
      sync_block();

      const int first = thread_id() * kBinsPerThread;
      i64 own = 0;
      for (int i = 0; i < kBinsPerThread; ++i) own += bins[first + i];
      i64 total = 0;
      i64 before = above + block_exclusive_scan<Threads>(own, i64(0), Join(), total);
      for (int i = first; i < first + kBinsPerThread; before += bins[i++]) {
        if (before < wanted && before + bins[i] >= wanted) found = {i, bins[i], before};
      }
      sync_block();

      above = found.above;
      spread.high -= Rank(found.bin) << shift;
      spread.low = spread.high - least(Rank(spread.high - spread.low), Rank((Rank(1) << shift) - 1));
      if (above + found.within <= most) return spread.low;
    }
  }

  i64 length_;
  Scan scan_;
};

// Calls `emit(place, rank)` for the places of one chunk among the `wanted` best. Chunks do not depend on
// each other. Returns the number of candidates, if it is the first chunk.
template <int Threads, int Capacity, class Rank, bool ManyChunks, class Scan, class Emit>
DG_DEVICE i64 emit_chunk(i64 length, Scan scan, i64 chunk, i64 wanted, Emit emit) {
  Ranking<Threads, Capacity, Rank, Scan> ranking(length, scan);
  const i64 first = chunk * Capacity;
  const i64 own = least<i64>(wanted - first, Capacity);
  ranking.load(ManyChunks && chunk > 0 ? ranking.ceiling_after(first) : ranking.kNoCeiling,
               greatest<i64>(own, 1));
  for (i32 i = thread_id(); i < own && i < ranking.loaded; i += Threads) emit(first + i, ranking.best()[i]);
  sync_block();
  return ranking.candidates;
}

// For each row, calls `emit(row, place, position)` for the k best of `source(row, position)`.
template <int Threads, int Capacity, class Rank, bool ManyChunks, class Source, class Emit>
DG_DEVICE void top_of_rows(i64 rows, i64 length, i64 k, Source source, Emit emit) {
  const i64 chunks = (k + Capacity - 1) / Capacity;
  for (i64 task = block_id(); task < rows * chunks; task += block_count()) {
    const i64 row = ManyChunks ? task / chunks : task;
    emit_chunk<Threads, Capacity, Rank, ManyChunks>(
        length, scan_of<Threads>(length, [=](i64 position) { return source(row, position); }),
        ManyChunks ? task % chunks : 0, k,
        [=](i64 place, Rank rank) { emit(row, place, position_of(rank)); });
  }
}

// The same for very short rows: each thread counts the keys that are better than its own.
template <int Threads, class Source, class Emit>
DG_DEVICE void top_of_short_rows(i64 rows, i64 length, i64 k, Source source, Emit emit) {
  for (u64 item = u64(block_id()) * Threads + thread_id(); item < u64(rows * length);
       item += u64(block_count()) * Threads) {
    const i64 row = item / u64(length), position = item % u64(length);
    const auto own = source(row, position);
    i32 place = 0;
    for (i32 other = 0; other < length; ++other) place += source(row, other) > own;
    if (place < k) emit(row, place, position);
  }
}

}  // namespace dgk
