#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.hpp"

namespace dg {

using Box = std::array<double, 4>;  // two opposite corners

// One row of a detector's outputs.
struct Detection {
  std::optional<Box> box;
  std::optional<double> angle;  // in radians, by which the box is turned about its centre
  double score = 0;
  std::vector<int64_t> labels;      // all its integers
  std::vector<double> keypoints;    // their coordinates
  std::vector<double> confidences;  // of the keypoints
  std::vector<Tensor> others;       // its part of the other float outputs, such as a mask
};

// The IoU of their boxes, or 0 without boxes. For rotated ones it is the ProbIoU, as in YOLO's NMS.
double overlap(const Detection& a, const Detection& b);

std::string to_string(const Detection& detection);

// Where a detector's outputs hold what. docs/driver.md lists the layouts.
class DetectionLayout {
 public:
  // Empty if the outputs are not detections.
  static std::optional<DetectionLayout> of(std::span<const Tensor> outputs);

  bool is_batched() const { return rows_axis_ == 1; }
  // The position of the output that holds the masks' prototypes, which belong to no row.
  std::optional<size_t> prototypes() const;
  // Whether they differ only in their number of rows from the outputs that this layout was found in.
  bool fits(std::span<const Tensor> outputs) const;
  // The rows of each image, without padding. The outputs must fit.
  std::vector<std::vector<Detection>> read(std::span<const Tensor> outputs) const;

 private:
  enum class Role : uint8_t { kScores, kBoxes, kPacked, kLabels, kOther, kCount, kPrototypes };

  static bool has_rows(Role role) { return role != Role::kCount && role != Role::kPrototypes; }
  static std::optional<DetectionLayout> with_rows_axis(std::span<const Tensor> outputs, int64_t axis);
  bool assign(Role role, int64_t least_columns, int64_t most_columns);
  bool check_packed_columns();
  void read_packed(const Tensor& row, Detection& detection) const;
  Detection read_row(std::span<const Tensor> outputs, int64_t row) const;

  std::vector<Tensor> outputs_;
  std::vector<Role> roles_;
  int64_t rows_axis_ = 0;
  size_t scored_ = 0;  // the output that holds the scores
  bool keypoints_have_confidences_ = false;
};

}  // namespace dg
