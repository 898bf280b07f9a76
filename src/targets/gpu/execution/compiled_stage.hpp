#pragma once

#include <memory>
#include <vector>

#include "runtime/memory_plan.hpp"
#include "targets/gpu/plan/stage_plan.hpp"

namespace dg::gpu {

// What all contexts share of a stage.
struct CompiledStage {
  StagePlan plan;
  std::vector<Dim> host_sizes;
  std::vector<BufferId> arena_buffers;  // in the order of `memory`
  MemoryPlan memory;
  std::vector<std::shared_ptr<const Kernel>> kernels;  // by step; null for a library's
  std::vector<Allocation> weights;                     // by buffer
};

}  // namespace dg::gpu
