#include "onnx/ops/interpolation.hpp"

#include "ir/ops/indexing.hpp"
#include "onnx/lowering.hpp"
#include "onnx/ops/window.hpp"

namespace dg::onnx {
namespace {

using Padding = Sampling::Padding;

struct Tap {
  Expr index;    // [batch, n], times the stride of its axis
  Value weight;  // [batch, n, 1]; null stands for 1
  Value inside;  // [batch, n, 1]; null stands for true
};

using AxisTaps = std::vector<Tap>;

AxisTaps taps_along(const Expr& coordinate, const Dim& size, const Dim& stride, const Sampling& sampling) {
  AxisTaps taps;
  const auto add_tap = [&](Expr position, Value weight) {
    Value inside;
    if (sampling.padding == Padding::kZeros) {
      inside = with_trailing_axes(is_inside(position, size), 1);
    } else if (sampling.padding != Padding::kBorder) {
      position = mirrored_index(position, size, sampling.padding == Padding::kMirrorAtEdge);
    }
    taps.push_back({clamped_index(position, size) * size_as(position.builder(), stride), weight, inside});
  };
  if (sampling.filter == Filter::kNearest) {
    add_tap(coordinate.apply(Fn::kRound), {});
    return taps;
  }
  const Expr below = coordinate.apply(Fn::kFloor);
  for (int64_t step = 1 - reach_of(sampling.filter); step <= reach_of(sampling.filter); ++step) {
    add_tap(below + step, with_trailing_axes(filter_weight(sampling.filter, coordinate - below - step), 1));
  }
  return taps;
}

// The weighted sum over every choice of one tap from each axis, counted from `offset`, which may be null.
Expr blend(const Expr& pixels, std::span<const AxisTaps> axes, Value offset) {
  Builder& builder = pixels.builder();
  if (axes.empty()) return {builder, builder.add(op::Gather{.axis = 1, .batch = 1}, {pixels, offset})};
  std::optional<Expr> sum;
  for (const Tap& tap : axes.front()) {
    Expr term = blend(pixels, axes.subspan(1), offset ? tap.index + offset : tap.index);
    if (tap.weight) term = term * tap.weight;
    if (tap.inside) term = where({builder, tap.inside}, term, 0);
    sum = sum ? *sum + term : term;
  }
  return *sum;
}

}  // namespace

Expr filter_weight(Filter filter, const Expr& offset, double cubic_coefficient) {
  const Expr d = offset.apply(Fn::kAbs);
  if (filter == Filter::kLinear) return maximum(1 - d, 0);
  const double a = cubic_coefficient;
  const Expr near = ((a + 2) * d - (a + 3)) * d * d + 1;
  const Expr far = ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
  return where(d <= 1, near, where(d < 2, far, 0));
}

Expr clamped_index(const Expr& position, const Dim& size) {
  return maximum(minimum(position.to(DType::kI64), size_as(position.builder(), size - 1)), 0);
}

Expr mirrored_index(const Expr& position, const Dim& size, bool repeats_edge) {
  Builder& builder = position.builder();
  const Dim period = max(repeats_edge ? 2 * size : 2 * size - 2, 1);
  const Expr phase = position.to(DType::kI64).apply(Fn::kMod, size_as(builder, period));
  return minimum(phase, size_as(builder, repeats_edge ? period - 1 : period) - phase);
}

Expr is_inside(const Expr& position, const Dim& size) {
  return (position >= 0) & (position <= size_as(position.builder(), size - 1, position.dtype()));
}

Expr sample(const Expr& x, const std::vector<Expr>& coordinates, const Sampling& sampling) {
  const Shape sizes = spatial_sizes(x);
  const auto rank = static_cast<int64_t>(sizes.size());
  // The number of terms grows as a power of the rank.
  expect(rank <= 4, "sampling takes at most 4 spatial axes, but the input has ", rank);
  std::vector<AxisTaps> axes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dim stride = element_count(axes_of(sizes, axis + 1, rank));
    axes.push_back(taps_along(coordinates[axis], sizes[axis], stride, sampling));
  }
  return blend(x.reshape({x.dim(0), element_count(sizes), x.dim(rank + 1)}), axes, {});
}

}  // namespace dg::onnx
