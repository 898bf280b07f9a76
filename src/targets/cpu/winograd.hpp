#pragma once

#include <functional>
#include <vector>

#include "targets/cpu/contraction.hpp"
#include "targets/cpu/panels.hpp"

namespace dg::cpu {

// A 3x3 convolution by Winograd's F(2x2, 3x3), which takes 16 products for four pixels in place of 36. Larger
// tiles would save more, but are less accurate and let a NaN reach outputs that do not depend on it.
class Winograd {
 public:
  // Whether it computes this convolution, and the products are large enough to outweigh the transforms and
  // the larger weights.
  static bool suits(const op::Conv& conv, const Extents& weights, double result_count);

  explicit Winograd(const Tensor& weights);

  // Each thread makes a Finish, and calls it for each piece of `y` that holds its sums, while they are in the
  // cache.
  void run(const Tensor& x, const Extents& pads, const Tensor& y,
           const std::function<Finish()>& make_finish) const;

 private:
  std::vector<Panels> planes_;
};

}  // namespace dg::cpu
