#pragma once

#include <functional>
#include <optional>

#include "onnx/node.hpp"

namespace dg::onnx {

// The parts are f64.
struct Complex {
  Expr real;
  std::optional<Expr> imaginary;  // empty stands for 0

  Complex map(const std::function<Value(const Expr&)>& step) const;
};

// The first `bins` values of the transform along the last axis, which counts as cut or padded to `length`.
// `sign` is that of the exponent, and nothing is divided by the length. It takes O(n log n) time and O(n)
// memory for any length.
Complex fourier_transform(const Complex& x, const Dim& length, const Dim& bins, int sign);

}  // namespace dg::onnx
