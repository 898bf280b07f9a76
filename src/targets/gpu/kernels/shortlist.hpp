#pragma once

#include "kernels/rank.hpp"
#include "kernels/tally.hpp"

// Reads a long segment once, and keeps a short list that holds its best candidates.
//
// A sample comes first. It falls into groups, and the worst of the groups' best candidates is the floor.
// That floor is too high only if every group hit one of the few wanted, and the list is sized so that it is
// as unlikely to overflow. Either mishap is noticed afterwards, and the whole segment is then ranked.
namespace dgk {

DG_DEVICE Tally* tally_at(i64* words) { return reinterpret_cast<Tally*>(words); }

DG_DEVICE bool holds_best(const Tally& tally, i64 wanted, i64 capacity) {
  return tally.listed <= capacity && tally.listed >= least(wanted, tally.passing);
}

struct Sampled {
  i64 length;
  i64 sparsity;
  Tally* tally;
};

// Looks at one element in `sparsity`, a few neighbours at a time, at scattered places so that no period of
// the data can hide from it. Successive places belong to successive groups.
template <int Threads, class Source>
DG_DEVICE void take_sample(Sampled segment, Source source) {
  const i64 length = segment.length, sparsity = segment.sparsity;
  Tally& tally = *segment.tally;
  DG_SHARED u64 best_of_group[kSampleGroups];
  const i64 stratum_length = sparsity * kSampledNeighbours;
  if (i64(block_id()) * Threads * stratum_length >= length) return;
  if (thread_id() < kSampleGroups) best_of_group[thread_id()] = 0;
  sync_block();
  u64 best = 0;
  for (i64 stratum = i64(block_id()) * Threads + thread_id(); (stratum + 1) * stratum_length <= length;
       stratum += i64(Threads) * block_count()) {
    const u64 scattered = u32(u32(stratum) * 0x9e3779b9U) * u64(sparsity) >> 32;
    const i64 first = stratum * stratum_length + i64(scattered) * kSampledNeighbours;
    DG_NO_UNROLL
    for (int i = 0; i < kSampledNeighbours; ++i) best = greatest(best, leading_word(source(first + i)));
  }
  if (best != 0) atomic_max(&best_of_group[thread_id() % kSampleGroups], best);
  sync_block();
  if (thread_id() < kSampleGroups && best_of_group[thread_id()] != 0) {
    atomic_max(&tally.best_of_group[thread_id()], best_of_group[thread_id()]);
  }
}

// Which of the blocks that read a segment this one is.
struct Share {
  i64 block;
  i64 blocks;

  DG_DEVICE static Share of(i64 first, i64 blocks) { return {i64(block_id()) - first, blocks}; }
  DG_DEVICE bool has_block() const { return block >= 0 && block < blocks; }
};

// Calls `visit(position)` where `screen(position, element)` holds, reading 16 bytes at a time wherever `x`
// lies. Few elements pass, so they are first marked, and then visited by one copy of that longer code.
template <int Threads, class T, class Screen, class Visit>
DG_DEVICE void for_each_screened(Span<const T> x, Share share, Screen screen, Visit visit) {
  constexpr int kLanes = 16 / sizeof(T);
  constexpr int kInFlight = sizeof(T) == 1 ? 2 : 4;
  const i64 head = least<i64>(x.size, (0 - reinterpret_cast<u64>(x.data)) % 16 / sizeof(T));
  const i64 end = x.size - (x.size - head) % kLanes;
  const i64 stride = share.blocks * Threads * kLanes;
  for (i64 first = head + (share.block * Threads + thread_id()) * kLanes; first < end;
       first += kInFlight * stride) {
    Vec<T, kLanes> loaded[kInFlight] = {};
    DG_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * stride < end) loaded[i] = x.template load_once<kLanes>(first + i * stride);
    }
    u32 marks = 0;
    DG_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * stride >= end) continue;
      DG_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        marks |= u32(screen(first + i * stride + lane, loaded[i].v[lane])) << (i * kLanes + lane);
      }
    }
    for (; marks != 0; marks &= marks - 1) {
      const u32 mark = trailing_zeros(marks);
      visit(first + mark / kLanes * stride + mark % kLanes);
    }
  }
  const i64 odd = thread_id() < head ? thread_id() : end - head + thread_id();
  if (share.block == 0 && odd < x.size) visit(odd);
}

// For a mask that reads no tensor in order, `x` is only its length.
template <int Threads, class Screen, class Visit>
DG_DEVICE void for_each_screened(i64 length, Share share, Screen /*screen*/, Visit visit) {
  for (i64 at = share.block * Threads + thread_id(); at < length; at += share.blocks * Threads) visit(at);
}

// Counts the candidates that `source(position)` gives, and lists those from the floor up.
template <int Threads, class Stream, class Screen, class Source, class Rank>
DG_DEVICE void collect(Stream x, Share share, Screen screen, Source source, Tally& tally, Span<Rank> list) {
  DG_SHARED u32 passing_in_block;
  if (thread_id() == 0) passing_in_block = 0;
  u64 floor = tally.best_of_group[lane_id() % kSampleGroups];
  DG_UNROLL
  for (int bit = 1; bit < kSampleGroups; bit *= 2) floor = least(floor, shuffle_xor(floor, bit));
  u32 passing = 0;
  for_each_screened<Threads>(x, share, screen, [&](i64 position) {
    const Rank rank = source(position);
    passing += rank != 0;
    if (rank == 0 || leading_word(rank) < floor) return;
    const i64 place = atomic_add(&tally.listed, 1);
    if (place < list.size) list[place] = rank;
  });
  if (!sync_block_or(passing != 0)) return;
  if (passing != 0) atomic_add(&passing_in_block, passing);
  sync_block();
  if (thread_id() == 0) atomic_add(&tally.passing, passing_in_block);
}

}  // namespace dgk
