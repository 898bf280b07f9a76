#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "ir/ops/pooling.hpp"

namespace dg::op {

// The two pixels around a sample, on one axis, and the weight of the second.
struct Neighbours {
  int64_t low;
  int64_t high;
  double weight;
};

// How one axis of a box is sampled. Positions are worked out in the boxes' own precision, as onnxruntime
// does.
template <class Real>
class RoiAxis {
 public:
  RoiAxis(const RoiAlign& align, Real from, Real to, int64_t bins, int64_t pixels) : pixels_(pixels) {
    const Real shift = align.half_pixel ? 0.5 : 0;
    start_ = (from * static_cast<Real>(align.scale)) - shift;
    const Real length = (to * static_cast<Real>(align.scale)) - shift - start_;
    bin_ = (align.half_pixel ? length : std::max<Real>(length, 1)) / static_cast<Real>(bins);
    const Real wanted = std::min<Real>(std::ceil(bin_), RoiAlign::kMostSamples);
    samples = align.samples > 0 ? align.samples : (wanted > 0 ? static_cast<int64_t>(wanted) : 0);
  }

  std::optional<Neighbours> sample(int64_t bin, int64_t number) const {
    const Real at = start_ + (static_cast<Real>(bin) * bin_) +
                    ((static_cast<Real>(number) + Real{0.5}) * bin_ / static_cast<Real>(samples));
    if (!(at >= -1 && at <= static_cast<Real>(pixels_)) || pixels_ == 0) return std::nullopt;
    const auto low = static_cast<int64_t>(std::max<Real>(at, 0));
    if (low >= pixels_ - 1) return Neighbours{pixels_ - 1, pixels_ - 1, 0};
    return Neighbours{low, low + 1, std::max<Real>(at, 0) - static_cast<Real>(low)};
  }

  int64_t samples;

 private:
  int64_t pixels_;
  Real start_;
  Real bin_;
};

}  // namespace dg::op
