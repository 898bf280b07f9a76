#pragma once

#include "engine/recipe.hpp"

namespace dg {

// Gives the layers of a module, as imported with these keys, the 8-bit operands of the recipe's quantisation.
// Other instructions read a rounded value only if they lead nowhere but to such layers.
void quantize_layers(Module& module, const onnx::NodeKeys& keys, const Recipe& recipe);

}  // namespace dg
