#pragma once

#include <string>
#include <vector>

#include "base/text.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/movement.hpp"
#include "ir/verifier.hpp"
#include "targets/gpu/lowering/costs.hpp"

namespace dg::test {

inline Module fused_for_gpu(Module module, const FusionOptions& options = {}) {
  fuse(module, gpu::GpuCosts({.wave_size = 32}), options);
  verify(module);
  return module;
}

// Each fusion as KIND(OPERATORS), without sources, reshapes and broadcasts. Mere copies are left out.
inline std::string kernels_of(const Module& module) {
  std::vector<std::string> kernels;
  for (const auto& instruction : module.instructions) {
    const auto* fusion = instruction->as<op::Fusion>();
    if (fusion == nullptr) continue;
    std::vector<std::string_view> names;
    for (const auto& member : instruction->modules[0].instructions) {
      if (!member->inputs.empty() && !member->as<op::Reshape>() && !member->as<op::Broadcast>())
        names.push_back(member->op.name());
    }
    if (names.empty()) continue;
    kernels.push_back(
        cat(op::Fusion::kKindNames[static_cast<size_t>(fusion->kind)], '(', join(names, " "), ')'));
  }
  return join(kernels, " ");
}

}  // namespace dg::test
