#pragma once

#include "onnx/node.hpp"

namespace dg::onnx {

// Each uses the node's attribute `epsilon`, whose default is given.
Expr standardized(const Node& node, const Expr& x, const Extents& axes, double epsilon = 1e-5F);
Expr root_mean_square(const Node& node, const Expr& x, const Extents& axes, double epsilon = 1e-5F);

}  // namespace dg::onnx
