#pragma once

#include "onnx/node.hpp"

namespace dg::onnx {

// SwiGLU by the node's `activation_alpha` and `activation_beta`. Both operands are clamped at `limit`, if
// there is one.
Expr swish_gated(const Node& node, const Expr& gate, const Expr& linear, std::optional<double> limit);

}  // namespace dg::onnx
