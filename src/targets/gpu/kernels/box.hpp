#pragma once

#include "kernels/sizes.hpp"

namespace dgk {

struct alignas(16) Box {
  f32 low_y;
  f32 low_x;
  f32 high_y;
  f32 high_x;

  DG_DEVICE static Box of_corners(f32 y1, f32 x1, f32 y2, f32 x2) {
    return {least(y1, y2), least(x1, x2), greatest(y1, y2), greatest(x1, x2)};
  }
  DG_DEVICE static Box of_center(f32 x, f32 y, f32 width, f32 height) {
    return {y - height / 2, x - width / 2, y + height / 2, x + width / 2};
  }

  DG_DEVICE f32 area() const { return (high_y - low_y) * (high_x - low_x); }

  DG_DEVICE f32 longer_side() const { return greatest(high_y - low_y, high_x - low_x); }
  DG_DEVICE bool is_apart_from(const Box& other) const {
    return (high_y <= other.low_y) | (other.high_y <= low_y) | (high_x <= other.low_x) |
           (other.high_x <= low_x);
  }

  DG_DEVICE bool suppresses(const Box& later, f32 threshold) const {
    const f32 height = least(high_y, later.high_y) - greatest(low_y, later.low_y);
    const f32 width = least(high_x, later.high_x) - greatest(low_x, later.low_x);
    const f32 intersection = height * width;
    const f32 either = area() + later.area() - intersection;
    // The division decides, but is slow, and most pairs are far enough below the threshold to do without.
    const bool is_far_below =
        either > 0x1p-100F && intersection < threshold * 0.999F * either && threshold > 0x1p-20F;
    if (!(height > 0) | !(width > 0) | is_far_below) return false;
    return intersection / either > threshold;
  }
};

// A bit for each of at most 32 boxes, that says whether it suppresses `later`. Most are far from it, so a
// cheap test comes first.
DG_DEVICE u32 suppressors_among(const Box* boxes, int count, const Box& later, f32 threshold) {
  u32 near = 0, bits = 0;
#pragma unroll 8
  for (int i = 0; i < count; ++i) near |= u32(!boxes[i].is_apart_from(later)) << i;
  for (; near != 0; near &= near - 1) {
    const int i = trailing_zeros(near);
    bits |= u32(boxes[i].suppresses(later, threshold)) << i;
  }
  return bits;
}

}  // namespace dgk
