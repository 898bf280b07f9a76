#pragma once

#include "kernels/platform/rocprim.hpp"

// kernels/block.hpp for AMD's GPUs.
namespace dgk {

template <int Threads, class T, class Op>
DG_DEVICE T block_reduce(T value, Op op) {
  using Reduce = rocprim::block_reduce<T, Threads>;
  DG_SHARED typename Reduce::storage_type storage;
  DG_SHARED platform::Uninitialized<T, 1> result;
  Reduce().reduce(value, value, storage, op);
  if (thread_id() == 0) result[0] = value;
  sync_block();
  value = result[0];
  sync_block();
  return value;
}

template <int Threads, class T, class Op>
DG_DEVICE T block_exclusive_scan(T value, T identity, Op op, T& total) {
  using Scan = rocprim::block_scan<T, Threads>;
  DG_SHARED typename Scan::storage_type storage;
  T before = identity;
  Scan().exclusive_scan(value, before, identity, total, storage, op);
  sync_block();
  return before;
}

template <int Threads, int Count, class Key>
DG_DEVICE void block_sort_descending(Key* shared_keys) {
  constexpr int kItems = Count / Threads;
  using Sort = rocprim::detail::block_sort_bitonic<Key, Threads, 1, 1, kItems, rocprim::empty_type>;
  using Storage = typename Sort::storage_type;
  static_assert(sizeof(Storage) <= Count * sizeof(Key), "the keys' own memory is the sort's storage");
  Key keys[kItems];
  sync_block();
  DG_UNROLL
  for (int i = 0; i < kItems; ++i) keys[i] = shared_keys[i * Threads + thread_id()];
  sync_block();
  Sort().sort(keys, *reinterpret_cast<Storage*>(shared_keys),
              [](const Key& a, const Key& b) { return a > b; });
  sync_block();
  DG_UNROLL
  for (int i = 0; i < kItems; ++i) shared_keys[thread_id() * kItems + i] = keys[i];
  sync_block();
}

}  // namespace dgk
