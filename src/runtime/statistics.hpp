#pragma once

#include <cstdint>
#include <limits>

#include "base/tensor.hpp"

namespace dg {

struct Statistics {
  // Of the finite elements. The first two are NaN if there is none.
  double min = std::numeric_limits<double>::quiet_NaN();
  double max = min;
  double rms = 0;

  int64_t nans = 0;
  int64_t infinities = 0;
};

Statistics statistics_of(const Tensor& tensor);

}  // namespace dg
