#pragma once

#include <functional>
#include <vector>

#include "targets/gpu/codegen/element_writer.hpp"

namespace dg::gpu {

// Gets the buffers of a body's last parameters and outputs.
using LowerBody =
    std::function<void(const std::vector<BufferId>& inputs, const std::vector<BufferId>& outputs)>;

// Lowers a `loop`, and binds its results. See docs/loops.md.
void lower_repetition(PlanBuilder& plan, Bindings& bindings, const Instruction& loop,
                      const LowerBody& lower_body);

}  // namespace dg::gpu
