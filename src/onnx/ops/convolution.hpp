#pragma once

#include "onnx/node.hpp"

namespace dg::onnx {

// The convolution that the node's attributes describe. `x` and the result are channels-last, the weights are
// as ONNX has them, and `bias` may be null. If `unrounded`, half operands give their f32 sums.
Expr convolve(const Node& node, Value x, Value weights, Value bias, bool unrounded = false);

}  // namespace dg::onnx
