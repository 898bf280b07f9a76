#pragma once

#include "kernels/platform.hpp"

namespace dgk {

// Ends a stage: moves the table's sizes and faults to where the host reads them, which leaves them 0 for the
// next run. A stage that the host does not wait for may run again first, and then its first fault must stay.
template <int Threads, bool KeepsFirst>
DG_DEVICE void publish(Span<i64> table, Span<i64> on_host) {
  for (i64 word = thread_id(); word < table.size; word += Threads) {
    const i64 value = table[word];
    if (value == 0) continue;
    if (!KeepsFirst || on_host[word] == 0) on_host[word] = value;
    table[word] = 0;
  }
}

}  // namespace dgk
