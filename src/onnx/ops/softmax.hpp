#pragma once

#include "onnx/node.hpp"

namespace dg::onnx {

Expr softmax(const Expr& x, const Extents& axes);
// The axes that the node's `axis` means: until opset 13 it is the first of all that follow.
Extents softmax_axes(const Node& node, int64_t rank, int64_t opset);

}  // namespace dg::onnx
