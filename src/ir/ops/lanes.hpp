#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/tensor.hpp"

// What the reference evaluations share.
namespace dg {

// A tensor seen as [outer, length, inner] around one axis.
struct Lanes {
  Lanes(const Extents& extents, int64_t axis) : length(extents[axis]) {
    for (int64_t i = 0; i < axis; ++i) outer *= extents[i];
    for (int64_t i = axis + 1; i < std::ssize(extents); ++i) inner *= extents[i];
  }

  int64_t count() const { return outer * inner; }
  // The offset of element `position` of a lane.
  int64_t offset(int64_t lane, int64_t position) const {
    return ((((lane / inner) * length) + position) * inner) + (lane % inner);
  }

  int64_t outer = 1;
  int64_t length;
  int64_t inner = 1;
};

// Whether element a of the tensor is less than element b, where NaN is the largest.
inline bool key_less(const Tensor& keys, int64_t a, int64_t b) {
  if (keys.dtype() == DType::kU64) return keys.data<uint64_t>()[a] < keys.data<uint64_t>()[b];
  if (!is_float(keys.dtype())) return keys.int_at(a) < keys.int_at(b);
  const double x = keys.float_at(a);
  const double y = keys.float_at(b);
  return x < y || (std::isnan(y) && !std::isnan(x));
}

inline void copy_elements(const Tensor& to, int64_t to_offset, const Tensor& from, int64_t from_offset,
                          int64_t count = 1) {
  const size_t width = size_of(to.dtype());
  std::copy_n(from.data() + (from_offset * width), count * width, to.data() + (to_offset * width));
}

}  // namespace dg
