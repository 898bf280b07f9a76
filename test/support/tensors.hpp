#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

#include "base/tensor.hpp"
#include "ir/module.hpp"

namespace dg {

void PrintTo(const Tensor& tensor, std::ostream* out);  // NOLINT(readability-identifier-naming)

}  // namespace dg

namespace dg::test {

using Tensors = std::vector<Tensor>;

// Vectors, or tensors of the given extents.
Tensor f32(const std::vector<double>& values);
Tensor f32(const Extents& extents, const std::vector<double>& values);
Tensor i64(const std::vector<int64_t>& values);
Tensor i64(const Extents& extents, const std::vector<int64_t>& values);
Tensor bools(const std::vector<int64_t>& values);

// Uniform in [low, high), and the same for the same seed. A bool is true where that number is positive.
Tensor seeded(DType dtype, const Extents& extents, uint64_t seed, double low = -1, double high = 1);

// Types, extents and integers are equal; floats are within tolerance * (1 + |expected|), and NaN equals NaN.
testing::AssertionResult same_tensors(const Tensors& actual, const Tensors& expected, double tolerance = 0);

// The reference evaluation of a module, or of its text.
Tensors run(const Module& module, const Tensors& inputs);
Tensors run(const std::string& text, const Tensors& inputs);

// The message of the dg::Error that `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);

}  // namespace dg::test
