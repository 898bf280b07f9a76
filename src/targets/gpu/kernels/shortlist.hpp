#pragma once

#include "kernels/rank.hpp"

// Reads a long segment once, and keeps a short list that holds its best candidates.
//
// A sample comes first. It falls into groups, and the worst of the groups' best candidates is the floor.
// That floor is too high only if every group hit one of the few wanted, and the list is sized so that it is
// as unlikely to overflow. Either mishap is noticed afterwards, and the segment is then ranked in full.
namespace dgk {

// Three words of the table.
struct Tally {
  u64 floor_complement;  // of the rank's leading word; 0 if there was no sample
  i64 passing;
  i64 listed;

  DG_DEVICE u64 floor() const { return floor_complement == 0 ? 0 : ~floor_complement; }
  DG_DEVICE bool holds_best(i64 wanted, i64 capacity) const {
    return listed <= capacity && listed >= least(wanted, passing);
  }
};

DG_DEVICE Tally& tally_at(i64* words) { return *reinterpret_cast<Tally*>(words); }

template <class T, class Combine>
DG_DEVICE T across_wave(T value, Combine combine) {
  DG_UNROLL
  for (int half = kWaveSize / 2; half > 0; half /= 2) value = combine(value, shuffle_xor(value, half));
  return value;
}

// A block is a group. It looks at one element in `sparsity`, four neighbours at a time, at scattered places
// so that no period of the data can hide from it.
template <int Threads, class Source>
DG_DEVICE void sample_floor(i64 length, i64 sparsity, Source source, Tally& tally) {
  constexpr int kNeighbours = 4;
  DG_SHARED u64 best_of_group;
  if (thread_id() == 0) best_of_group = 0;
  sync_block();
  u64 best = 0;
  const i64 strata = length / (sparsity * kNeighbours);
  for (i64 stratum = i64(thread_id()) * block_count() + block_id(); stratum < strata;
       stratum += i64(Threads) * block_count()) {
    const u64 scattered = u32(u32(stratum) * 0x9e3779b9U) * u64(sparsity) >> 32;
    const i64 first = (stratum * sparsity + i64(scattered)) * kNeighbours;
    DG_UNROLL
    for (int i = 0; i < kNeighbours; ++i) best = greatest(best, leading_word(source(first + i)));
  }
  best = across_wave(best, [](u64 a, u64 b) { return greatest(a, b); });
  if (lane_id() == 0) atomic_max(&best_of_group, best);
  sync_block();
  if (thread_id() == 0) atomic_max(&tally.floor_complement, ~best_of_group);
}

// The share of a segment's elements that one block of those given to it visits.
struct Share {
  i64 block;
  i64 blocks;
};

// Calls `visit(position, element)` for the block's share, reading 16 bytes at a time wherever `x` lies.
template <int Threads, class T, class Visit>
DG_DEVICE void for_each_streamed(Span<const T> x, Share share, Visit visit) {
  constexpr int kLanes = 16 / sizeof(T);
  constexpr int kInFlight = sizeof(T) < 4 ? sizeof(T) : 4;
  const i64 head = least<i64>(x.size, (0 - reinterpret_cast<u64>(x.data)) % 16 / sizeof(T));
  const i64 vectors = (x.size - head) / kLanes;
  for (i64 first = share.block * Threads * kInFlight + thread_id(); first < vectors;
       first += share.blocks * Threads * kInFlight) {
    Vec<T, kLanes> loaded[kInFlight] = {};
    DG_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * Threads < vectors)
        loaded[i] = x.template load<kLanes>(head + (first + i * Threads) * kLanes);
    }
    DG_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * Threads >= vectors) continue;
      DG_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        visit(head + (first + i * Threads) * kLanes + lane, loaded[i].v[lane]);
    }
  }
  const i64 odd = thread_id() < head ? thread_id() : vectors * kLanes + thread_id();
  if (share.block == 0 && odd < x.size) visit(odd, x[odd]);
}

// For a mask that reads no tensor in order, `x` is only its length.
template <int Threads, class Visit>
DG_DEVICE void for_each_streamed(i64 length, Share share, Visit visit) {
  for (i64 at = share.block * Threads + thread_id(); at < length; at += share.blocks * Threads) visit(at, 0);
}

// Counts the candidates that `source(position, element)` gives, and lists those from the floor up.
template <int Threads, class Stream, class Rank, class Source>
DG_DEVICE void collect(Stream x, Share share, Source source, Tally& tally, Span<Rank> list) {
  const u64 floor = tally.floor();
  u32 passing = 0;
  for_each_streamed<Threads>(x, share, [&](i64 position, auto element) {
    const Rank rank = source(position, element);
    if (rank == 0) return;
    ++passing;
    if (leading_word(rank) < floor) return;
    const i64 place = atomic_add(&tally.listed, 1);
    if (place < list.size) list[place] = rank;
  });
  if (ballot(passing != 0) == 0) return;
  passing = across_wave(passing, [](u32 a, u32 b) { return a + b; });
  if (lane_id() == 0) atomic_add(&tally.passing, passing);
}

}  // namespace dgk
