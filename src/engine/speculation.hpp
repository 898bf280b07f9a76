#pragma once

#include <memory>

#include "engine/recipe.hpp"
#include "passes/size_assumptions.hpp"

namespace dg {

// Compiles `usual` now. The first run whose sizes it does not take has `general` optimised and compiled.
std::shared_ptr<const Executable> speculate(NarrowedModule usual, Module general, const PassOptions& passes,
                                            const CompileOptions& options, const ChosenTarget& target);

}  // namespace dg
