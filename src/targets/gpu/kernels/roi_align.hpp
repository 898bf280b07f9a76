#pragma once

#include "kernels/pointwise.hpp"

namespace dgk {

// The two pixels around a sample on one axis, and their weights.
template <class Real>
struct RoiSample {
  bool inside;
  i64 pixels[2];
  Real weights[2];
};

// How one axis of a box is sampled.
template <class Real>
struct RoiAxis {
  DG_DEVICE RoiAxis(Real from, Real to, Real scale, bool half_pixel, i64 bins, i32 given_samples,
                    i32 most_samples) {
    const Real shift = half_pixel ? 0.5F : 0;
    start = from * scale - shift;
    const Real length = to * scale - shift - start;
    bin = (half_pixel ? length : greatest<Real>(length, 1)) / Real(bins);
    const Real wanted = least<Real>(math::ceil(bin), most_samples);
    samples = given_samples > 0 ? given_samples : wanted > 0 ? i32(wanted) : 0;
  }

  DG_DEVICE RoiSample<Real> sample(i64 bin_number, i32 number, i64 pixels) const {
    const Real at = start + Real(bin_number) * bin + (Real(number) + 0.5F) * bin / Real(samples);
    if (!(at >= -1 && at <= Real(pixels)) || pixels == 0) return {false, {0, 0}, {0, 0}};
    const Real clamped = greatest<Real>(at, 0);
    const i64 low = i64(clamped);
    if (low >= pixels - 1) return {true, {pixels - 1, pixels - 1}, {1, 0}};
    const Real weight = clamped - Real(low);
    return {true, {low, low + 1}, {1 - weight, weight}};
  }

  Real start;
  Real bin;
  i32 samples;
};

// One channel of one bin.
template <class T, bool TakesMaximum>
struct RoiBin {
  DG_DEVICE void add(Wide<T> weight, Wide<T> pixel) {
    total = TakesMaximum ? greatest(total, weight * pixel) : math::fma(weight, pixel, total);
  }

  DG_DEVICE T result(i32 samples) const {
    if (samples == 0) return convert<T>(0);
    return convert<T>(TakesMaximum ? total : total / Wide<T>(samples));
  }

  Wide<T> total = TakesMaximum ? lowest<Wide<T>>() : 0;
};

}  // namespace dgk
