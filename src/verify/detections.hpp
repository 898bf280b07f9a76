#pragma once

#include <span>

#include "verify/compare.hpp"
#include "verify/cutoffs.hpp"

namespace dg {

struct DetectionRule {
  static constexpr double kUsualHalfShare = 0.9;

  Tolerance tolerance;
  Cutoffs cutoffs;
  // For fp16 and bf16: rows match by label, an IoU of 0.9, a score within `tolerance.atol` and masks
  // with an IoU of 0.8, and only this share of them has to match or be explained.
  std::optional<double> half_share;
};

bool are_detections(std::span<const Tensor> outputs);

// Compares each image's rows as a set. A row that only one side has, or a change of order, is accepted only
// where a near tie in score or overlap explains it; the verdict shows each such tie. Throws InputError if the
// expected outputs are not rows of detections.
Verdict compare_detections(std::span<const Tensor> actual, std::span<const Tensor> expected,
                           const DetectionRule& rule);

}  // namespace dg
