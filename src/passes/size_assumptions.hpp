#pragma once

#include <optional>

#include "ir/module.hpp"
#include "passes/pipeline.hpp"

// Exact sizes must provide for empty inputs and for broadcasts of a length of 1, and those cases can hide
// that two sizes are equal. These functions assume them away.
namespace dg {

// A module that computes what another does, at the input sizes for which `condition` holds.
struct NarrowedModule {
  Module module;
  Dim condition;  // over the other's input sizes
};

// Assumes that inputs are large enough for the windows that shrink them, if that can settle a select.
std::optional<NarrowedModule> narrow_to_windows(const Module& module);

// Assumes what it takes to fuse more attention than `optimized` has, which is what `options` made of
// `imported`. The result is optimised.
std::optional<NarrowedModule> optimize_for_attention(const Module& imported, const Module& optimized,
                                                     const PassOptions& options);

}  // namespace dg
