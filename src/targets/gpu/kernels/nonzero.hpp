#pragma once

#include "kernels/block.hpp"
#include "kernels/reducers.hpp"

// Compaction. Each block owns one run of the mask; if there are several, a first launch counts each run.
namespace dgk {

struct Run {
  i64 first;
  i64 end;
};

DG_DEVICE Run own_run(i64 length) {
  const i64 share = (length + block_count() - 1) / block_count();
  const i64 first = least(length, share * block_id());
  return {first, least(length, first + share)};
}

template <int Threads, class Mask>
DG_DEVICE void count_true(i64 length, Mask mask, Span<i64> counts) {
  const Run run = own_run(length);
  i64 count = 0;
  for (i64 at = run.first + thread_id(); at < run.end; at += Threads) count += mask(at);
  count = block_reduce<Threads>(count, Join());
  if (thread_id() == 0) counts[block_id()] = count;
}

// The sum of the counts of the blocks before this one.
template <int Threads>
DG_DEVICE i64 count_before(Span<const i64> counts, i64 block) {
  i64 count = 0;
  for (i64 earlier = thread_id(); earlier < block; earlier += Threads) count += counts[earlier];
  return block_reduce<Threads>(count, Join());
}

// With one block, `counts` is empty.
template <int Threads, class Mask>
DG_DEVICE void list_true(i64 length, Mask mask, Span<const i64> counts, Span<i64> positions, i64& total) {
  constexpr int kItems = 4;
  Run run = own_run(length);
  i64 written = 0;
  if (counts.size > 0) {
    written = count_before<Threads>(counts, block_id());
    if (counts[block_id()] == 0) run.end = run.first;
  }
  for (i64 tile = run.first; tile < run.end; tile += Threads * kItems) {
    const i64 first = tile + thread_id() * kItems;
    u32 bits = 0;
    DG_UNROLL
    for (int i = 0; i < kItems; ++i) bits |= u32(first + i < run.end && mask(first + i)) << i;
    i32 in_tile = 0;
    i64 next = written + block_exclusive_scan<Threads>(i32(pop_count(bits)), 0, Join(), in_tile);
    for (; bits != 0; bits &= bits - 1) positions[next++] = first + trailing_zeros(bits);
    written += in_tile;
  }
  if (block_id() + 1 == block_count() && thread_id() == 0) total = written;
}

}  // namespace dgk
