#pragma once

#include <map>

#include "targets/gpu/execution/compiled_stage.hpp"

namespace dg::gpu {

// The values that one context has learnt for a stage's capacities.
class Capacities {
 public:
  explicit Capacities(const CompiledStage& stage);

  // Adds them to the host's sizes, and returns whether a run may outgrow one. Where the bounds waste little,
  // they are the bounds.
  bool bind(SizeValues& sizes);
  // Makes room for the sizes that a run has found, which stopped at that order.
  void grow(const SizeValues& sizes, size_t stopped_at = SIZE_MAX);
  // Starts anew. If `tightly`, it leaves no room to spare until it is next called.
  void forget(bool tightly);
  bool is_tight() const { return is_tight_; }

 private:
  bool bounds_waste_little(SizeValues sizes) const;

  const CompiledStage& stage_;
  Extents values_;
  bool is_tight_ = false;
  std::map<Extents, bool> uses_bounds_;  // by the host's sizes
};

}  // namespace dg::gpu
