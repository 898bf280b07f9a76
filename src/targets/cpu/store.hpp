#pragma once

#include "targets/cpu/operations.hpp"

namespace dg::cpu {

// Computes the whole of a fusable value, on all threads, unless it is stored already.
void store(Value value, Frame& frame);

// Counts the value as stored in `memory`, which the Replay fills.
Replay bind_reader(Value value, const Tensor& memory, Frame& frame);

}  // namespace dg::cpu
