#pragma once

#include "targets/cpu/frame.hpp"

namespace dg::cpu {

// Computes the whole of a fusable value, on all threads, unless it is stored already.
void store(Value value, Frame& frame);

}  // namespace dg::cpu
