#pragma once

#include <unordered_set>

#include "runtime/backend.hpp"

namespace dg::gpu {

// What could make a stage reserve far more memory than it needs, and so gets a capacity.
struct Waste {
  bool any() const { return !sizes.empty() || !branches.empty(); }

  DimSet sizes;
  std::unordered_set<const Module*> branches;
};

Waste find_waste(const Stage& stage);

}  // namespace dg::gpu
