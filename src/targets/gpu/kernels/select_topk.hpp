#pragma once

#include "kernels/ranking.hpp"
#include "kernels/shortlist.hpp"

namespace dgk {

template <class Rank>
struct Segment {
  i64 length;
  i64 wanted;
  i64* count;  // where the number of candidates goes, if anywhere
  // Null and empty if it has no short list.
  Tally* tally;
  Span<Rank> list;
};

// Calls `emit(place, position)` for the best candidates. The grid's first dimension shares out the chunks.
// Its third has spare blocks for a short list that has failed: each then lists the best of a share of the
// segment, and the last to end ranks those.
template <int Threads, int Capacity, class Rank, bool ManyChunks, bool HasSpares, class Source, class Emit>
DG_DEVICE void rank_segment(Segment<Rank> segment, Source source, Emit emit) {
  mark_global(segment.count);
  mark_global(segment.tally);
  mark_global(segment.list.data);
  const Span<Rank> list = segment.list;
  const i64 wanted = least(segment.wanted, segment.length);
  const bool has_list = segment.tally != nullptr;
  bool lists_share = has_list && wanted > 0 && !holds_best(*segment.tally, wanted, list.size);
  i64 first = 0, length = !has_list ? segment.length : least(segment.tally->listed, list.size);
  u32 first_chunk = block_id(), chunk_step = block_count(), shares = 1;
  const u32 spare = HasSpares ? block_id(2) : 0, share = spare * block_count() + block_id();
  if (lists_share) {
    shares = least<i64>((HasSpares ? block_count(2) : 1) * block_count(), list.size / wanted);
    if (share >= shares) return;
    first = segment.length * share / shares;
    length = segment.length * (share + 1) / shares - first;
    first_chunk = 0;
    chunk_step = 1;
    for (i64 place = thread_id(); place < wanted; place += Threads) list[share * wanted + place] = 0;
  } else if (spare != 0) {
    return;
  }
  // A loop, so that the code of a ranking exists once.
  for (;;) {
    const auto scan = [=](auto visit) {
      if (has_list && !lists_share)
        return for_each_rank<Threads, 8>(length, [=](i64 i) { return list[i]; }, visit);
      for_each_rank<Threads, 2>(length, [=](i64 i) { return source(first + i); }, visit);
    };
    const auto hand_on = [=](i64 place, Rank rank) {
      lists_share ? void(list[share * wanted + place] = rank) : emit(place, position_of(rank));
    };
    for (i64 chunk = first_chunk; chunk == 0 || chunk * Capacity < least(wanted, length);
         chunk += chunk_step) {
      const i64 seen = emit_chunk<Threads, Capacity, Rank, ManyChunks>(length, scan, chunk, wanted, hand_on);
      if (chunk == 0 && !lists_share && segment.count != nullptr && thread_id() == 0)
        *segment.count = has_list ? segment.tally->passing : seen;
    }
    if (!lists_share || !arrives_last(&segment.tally->arrived, shares)) return;
    lists_share = false;
    length = shares * wanted;
  }
}

}  // namespace dgk
