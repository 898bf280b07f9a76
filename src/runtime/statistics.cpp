#include "runtime/statistics.hpp"

#include <cmath>

namespace dg {

Statistics statistics_of(const Tensor& tensor) {
  Statistics found;
  double squares = 0;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const double value = tensor.float_at(i);
    if (!std::isfinite(value)) {
      ++(std::isnan(value) ? found.nans : found.infinities);
      continue;
    }
    found.min = std::fmin(found.min, value);
    found.max = std::fmax(found.max, value);
    squares += value * value;
  }
  if (squares > 0)
    found.rms = std::sqrt(squares / static_cast<double>(tensor.count() - found.nans - found.infinities));
  return found;
}

}  // namespace dg
