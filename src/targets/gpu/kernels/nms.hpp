#pragma once

#include "kernels/box_grid.hpp"
#include "kernels/nonzero.hpp"
#include "kernels/ranking.hpp"

namespace dgk {

// Decides a tile of candidates, which are in order of score, all at once.
template <int Threads, int Size>
struct SuppressionTile {
  static constexpr int kWords = Size / 32;

  DG_DEVICE static bool has(const u32* bits, int i) { return (bits[i / 32] >> (i % 32) & 1) != 0; }
  DG_DEVICE static void set(u32* bits, int i) { atomic_or(&bits[i / 32], 1U << (i % 32)); }

  // `grid` is null unless it holds all the earlier ones.
  DG_DEVICE void drop_by_earlier_tiles(int count, Span<Box> earlier, const BoxGrid* grid, f32 threshold) {
    const u32 stride = (count + 31) / 32 * 32;
    const int own = thread_id() % stride, share = thread_id() / stride, sharers = Threads / stride;
    if (own >= count || share >= sharers) return;
    const Box box = boxes[own];
    bool is_dropped = false;
    if (grid != nullptr && BoxGrid::is_ordinary(box)) {
      is_dropped = grid->suppresses(box, threshold, earlier, share, sharers);
    } else if (box.longer_side() > 0) {
      for (i64 first = share * 32; first < earlier.size && !is_dropped; first += sharers * 32) {
        const int some = least<i64>(earlier.size - first, 32);
        is_dropped = suppressors_among(earlier.at(first, some), some, box, threshold) != 0;
      }
    }
    if (is_dropped) set(dropped, own);
  }

  DG_DEVICE void find_rivals(int count, f32 threshold) {
    DG_NO_UNROLL
    for (int task = thread_id(); task < Size * kWords; task += Threads) {
      const int own = task % Size;
      const int word = task / Size;
      const int earlier = own < count && !has(dropped, own) ? least(own - word * 32, 32) : 0;
      rivals[word][own] =
          earlier > 0 ? suppressors_among(boxes + word * 32, earlier, boxes[own], threshold) : 0;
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
  Span<i32> grid_words;   // two for each of those, if they may be many
  Span<const u32> order;  // by falling score, or empty
};

// Adds the boxes from `first` on.
template <int Threads>
DG_DEVICE void extend_grid(const BoxGrid& grid, Span<Box> boxes, i64 first) {
  for (i64 i = thread_id(); first == 0 && i < grid.heads.size; i += Threads) grid.heads[i] = 0;
  sync_block();
  for (i64 i = first + thread_id(); i < boxes.size; i += Threads) grid.add(boxes[i], i32(i));
}

// `source(i)` ranks box i, `box_at(i)` gives it, and `keep(place, i)` gets each kept one. Returns their
// number. Beyond `MostScanned` kept boxes, if that is not 0, a candidate is tested only against those near
// it.
template <int Threads, int Capacity, class Rank, int MostScanned, class Source, class BoxAt, class Keep>
DG_DEVICE i64 suppress(const BoxList& list, Source source, BoxAt box_at, Keep keep) {
  constexpr int kTile = Threads < 256 ? Threads : 256;
  DG_SHARED SuppressionTile<Threads, kTile> tile;
  const Span<Box> kept_boxes = list.kept_boxes;
  const f32 threshold = list.threshold;
  const bool is_sorted = list.order.size > 0;
  const int own = thread_id();
  const i64 half = list.grid_words.size / 2;
  const BoxGrid grid = {list.grid_words.sub(0, half), list.grid_words.sub(half, half)};
  const bool has_grid = MostScanned > 0 && threshold >= BoxGrid::kLeastThreshold && half >> 31 == 0;
  i64 kept = 0, done = 0, in_grid = 0;
  for (Rank ceiling = ~Rank(0); kept < kept_boxes.size;) {
    const i64 length = is_sorted ? least<i64>(list.length - done, Capacity) : list.length;
    auto scan = scan_of<Threads>(length, [=](i64 i) { return source(is_sorted ? list.order[done + i] : i); });
    Ranking<Threads, Capacity, Rank, decltype(scan)> ranking(length, scan);
    ranking.load(ceiling, Capacity * 3 / 4);
    for (int first = 0, count; first < ranking.loaded && kept < kept_boxes.size; first += count) {
      // Near the limit, few candidates will probably do; unless those so far have mostly been dropped.
      const i64 likely = first < 2 * kept && ceiling == ~Rank(0) ? 2 * (kept_boxes.size - kept) + 32 : kTile;
      count = least<i64>(least(ranking.loaded - first, kTile), likely);
      if (has_grid && kept > MostScanned) {
        extend_grid<Threads>(grid, kept_boxes.sub(0, kept), in_grid);
        in_grid = kept;
      }
      const i64 position = own < count ? position_of(ranking.best()[first + own]) : 0;
      if (own < count) tile.boxes[own] = box_at(position);
      if (own < tile.kWords) tile.kept[own] = tile.dropped[own] = 0;
      sync_block();
      tile.drop_by_earlier_tiles(count, kept_boxes.sub(0, kept), in_grid > 0 ? &grid : nullptr, threshold);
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
