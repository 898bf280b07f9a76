#pragma once

#include "ir/module.hpp"

namespace dg::cpu {

// Parts a loop whose recurrences do not meet, as the two directions of a recurrent layer do not. Each then
// has the cache to itself for its weights.
void split_loops(Module& module);

}  // namespace dg::cpu
