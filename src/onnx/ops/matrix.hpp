#pragma once

#include "onnx/node.hpp"

namespace dg::onnx {

// NumPy's matmul: the batch axes broadcast, and a vector is a row on the left and a column on the right.
// With `transposed_b`, the last two axes of `b` are the other way round.
Expr matrix_product(const Expr& a, Value b, bool transposed_b = false);
// The product of two matrices, each transposed if the node's transA or transB says so.
Expr gemm_product(const Node& node, Value a, Value b);

}  // namespace dg::onnx
