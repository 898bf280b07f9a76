#pragma once

#include <string>
#include <string_view>

#include "base/tensor.hpp"

namespace dg::onnx {

bool is_npy(std::string_view bytes);
// Versions 1 to 3, in either byte order, with the axes in C's or Fortran's order.
Tensor parse_npy(std::string_view bytes);
std::string to_npy(const Tensor& tensor);

}  // namespace dg::onnx
