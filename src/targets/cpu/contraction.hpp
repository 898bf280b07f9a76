#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "ir/ops/contraction.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/product_kernels.hpp"

// What the ways to compute a convolution or a product share.
namespace dg::cpu {

// Takes the first of some rows of sums that are complete, and their number.
using Finish = std::function<void(int64_t, int64_t)>;

// The tensors of one run, none of them empty.
struct Operands {
  // Adds the bias to rows of sums, and applies the epilogue while they are in the cache. It serves one
  // thread. The epilogue is ours and not oneDNN's, whose relu and clip turn NaN into a number.
  Finish finisher() const;
  // The same for all rows, on all threads.
  void finish() const;

  std::vector<Tensor> inputs;
  Tensor sums;
  Value epilogue;  // null if the sums are the result
  Tensor result;
  const Frame& frame;
};

// Computes the sums and finishes them, or declines.
struct Method {
  std::string solver;
  std::function<bool(const Operands&)> compute;
};

// For f32 or i32 operands, and no transposed convolution. It declines integers that do not fit 16 bits;
// quantised ones, less their zero points, do.
Method panel_method(const Instruction& instruction, PreparedWeights& prepared);

// Null unless they are a constant that is not empty.
const Tensor* constant_weights(const Instruction& instruction);

template <class Make, class Prepared = std::invoke_result_t<Make>>
Prepared shared(PreparedWeights& prepared, const Tensor& weights, const std::string& form, const Make& make) {
  std::any& entry = prepared[{weights.data(), cat(form, weights.extents())}];
  if (!entry.has_value()) entry = make();
  return std::any_cast<Prepared>(entry);
}

// By oneDNN, or by our own loop where that is faster.
void multiply(const Product& product);

}  // namespace dg::cpu
