#pragma once

#include "ir/module.hpp"

namespace dg::cpu {

// Writes out as two products and a softmax each `attention` that has no operation here, as in half types.
void dissolve_attentions(Module& module);

}  // namespace dg::cpu
