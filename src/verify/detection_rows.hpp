#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.hpp"

namespace dg {

using Box = std::array<double, 4>;  // two opposite corners

double intersection_over_union(const Box& a, const Box& b);

// One row of a detector's outputs.
struct Detection {
  std::optional<Box> box;
  double score = 0;
  std::vector<int64_t> labels;  // all its integers
  std::vector<Tensor> others;   // its part of the other float outputs, such as a mask
};

// The outputs must have one row for each detection, perhaps behind a batch axis of 1. The first float output
// with one column holds the scores, and the first with four the boxes. A lone output has the columns box,
// score and perhaps label. Empty if the outputs are not like that.
std::optional<std::vector<Detection>> detection_rows(std::span<const Tensor> outputs);

std::string to_string(const Detection& detection);

}  // namespace dg
