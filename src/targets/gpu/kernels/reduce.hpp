#pragma once

#include "kernels/block.hpp"
#include "kernels/reducers.hpp"

namespace dgk {

// Joins the partial results of `Along` threads that lie `Stride` apart. The first of them gets the total.
template <int Threads, int Along, int Stride, class Partial>
DG_DEVICE Partial join_along(Partial own, u32 along) {
  if constexpr (Along == Threads) {
    return block_reduce<Threads>(own, Join());
  } else if constexpr (Stride == 1 && Along <= kWaveSize) {
    DG_UNROLL
    for (int half = Along / 2; half > 0; half /= 2) own = own + shuffle_xor(own, half);
    return own;
  } else {
    DG_SHARED Partial partials[Threads];
    DG_UNROLL
    for (u32 half = Along / 2; half > 0; half /= 2) {
      if (along >= half && along < 2 * half) partials[thread_id()] = own;
      sync_block();
      if (along < half) own = own + partials[thread_id() + half * Stride];
    }
    sync_block();
    return own;
  }
}

// For each of `outputs`, joins `load(output, position)` over `length` positions, and calls
// `store(output, part, partial)`. `Along` threads share an output; they are neighbours if `Contiguous`, so
// that neighbours always load neighbouring elements. The grid's second dimension cuts the length into parts.
template <int Threads, int Along, bool Contiguous, class Partial, class Load, class Store>
DG_DEVICE void reduce_rows(i64 outputs, i64 length, Load load, Store store) {
  constexpr int kAcross = Threads / Along;
  const u32 along = Contiguous ? thread_id() % Along : thread_id() / kAcross;
  const u32 across = Contiguous ? thread_id() / Along : thread_id() % kAcross;
  const i64 stride = i64(block_count(1)) * Along;
  for (i64 first = i64(block_id()) * kAcross; first < outputs; first += i64(block_count()) * kAcross) {
    const i64 output = first + across;
    Partial own = Partial::none();
    if (output < outputs) {
      i64 at = i64(block_id(1)) * Along + along;
      // Four loads in flight hide most of their latency.
      for (; at + 3 * stride < length; at += 4 * stride) {
        Partial loaded[4];
        DG_UNROLL
        for (int i = 0; i < 4; ++i) loaded[i] = load(output, at + i * stride);
        own = own + ((loaded[0] + loaded[1]) + (loaded[2] + loaded[3]));
      }
      DG_NO_UNROLL
      for (; at < length; at += stride) own = own + load(output, at);
    }
    own = join_along<Threads, Along, Contiguous ? 1 : kAcross>(own, along);
    if (along == 0 && output < outputs) store(output, block_id(1), own);
  }
}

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
