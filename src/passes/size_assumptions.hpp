#pragma once

#include <optional>

#include "ir/module.hpp"
#include "passes/pipeline.hpp"

namespace dg {

// A module that computes what another does, at the input sizes for which `condition` holds.
struct NarrowedModule {
  Module module;
  Dim condition;  // over the other's input sizes
};

// Exact sizes must provide for empty inputs and for broadcasts of a length of 1, and those cases can hide
// that two sizes are equal. This assumes them away and optimises `imported` again. There is a result only if
// it has more fused attention than `optimized`, which is what `options` made of `imported`.
std::optional<NarrowedModule> optimize_for_usual_sizes(const Module& imported, const Module& optimized,
                                                       const PassOptions& options);

}  // namespace dg
