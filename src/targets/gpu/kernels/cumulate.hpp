#pragma once

#include "kernels/block.hpp"
#include "kernels/reducers.hpp"

namespace dgk {

// These call `store(row, position, partial)` with the running total of `load(row, position)`.
template <int Threads, bool Exclusive, class Partial, class Load, class Store>
DG_DEVICE void cumulate_by_thread(i64 rows, i64 length, Load load, Store store) {
  for (i64 row = i64(block_id()) * Threads + thread_id(); row < rows; row += i64(block_count()) * Threads) {
    Partial before = Partial::none();
    for (i64 at = 0; at < length; ++at) {
      const Partial through = before + load(row, at);
      store(row, at, Exclusive ? before : through);
      before = through;
    }
  }
}

template <int Threads, bool Exclusive, class Partial, class Load, class Store>
DG_DEVICE void cumulate_by_block(i64 rows, i64 length, Load load, Store store) {
  constexpr int kItems = 8;
  for (i64 row = block_id(); row < rows; row += block_count()) {
    Partial carried = Partial::none();
    for (i64 tile = 0; tile < length; tile += Threads * kItems) {
      const i64 first = tile + thread_id() * kItems;
      Partial items[kItems];
      Partial own = Partial::none();
      DG_UNROLL
      for (int i = 0; i < kItems; ++i) {
        items[i] = first + i < length ? load(row, first + i) : Partial::none();
        own = own + items[i];
      }
      Partial total;
      Partial before = carried + block_exclusive_scan<Threads>(own, Partial::none(), Join(), total);
      DG_UNROLL
      for (int i = 0; i < kItems; ++i) {
        const Partial through = before + items[i];
        if (first + i < length) store(row, first + i, Exclusive ? before : through);
        before = through;
      }
      carried = carried + total;
    }
  }
}

}  // namespace dgk
