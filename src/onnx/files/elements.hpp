#pragma once

#include <string_view>

#include "base/tensor.hpp"

// Tensors from the bytes of a file. Nothing is allocated for a shape that the bytes do not bear out.
namespace dg::onnx {

// Throws ModelError if the shape is invalid or its size overflows.
size_t byte_count(DType dtype, const Extents& extents);
// Throws ModelError unless `bytes` is the size of such a tensor.
void expect_bytes(DType dtype, const Extents& extents, size_t bytes);

Tensor copy_elements(DType dtype, const Extents& extents, std::string_view bytes);
// Sets bools that are neither 0 nor 1 to 1, in place.
Tensor with_valid_bools(Tensor tensor);

inline std::string_view bytes_of(const Tensor& tensor) { return {tensor.data<char>(), tensor.bytes()}; }

}  // namespace dg::onnx
