#pragma once

#include "kernels/platform.hpp"

namespace dgk {

// Ends a stage: moves the table's sizes and faults to where the host reads them, which leaves them 0 for the
// next run. Words that are 0 are not written, so a fault survives later runs until the host has seen it.
template <int Threads>
DG_DEVICE void publish(Span<i64> table, Span<i64> on_host) {
  for (i64 word = thread_id(); word < table.size; word += Threads) {
    const i64 value = table[word];
    if (value == 0) continue;
    on_host[word] = value;
    table[word] = 0;
  }
}

}  // namespace dgk
