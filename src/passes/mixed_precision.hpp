#pragma once

#include "passes/pipeline.hpp"

namespace dg {

// Gives convolutions and matrix products operands of the type `options.half`, if that is set. A value is
// stored in that type only if it leads nowhere but to more of them; all other arithmetic stays in f32.
void use_mixed_precision(Module& module, const PassOptions& options);

// False if the largest finite f32 weight overflows, or if all are so small that they lose most of their
// digits.
bool can_hold(DType half, const Tensor& weights);

}  // namespace dg
