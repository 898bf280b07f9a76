#pragma once

#include <string_view>
#include <vector>

#include "onnx/expr.hpp"

namespace dg::onnx {

// ONNX's activation `name`, such as "LeakyRelu", with its attributes in ONNX's order (alpha, beta or gamma).
// Those left off have their defaults. "Gelu" is the exact form and "FastGelu" the one with tanh.
Expr activation(std::string_view name, const Expr& x, const std::vector<double>& parameters = {});

}  // namespace dg::onnx
