#pragma once

#include "kernels/block.hpp"
#include "kernels/parts.hpp"
#include "kernels/reducers.hpp"
#include "kernels/tiles.hpp"

// These call `store(row, position, partial)` with the running total of `load(row, position)`.
namespace dgk {

// `Along` lanes of a wave share a row. Those beyond the last row repeat it, so that all reach the shuffles.
template <int Threads, int Along, bool Exclusive, class Partial, class Load, class Store>
DG_DEVICE void cumulate_by_lanes(i64 rows, i64 length, Load load, Store store) {
  constexpr int kAcross = Threads / Along;
  const u32 along = thread_id() % Along;
  for (i64 first = i64(block_id()) * kAcross; first < rows; first += i64(block_count()) * kAcross) {
    const i64 row = first + thread_id() / Along;
    Partial carried = Partial::none();
    for (i64 at = along; at - along < length; at += Along) {
      Partial through = load(least(row, rows - 1), least(at, length - 1));
      DG_UNROLL
      for (u32 delta = 1; delta < Along; delta *= 2) {
        const Partial below = shuffle_up(through, delta);
        if (along >= delta) through = below + through;
      }
      through = carried + through;
      const Partial below = Exclusive && Along > 1 ? shuffle_up(through, 1) : carried;
      if (row < rows && at < length) store(row, at, !Exclusive ? through : along == 0 ? carried : below);
      carried = Along > 1 ? shuffle(through, lane_id() | (Along - 1)) : through;
    }
  }
}

// A block takes a part of a row. If a row has several, a first launch adds up each. No block waits for
// another, as it would in a look-back, whose sums also depend on timing.
template <class Partial>
class Scan {
  static constexpr int kThreads = scan_tiles(sizeof(Partial)).threads;
  static constexpr int kItems = scan_tiles(sizeof(Partial)).items;
  static constexpr int kMostParts = scan_tiles(sizeof(Partial)).most_parts;
  static constexpr int kTile = kThreads * kItems;

 public:
  template <class Load>
  DG_DEVICE static void add_parts(i64 rows, i64 length, Load load, Span<Partial> totals) {
    const Parts parts = Parts::of(rows, length, kTile, kMostParts);
    parts.for_each(rows, [&](i64 row, i64 part) {
      if (part + 1 == parts.count) return;
      Partial own = Partial::none();
      // Backwards, which leaves in the cache what the next launch reads first.
      for (i64 tile = parts.end(part) - kTile; tile >= parts.first(part); tile -= kTile) {
        Partial items[kItems];
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) items[i] = load(row, tile + i * kThreads + thread_id());
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) own = own + items[i];
      }
      own = block_reduce<kThreads>(own, Join());
      if (thread_id() == 0) totals[row * parts.count + part] = own;
    });
  }

  template <bool Exclusive, class Load, class Store>
  DG_DEVICE static void cumulate(i64 rows, i64 length, Load load, Span<const Partial> totals, Store store) {
    const Parts parts = Parts::of(rows, length, kTile, kMostParts);
    parts.for_each(rows, [&](i64 row, i64 part) {
      Partial carried = Partial::none();
      for (i64 earlier = thread_id(); earlier < part; earlier += kThreads)
        carried = carried + totals[row * parts.count + earlier];
      if (part > 0) carried = block_reduce<kThreads>(carried, Join());
      for (i64 tile = parts.first(part); tile < parts.end(part); tile += kTile) {
        const u32 count = least<i64>(parts.end(part) - tile, kTile);
        Partial items[kItems];
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) items[i] = load(row, tile + least(striped(i), count - 1));
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) staged(striped(i)) = items[i];
        carried = scan_staged<Exclusive>(carried);
        DG_NO_UNROLL
        for (u32 at = thread_id(); at < count; at += kThreads) store(row, tile + at, staged(at));
      }
    });
  }

 private:
  DG_DEVICE static u32 striped(int item) { return item * kThreads + thread_id(); }

  // Neighbouring threads load and store neighbouring elements, but each adds up a run of its own. The gaps
  // keep those runs in different banks.
  DG_DEVICE static Partial& staged(u32 at) {
    DG_SHARED Partial elements[kTile + kThreads];
    return elements[at + at / kItems];
  }

  // What lies beyond the row's end reaches no result.
  template <bool Exclusive>
  DG_DEVICE static Partial scan_staged(Partial carried) {
    sync_block();
    Partial items[kItems];
    Partial own = Partial::none();
    DG_UNROLL
    for (int i = 0; i < kItems; ++i) own = own + (items[i] = staged(thread_id() * kItems + i));
    Partial total;
    Partial before = carried + block_exclusive_scan<kThreads>(own, Partial::none(), Join(), total);
    DG_UNROLL
    for (int i = 0; i < kItems; ++i) {
      const Partial through = before + items[i];
      staged(thread_id() * kItems + i) = Exclusive ? before : through;
      before = through;
    }
    sync_block();
    return carried + total;
  }
};

}  // namespace dgk
