#pragma once

#include "kernels/box.hpp"
#include "kernels/exchange.hpp"

namespace dgk {

// A hash table that finds the kept boxes which may suppress a candidate. Those overlap it, and their longer
// side differs from its own by less than the threshold allows. So each power of two has a grid of its own,
// whose cells are no smaller than its boxes, and a box is listed in the cell of its low corner.
struct BoxGrid {
  // Below this, a candidate would have too many cells to search.
  static constexpr f32 kLeastThreshold = 0.06F;

  Span<i32> heads;  // the number of a box plus 1, or 0
  Span<i32> links;

  // Other boxes suppress nothing, or their ratios are too inexact to bound their sides.
  DG_DEVICE static bool is_ordinary(const Box& box) {
    return box.area() > 0x1p-90F && box.longer_side() < 0x1p100F;
  }

  DG_DEVICE void add(const Box& box, i32 number) const {
    if (!(box.area() > 0 && box.longer_side() < 0x1p110F)) return;
    const int level = level_of(box.longer_side());
    links[number] =
        atomic_exchange(&head(level, cell_of(box.low_y, level), cell_of(box.low_x, level)), number + 1);
  }

  // `sharers` threads share out the levels.
  DG_DEVICE bool suppresses(const Box& box, f32 threshold, Span<Box> kept, int share, int sharers) const {
    const f32 ratio = least(threshold, 1.0F) * 0.99F;
    for (int level = level_of(box.longer_side() * ratio) + share;
         level <= level_of(box.longer_side() / ratio); level += sharers) {
      for (i64 y = cell_of(box.low_y, level) - 1; y <= cell_of(box.high_y, level); ++y) {
        for (i64 x = cell_of(box.low_x, level) - 1; x <= cell_of(box.high_x, level); ++x) {
          for (i32 next = load_fresh(&head(level, y, x)); next != 0; next = links[next - 1]) {
            if (kept[next - 1].suppresses(box, threshold)) return true;
          }
        }
      }
    }
    return false;
  }

 private:
  // The biased exponent of the least power of two above it.
  DG_DEVICE static int level_of(f32 side) { return (bit_cast<u32>(side) >> 23) + 1; }
  DG_DEVICE static i64 cell_of(f32 coordinate, int level) {
    return i64(math::floor(coordinate * bit_cast<f32>(u32(254 - level) << 23)));
  }
  DG_DEVICE i32& head(int level, i64 y, i64 x) const {
    const u32 mixed = ((u32(y) * 0x9e3779b1U ^ u32(level)) + u32(x)) * 0x85ebca6bU;
    return heads[u64((mixed ^ mixed >> 15) * 0xc2b2ae35U) * u64(heads.size) >> 32];
  }
};

}  // namespace dgk
