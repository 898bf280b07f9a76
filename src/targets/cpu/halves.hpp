#pragma once

#include "ir/module.hpp"

namespace dg::cpu {

// Has arithmetic on f16 and bf16 done in f32, between conversions. Each result is still rounded to its type.
void widen_halves(Module& module);

}  // namespace dg::cpu
