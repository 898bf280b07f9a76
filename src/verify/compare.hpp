#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.hpp"

namespace dg {

struct Tolerance {
  double atol = 1e-3;
  double rtol = 1e-3;
  std::optional<double> rms;  // a further limit, on Difference::rms

  // For results that have passed through fp16 or bf16.
  static Tolerance half() { return {.atol = 4e-2, .rtol = 4e-2}; }
  // NaN equals NaN, and an infinity only itself.
  bool accepts(double actual, double expected) const;
};

// How one tensor departs from another. Types, shapes and integers have to be equal.
struct Difference {
  bool comparable = true;  // the types and the shapes are equal; otherwise nothing below is set
  bool passed = true;
  int64_t off = 0;         // elements outside the tolerance
  int64_t stray = 0;       // those among them where a side is not finite
  int64_t first_off = -1;  // offsets of elements
  int64_t largest_at = -1;
  double largest = 0;   // among finite elements
  double rms = 0;       // divided by the largest magnitude in either tensor
  double relative = 0;  // the norm of the errors, divided by that of the expected values
};

Difference compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);

// One line: the type and shape, the largest error and where it is, and how many values are off.
std::string describe(const Difference& difference, const Tensor& actual, const Tensor& expected);

// The outcome for all the outputs of one run.
struct Verdict {
  bool passed = true;
  std::vector<std::string> lines;
  std::optional<double> matched_share;  // of detections
  std::optional<double> largest_error;
  // The same two, of the reference against itself.
  std::optional<double> floor_matched_share;
  std::optional<double> floor;
};

// Its first lines are one for each output.
Verdict compare_outputs(std::span<const std::string> names, std::span<const Tensor> actual,
                        std::span<const Tensor> expected, const Tolerance& tolerance);

}  // namespace dg
