#pragma once

#include "kernels/loop_words.hpp"
#include "kernels/sizes.hpp"

// What happens between the trips of a loop. One block does each of these.
namespace dgk {

// Returns once every thread has read the trip's words. They are then cleared, unless the host is to see them.
template <int Threads>
DG_DEVICE void end_trip(Span<i64> words, bool has_failed) {
  sync_block();
  for (i64 word = thread_id(); word < words.size && !has_failed; word += Threads) words[word] = 0;
}

// Of the layers of a map that fail, the lowest is kept, as the greatest distance from the end.
DG_DEVICE void report_layer(i64* failure, i64 layer) { atomic_max(failure, (1LL << 32) - layer); }
DG_DEVICE i64 failed_layer(i64 failure) { return (1LL << 32) - failure; }

// Copies a layer's words to the table that the host reads.
template <int Threads>
DG_DEVICE void show_layer(Span<const i64> layer, i64* words) {
  for (i64 word = thread_id(); word < layer.size; word += Threads) words[word] = layer[word];
}

DG_DEVICE void wish_for_round(i64* words, i64 rounds) {
  auto* const own = reinterpret_cast<LoopWords*>(words);
  atomic_or(&own->wish, 1);
  atomic_max(&own->most_rounds, rounds);
}

}  // namespace dgk
