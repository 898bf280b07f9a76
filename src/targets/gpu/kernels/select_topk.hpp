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
  const Tally* tally;
  Span<const Rank> list;
};

// Calls `emit(place, position)` for the best candidates. The grid's first dimension shares out the chunks.
template <int Threads, int Capacity, class Rank, bool ManyChunks, class Source, class Emit>
DG_DEVICE void rank_segment(Segment<Rank> segment, Source source, Emit emit) {
  const bool uses_list =
      segment.tally != nullptr && holds_best(*segment.tally, segment.wanted, segment.list.size);
  const Span<const Rank> list = segment.list;
  const i64 length = uses_list ? segment.tally->listed : segment.length;
  const auto scan = [=](auto visit) {
    if (uses_list) return for_each_rank<Threads, 8>(length, [=](i64 i) { return list[i]; }, visit);
    for_each_rank<Threads, 2>(length, source, visit);
  };
  for (i64 chunk = block_id(); chunk == 0 || chunk * Capacity < least(segment.wanted, length);
       chunk += block_count()) {
    const i64 seen =
        emit_chunk<Threads, Capacity, Rank, ManyChunks>(length, scan, chunk, segment.wanted, emit);
    if (chunk == 0 && segment.count != nullptr && thread_id() == 0)
      *segment.count = uses_list ? segment.tally->passing : seen;
  }
}

}  // namespace dgk
