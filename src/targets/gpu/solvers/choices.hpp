#pragma once

#include <memory>
#include <span>

#include "targets/gpu/solvers/registry.hpp"

namespace dg::gpu {

// Chooses how each contraction fusion of a program is computed.
class SolverChoices {
 public:
  virtual ~SolverChoices() = default;

  // Adds the steps that compute it.
  virtual void lower(PlanBuilder& plan, const Contraction& contraction) const = 0;
  virtual Artifacts artifacts() const = 0;
};

// Tunes on `device` what neither the options nor the cache have a choice for. It is null for an absent GPU.
std::unique_ptr<SolverChoices> choose_solvers(std::span<const Stage> stages, const Compiler& compiler,
                                              const std::shared_ptr<Device>& device,
                                              const CompileOptions& options);

}  // namespace dg::gpu
