#pragma once

#include <vector>

#include "onnx/node.hpp"

// Reading a tensor between its elements. A coordinate is a float, and element i lies at coordinate i.
namespace dg::onnx {

enum class Filter : uint8_t { kNearest, kLinear, kCubic };

// The distance at which a filter's weight falls to 0.
inline int64_t reach_of(Filter filter) { return filter == Filter::kCubic ? 2 : 1; }
// The weight of the linear or the cubic filter for a tap at `offset` from the coordinate.
Expr filter_weight(Filter filter, const Expr& offset, double cubic_coefficient = -0.75);

// A whole position, of any type, as the nearest i64 index into an axis of that size.
Expr clamped_index(const Expr& position, const Dim& size);
// The same, but reflected at the ends: about the outer edge, which repeats the element there, or its centre.
Expr mirrored_index(const Expr& position, const Dim& size, bool repeats_edge);
Expr is_inside(const Expr& position, const Dim& size);

struct Sampling {
  // What lies outside: zeros, the nearest element, or a mirror image about the outer edge or the outer
  // element.
  enum class Padding : uint8_t { kZeros, kBorder, kMirrorAtEdge, kMirrorAtElement };

  Filter filter = Filter::kLinear;
  Padding padding = Padding::kZeros;
};

// (x [batch, spatial..., channels], coordinates [batch, n] for each spatial axis) -> [batch, n, channels].
Expr sample(const Expr& x, const std::vector<Expr>& coordinates, const Sampling& sampling);

}  // namespace dg::onnx
