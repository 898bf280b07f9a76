#pragma once

#include "onnx/node.hpp"

namespace dg::onnx {

struct ProductOptions {
  bool transposed_b = false;  // the last two axes of `b` are the other way round
  bool unrounded = false;     // half operands give their f32 sums
  bool exact = false;         // it is no layer of a network, so mixed precision leaves it alone
  Value bias;                 // one value for each column, added before the sums are rounded
};

// NumPy's matmul: the batch axes broadcast, and a vector is a row on the left and a column on the right.
Expr matrix_product(const Expr& a, Value b, const ProductOptions& options = {});
// The product of two matrices, each transposed if the node's transA or transB says so.
Expr gemm_product(const Node& node, Value a, Value b, ProductOptions options = {});

}  // namespace dg::onnx
