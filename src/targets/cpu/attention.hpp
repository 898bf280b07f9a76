#pragma once

#include "ir/module.hpp"

namespace dg::cpu {

// Writes each `attention` out as two products and a softmax, which oneDNN and the readers then compute.
void dissolve_attentions(Module& module);

}  // namespace dg::cpu
