#pragma once

#include <span>
#include <string>
#include <vector>

#include "verify/detections.hpp"

// How far the reference differs from itself. In a quantised model one
// rounding that tips moves a value by a whole step, so two right results may lie far outside any tolerance.
namespace dg {

struct NoiseFloor {
  std::vector<Tensor> plain;
  std::vector<Tensor> again;
  std::string how;  // as in a Rerun
  // Whether an error near the floor passes. Otherwise the floor is only shown.
  bool excuses = true;
  std::string who = "onnxruntime";
};

// As `compare_outputs` and `compare_detections`, and the verdict shows the floor. What they would fail passes
// if the reference fails against itself too, and our error is at most twice its own.
Verdict compare_outputs(std::span<const std::string> names, std::span<const Tensor> actual,
                        std::span<const Tensor> expected, const Tolerance& tolerance,
                        const NoiseFloor& floor);
Verdict compare_detections(std::span<const Tensor> actual, std::span<const Tensor> expected,
                           const DetectionRule& rule, const NoiseFloor& floor);

}  // namespace dg
