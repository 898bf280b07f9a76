#pragma once

#include "kernels/nonzero.hpp"
#include "kernels/ranking.hpp"

namespace dgk {

struct alignas(16) Box {
  f32 low_y;
  f32 low_x;
  f32 high_y;
  f32 high_x;

  DG_DEVICE static Box of_corners(f32 y1, f32 x1, f32 y2, f32 x2) {
    return {least(y1, y2), least(x1, x2), greatest(y1, y2), greatest(x1, x2)};
  }
  DG_DEVICE static Box of_center(f32 x, f32 y, f32 width, f32 height) {
    return {y - height / 2, x - width / 2, y + height / 2, x + width / 2};
  }

  DG_DEVICE f32 area() const { return (high_y - low_y) * (high_x - low_x); }

  DG_DEVICE bool suppresses(const Box& later, f32 threshold) const {
    const f32 height = least(high_y, later.high_y) - greatest(low_y, later.low_y);
    const f32 width = least(high_x, later.high_x) - greatest(low_x, later.low_x);
    const f32 intersection = height * width;
    const f32 either = area() + later.area() - intersection;
    // The division decides, but is slow, and most pairs are far enough below the threshold to do without.
    const bool is_far_below =
        either > 0x1p-100F && intersection < threshold * 0.999F * either && threshold > 0x1p-20F;
    if (!(height > 0) | !(width > 0) | is_far_below) return false;
    return intersection / either > threshold;
  }
};

// Decides a tile of candidates, which are in order of score, all at once.
template <int Threads, int Size>
struct SuppressionTile {
  static constexpr int kWords = Size / 32;

  DG_DEVICE static bool has(const u32* bits, int i) { return (bits[i / 32] >> (i % 32) & 1) != 0; }
  DG_DEVICE static void set(u32* bits, int i) { atomic_or(&bits[i / 32], 1U << (i % 32)); }

  DG_DEVICE void drop_by_earlier_tiles(int count, Span<Box> earlier, f32 threshold) {
    const int own = thread_id() % Size;
    if (own >= count) return;
    const Box box = boxes[own];
    bool is_dropped = false;
    for (i64 other = thread_id() / Size; other < earlier.size; other += Threads / Size) {
      is_dropped |= earlier[other].suppresses(box, threshold);
    }
    if (is_dropped) set(dropped, own);
  }

  DG_DEVICE void find_rivals(int count, f32 threshold) {
    for (int task = thread_id(); task < Size * kWords; task += Threads) {
      const int own = task % Size;
      const int word = task / Size;
      u32 bits = 0;
      if (own < count && !has(dropped, own)) {
        const Box box = boxes[own];
        const int earlier = least(own - word * 32, 32);
        for (int bit = 0; bit < earlier; ++bit)
          bits |= u32(boxes[word * 32 + bit].suppresses(box, threshold)) << bit;
      }
      rivals[word][own] = bits;
    }
  }

  // A box is dropped once a rival is kept, and kept once all its rivals are dropped. The first undecided box
  // is settled in every round, and usually most others too.
  DG_DEVICE void settle(int count) {
    const int own = thread_id();
    bool is_open = own < count && !has(dropped, own);
    while (sync_block_or(is_open)) {
      u32 kept_rivals = 0;
      u32 live_rivals = 0;
      for (int word = 0; is_open && word < kWords; ++word) {
        kept_rivals |= rivals[word][own] & kept[word];
        live_rivals |= rivals[word][own] & ~dropped[word];
      }
      sync_block();
      if (is_open && (kept_rivals != 0 || live_rivals == 0)) {
        set(kept_rivals != 0 ? dropped : kept, own);
        is_open = false;
      }
    }
  }

  DG_DEVICE int kept_before(int place) const {
    int count = 0;
    for (int word = 0; word * 32 < place; ++word) {
      count += pop_count(place - word * 32 >= 32 ? kept[word] : kept[word] & ((1U << place % 32) - 1));
    }
    return count;
  }

  Box boxes[Size];
  u32 rivals[kWords][Size];  // for each box, the earlier ones that overlap it
  u32 kept[kWords];
  u32 dropped[kWords];
};

// One class of one image.
struct BoxList {
  i64 length;
  f32 threshold;
  Span<Box> kept_boxes;   // it stops when this is full
  Span<const u32> order;  // by falling score, or empty
};

// `source(i)` ranks box i, `box_at(i)` gives it, and `keep(place, i)` gets each kept one. Returns their
// number.
template <int Threads, int Capacity, class Rank, class Source, class BoxAt, class Keep>
DG_DEVICE i64 suppress(const BoxList& list, Source source, BoxAt box_at, Keep keep) {
  constexpr int kTile = Threads < 256 ? Threads : 256;
  DG_SHARED SuppressionTile<Threads, kTile> tile;
  const Span<Box> kept_boxes = list.kept_boxes;
  const f32 threshold = list.threshold;
  const bool is_sorted = list.order.size > 0;
  const int own = thread_id();
  i64 kept = 0, done = 0;
  for (Rank ceiling = ~Rank(0); kept < kept_boxes.size;) {
    const i64 length = is_sorted ? least<i64>(list.length - done, Capacity) : list.length;
    auto scan = scan_of<Threads>(length, [=](i64 i) { return source(is_sorted ? list.order[done + i] : i); });
    Ranking<Threads, Capacity, Rank, decltype(scan)> ranking(length, scan);
    ranking.load(ceiling, Capacity * 3 / 4);
    for (int first = 0; first < ranking.loaded && kept < kept_boxes.size; first += kTile) {
      const int count = least(ranking.loaded - first, kTile);
      const i64 position = own < count ? position_of(ranking.best()[first + own]) : 0;
      if (own < count) tile.boxes[own] = box_at(position);
      if (own < tile.kWords) tile.kept[own] = tile.dropped[own] = 0;
      sync_block();
      tile.drop_by_earlier_tiles(count, kept_boxes.sub(0, kept), threshold);
      sync_block();
      tile.find_rivals(count, threshold);
      tile.settle(count);
      if (own < count && tile.has(tile.kept, own)) {
        const i64 place = kept + tile.kept_before(own);
        if (place < kept_boxes.size) {
          kept_boxes[place] = tile.boxes[own];
          keep(place, position);
        }
      }
      kept = least(kept + tile.kept_before(count), kept_boxes.size);
      sync_block();
    }
    if (is_sorted ? (done += length) == list.length : ranking.candidates == ranking.loaded) break;
    if (!is_sorted) ceiling = ranking.best()[ranking.loaded - 1] - 1;
  }
  sync_block();
  return kept;
}

DG_DEVICE void write_selection(Span<i64> rows, i64 row, i64 image, i64 label, i64 box) {
  rows[3 * row] = image;
  rows[3 * row + 1] = label;
  rows[3 * row + 2] = box;
}

// Lays the boxes that each list kept, `room` apart in `kept`, end to end as at most `limit` rows.
template <int Threads>
DG_DEVICE void pack_selections(i64 lists, i64 classes, i64 room, Span<const i64> counts, Span<const i64> kept,
                               i64 limit, Span<i64> rows, i64& total) {
  for (i64 list = block_id(); list < lists; list += block_count()) {
    const i64 first = count_before<Threads>(counts, list);
    const i64 end = least(first + counts[list], limit);
    for (i64 row = first + thread_id(); row < end; row += Threads) {
      write_selection(rows, row, list / classes, list % classes, kept[list * room + row - first]);
    }
    if (list + 1 == lists && thread_id() == 0) total = end;
  }
}

}  // namespace dgk
