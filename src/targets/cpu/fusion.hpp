#pragma once

#include <functional>
#include <unordered_set>

#include "ir/module.hpp"

namespace dg::cpu {

// The number of elements, with a guess for each size that is not yet known.
double likely_count(Value value);

// The instructions whose results are never stored, but computed by readers where they are needed. `streams`
// tells which of the instructions that are not fusable take their inputs through readers.
std::unordered_set<const Instruction*> choose_fused(const Module& module,
                                                    const std::function<bool(const Instruction&)>& streams);

}  // namespace dg::cpu
