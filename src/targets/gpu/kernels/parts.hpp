#pragma once

#include "kernels/numbers.hpp"

namespace dgk {

// Long rows, cut into parts of whole tiles so that about `most` blocks have work. The cuts follow from the
// true sizes alone, and so does the order of any sum over them.
struct Parts {
  i64 length;  // of a row
  i64 share;
  i64 count;  // in a row; at least 1

  DG_DEVICE static Parts of(i64 rows, i64 length, i64 tile, i64 most) {
    const u32 wanted = rows >= most ? 1 : u32(most) / u32(greatest<i64>(rows, 1));
    const u64 tiles = greatest<i64>((length + tile - 1) / tile, 1);
    const u64 each = (tiles + wanted - 1) / wanted;
    return {length, i64(each) * tile, i64((tiles + each - 1) / each)};
  }

  DG_DEVICE i64 first(i64 part) const { return part * share; }
  DG_DEVICE i64 end(i64 part) const { return least(length, (part + 1) * share); }

  // Spreads the parts over the grid, and calls `work(row, part)`. Neighbouring blocks get neighbouring rows.
  template <class Work>
  DG_DEVICE void for_each(i64 rows, Work work) const {
    for (u64 task = block_id(); task < u64(rows * count); task += block_count())
      work(i64(task % u64(rows)), i64(task / u64(rows)));
  }
};

// The share of a scratch buffer that belongs to the block's place in the grid's second dimension.
template <int Sections, class T>
DG_DEVICE Span<T> own_section(Span<T> all) {
  return all.sub(all.size / Sections * block_id(1), all.size / Sections);
}

}  // namespace dgk
