#pragma once

#include <unordered_set>

#include "ir/module.hpp"

namespace dg {

// Whether any one element of the result can be computed alone, in a bounded number of steps.
bool is_fusible(const Instruction& instruction);

// The fusible instructions of a module, not of its sub-modules, that are best computed inside the loops
// of their users. All others store their results.
std::unordered_set<const Instruction*> find_fused(const Module& module);

}  // namespace dg
