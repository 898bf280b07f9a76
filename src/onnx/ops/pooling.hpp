#pragma once

#include "onnx/node.hpp"

namespace dg::onnx {

// The pool that the node's attributes describe. `x` and the result are channels-last.
Expr average_pool(const Node& node, const Expr& x);

}  // namespace dg::onnx
