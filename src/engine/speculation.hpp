#pragma once

#include <memory>

#include "engine/targets.hpp"
#include "passes/pipeline.hpp"

namespace dg {

// Where assuming usual input sizes simplifies the module, only those are compiled for now. The first run with
// other sizes then compiles a variant for all of them.
std::shared_ptr<const Executable> optimize_and_compile(Module module, const PassOptions& passes,
                                                       const CompileOptions& options,
                                                       const ChosenTarget& target);

}  // namespace dg
