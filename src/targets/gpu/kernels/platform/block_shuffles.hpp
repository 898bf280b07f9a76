#pragma once

// kernels/block.hpp for NVIDIA's GPUs, and for a simulator that cannot compile the build's rocPRIM. Including
// CUB would add 1.5 s to the compilation of every kernel.
namespace dgk {

template <int Threads, class T, class Op>
DG_DEVICE T block_reduce(T value, Op op) {
  static_assert(Threads % kWaveSize == 0);
  DG_SHARED platform::Uninitialized<T, Threads / kWaveSize> wave_totals;
  DG_UNROLL
  for (int mask = 1; mask < kWaveSize; mask *= 2) value = op(value, shuffle_xor(value, mask));
  if (lane_id() == 0) wave_totals[thread_id() / kWaveSize] = value;
  sync_block();
  T total = wave_totals[lane_id() % (Threads / kWaveSize)];
  DG_UNROLL
  for (u32 mask = 1; mask < Threads / kWaveSize; mask *= 2) {
    const T other = shuffle_xor(total, mask);
    if ((lane_id() ^ mask) < Threads / kWaveSize) total = op(total, other);
  }
  sync_block();
  return shuffle(total, 0);
}

template <int Threads, class T, class Op>
DG_DEVICE T block_exclusive_scan(T value, T identity, Op op, T& total) {
  static_assert(Threads % kWaveSize == 0);
  DG_SHARED platform::Uninitialized<T, Threads / kWaveSize> wave_totals;
  const int own_wave = thread_id() / kWaveSize;
  DG_UNROLL
  for (u32 delta = 1; delta < kWaveSize; delta *= 2) {
    const T below = shuffle_up(value, delta);
    if (lane_id() >= delta) value = op(below, value);
  }
  if (lane_id() == kWaveSize - 1) wave_totals[own_wave] = value;
  const T before_lane = shuffle_up(value, 1);
  sync_block();
  T running = wave_totals[lane_id() % (Threads / kWaveSize)];
  DG_UNROLL
  for (u32 delta = 1; delta < Threads / kWaveSize; delta *= 2) {
    const T below = shuffle_up(running, delta);
    if (lane_id() >= delta) running = op(below, running);
  }
  const T through_last_wave = shuffle(running, own_wave == 0 ? 0 : own_wave - 1);
  const T before_wave = own_wave == 0 ? identity : through_last_wave;
  total = shuffle(running, Threads / kWaveSize - 1);
  sync_block();
  return lane_id() == 0 ? before_wave : T(op(before_wave, before_lane));
}

namespace platform {

// The steps of a bitonic sort in which thread t holds the keys from t * Items on. Merging runs of `run` keys,
// those whose position has that bit clear descend, and the others ascend.
template <class Key>
DG_DEVICE void order_pair(Key& first, Key& second, bool descending) {
  const Key a = first;
  const Key b = second;
  const bool swap = (a < b) == descending;
  first = swap ? b : a;
  second = swap ? a : b;
}

template <int Threads, int Items, class Key>
DG_DEVICE void merge_across_waves(Key (&keys)[Items], u32 run, Key* shared_keys) {
  DG_UNROLL
  for (int i = 0; i < Items; ++i) shared_keys[thread_id() * Items + i] = keys[i];
  sync_block();
  for (u32 stride = run / 2; stride >= kWaveSize * Items; stride /= 2) {
    DG_UNROLL
    for (u32 first_pair = 0; first_pair < Threads * Items / 2; first_pair += Threads) {
      const u32 pair = first_pair + thread_id();
      const u32 low = 2 * pair - (pair & (stride - 1));
      if (pair < Threads * Items / 2)
        order_pair(shared_keys[low], shared_keys[low + stride], (low & run) == 0);
    }
    sync_block();
  }
  DG_UNROLL
  for (int i = 0; i < Items; ++i) keys[i] = shared_keys[thread_id() * Items + i];
}

template <int Items, class Key>
DG_DEVICE void merge_in_wave(Key (&keys)[Items], u32 run) {
  const u32 first = thread_id() * Items;
  DG_UNROLL
  for (u32 mask = kWaveSize / 2; mask > 0; mask /= 2) {
    if (mask * Items >= run) continue;
    const bool keeps_larger = ((first & run) == 0) == ((thread_id() & mask) == 0);
    DG_UNROLL
    for (Key& key : keys) {
      const Key other = shuffle_xor(key, mask);
      key = (key < other) == keeps_larger ? other : key;
    }
  }
  DG_UNROLL
  for (u32 stride = Items / 2; stride > 0; stride /= 2) {
    DG_UNROLL
    for (u32 i = 0; i < Items; ++i) {
      if (stride < run && (i & stride) == 0) order_pair(keys[i], keys[i | stride], ((first + i) & run) == 0);
    }
  }
}

}  // namespace platform

template <int Threads, int Count, class Key>
DG_DEVICE void block_sort_descending(Key* shared_keys) {
  constexpr int kItems = Count / Threads;
  static_assert(Threads >= 64 && Count >= Threads && (Count & (Count - 1)) == 0 && Count % Threads == 0);
  Key keys[kItems];
  sync_block();
  DG_UNROLL
  for (int i = 0; i < kItems; ++i) keys[i] = shared_keys[thread_id() * kItems + i];
  DG_NO_UNROLL
  for (u32 run = 2; run <= Count; run *= 2) {
    if (run > kWaveSize * kItems) platform::merge_across_waves<Threads>(keys, run, shared_keys);
    platform::merge_in_wave(keys, run);
  }
  DG_UNROLL
  for (int i = 0; i < kItems; ++i) shared_keys[thread_id() * kItems + i] = keys[i];
  sync_block();
}

}  // namespace dgk
