#pragma once

#include <unordered_set>
#include <vector>

#include "runtime/backend.hpp"

namespace dg::gpu {

// What could make a stage reserve far more memory than it needs, and so gets a capacity.
struct Waste {
  std::vector<Dim> sizes;  // symbols, and the parts of sizes that have no useful bound
  std::unordered_set<const Module*> branches;
};

Waste find_waste(const Stage& stage);

}  // namespace dg::gpu
