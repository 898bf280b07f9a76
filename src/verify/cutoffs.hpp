#pragma once

#include <cstdint>
#include <vector>

#include "ir/module.hpp"

namespace dg {

// The places where a detector decides whether to keep a row, and where rounding can therefore tip it.
struct Cutoffs {
  std::vector<double> scores;           // constants that floats are compared with
  std::vector<double> overlaps;         // the thresholds of NMS
  int64_t rows = kUnbounded;            // the most that it can give
  int64_t rows_per_image = kUnbounded;  // the same, if the outputs have a batch axis
};

// Takes a module that no pass has changed.
Cutoffs find_cutoffs(const Module& module);

}  // namespace dg
