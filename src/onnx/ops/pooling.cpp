#include "onnx/ops/pooling.hpp"

#include "ir/ops/indexing.hpp"
#include "ir/ops/pooling.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/window.hpp"

namespace dg::onnx {
namespace {

struct Pooling {
  Pooling(const Node& node, Value x)
      : taps(kernel_shape(node, x.rank() - 2)),
        window(sliding_window(node, spatial_sizes(x), shape_of(taps))) {}

  Expr apply(op::Pool::Kind kind, const Expr& x) const {
    return {x.builder(), x.builder().add(op::Pool{kind, taps, window}, {x})};
  }

  Extents taps;
  PaddedWindow window;
};

Expr input_channels_last(const Node& node) { return node.expr(channels_last(node.builder(), node.input(0))); }

Results in_onnx_layout(const Node& node, const Expr& y) {
  return channels_first(node.builder(), y.to(node.input(0).dtype()));
}

Expr column_major(Expr offsets, const Shape& sizes) {
  Expr result = offsets * 0;
  for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) {
    const Expr extent = size_as(offsets.builder(), max(*size, 1));
    result = result * extent + offsets.apply(Fn::kRem, extent);
    offsets = offsets / extent;
  }
  return result;
}

Results max_pool(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = input_channels_last(node);
  const Pooling pooling(node, x);
  const Value largest = channels_first(builder, pooling.apply(op::Pool::Kind::kMax, x));
  if (!node.wants_output(1)) return largest;

  Expr offsets = node.expr(channels_first(builder, pooling.apply(op::Pool::Kind::kArgMax, x)));
  if (node.flag("storage_order")) offsets = column_major(offsets, spatial_sizes(x));
  const Shape planes = axes_of(largest.shape(), 0, 2);
  const Expr plane = with_trailing_axes(iota(builder, element_count(planes)).reshape(planes), x.rank() - 2);
  return Values{largest, plane * size_as(builder, element_count(spatial_sizes(x))) + offsets};
}

// How many taps of each window count towards its average.
Expr counted_taps(const Node& node, Pooling pooling, const Expr& x) {
  Shape region = spatial_sizes(x);
  PaddedWindow& window = pooling.window;
  bool all_inside = !node.flag("ceil_mode");
  for (size_t axis = 0; axis < region.size(); ++axis) {
    if (node.flag("count_include_pad")) {
      region[axis] = window.pads[axis] + region[axis] + window.pads_after[axis];
      window.pads[axis] = window.pads_after[axis] = 0;
    }
    all_inside = all_inside && window.pads[axis] == 0 && window.pads_after[axis] == 0;
  }
  if (all_inside) return size_as(node.builder(), element_count(pooling.taps), x.dtype());
  const Value ones = node.builder().filled({x.dtype(), joined(joined({1}, region), {1})}, 1);
  return maximum(pooling.apply(op::Pool::Kind::kSum, node.expr(ones)), 1);
}

Results plain_average_pool(const Node& node) {
  return in_onnx_layout(node, average_pool(node, input_channels_last(node).widened()));
}

Expr p_norm(const Node& node, const Expr& x, const std::function<Expr(const Expr&)>& sum) {
  const int64_t p = node.integer("p", 2);
  expect(p >= 1, "p is ", p, ", but must be at least 1");
  if (p == 2) return sum(x * x).apply(Fn::kSqrt);
  return sum(x.apply(Fn::kAbs).apply(Fn::kPow, p)).apply(Fn::kPow, 1.0 / p);
}

Results lp_pool(const Node& node) {
  const Expr x = input_channels_last(node).widened();
  const Pooling pooling(node, x);
  return in_onnx_layout(
      node, p_norm(node, x, [&](const Expr& y) { return pooling.apply(op::Pool::Kind::kSum, y); }));
}

Extents spatial_axes(const Expr& x) { return axis_range(1, x.rank() - 1); }

Results global_average_pool(const Node& node) {
  const Expr x = input_channels_last(node);
  return in_onnx_layout(node, mean(node.builder(), x, spatial_axes(x)));
}

Results global_max_pool(const Node& node) {
  const Expr x = input_channels_last(node);
  return in_onnx_layout(node, x.reduce(Reduction::kMax, spatial_axes(x)));
}

Results global_lp_pool(const Node& node) {
  const auto sum = [](const Expr& y) { return y.reduce(Reduction::kSum, spatial_axes(y)); };
  return in_onnx_layout(node, p_norm(node, input_channels_last(node).widened(), sum));
}

Results nhwc_max_pool(const Node& node) {
  return Pooling(node, node.input(0)).apply(op::Pool::Kind::kMax, node.expr(0));
}

Shape unpooled_shape(const Node& node) {
  if (node.has_input(2)) return node.input_dims(2);
  const Value x = node.input(0);
  const Shape input = spatial_sizes(input_channels_last(node));
  return joined({x.dim(0), x.dim(1)},
                spreading_window(node, input, shape_of(kernel_shape(node, x.rank() - 2))).output);
}

Results max_unpool(const Node& node) {
  Builder& builder = node.builder();
  const Shape shape = unpooled_shape(node);
  const Value zeros = builder.filled({node.input(0).dtype(), {element_count(shape)}}, 0);
  return builder.reshape(
      builder.add(op::Scatter{}, {zeros, builder.flatten(node.input(1)), builder.flatten(node.input(0))}),
      shape);
}

}  // namespace

Expr average_pool(const Node& node, const Expr& x) {
  const Pooling pooling(node, x);
  return pooling.apply(op::Pool::Kind::kSum, x) / counted_taps(node, pooling, x);
}

OperatorTable pooling_operators() {
  return {{"AveragePool", plain_average_pool},
          {"GlobalAveragePool", global_average_pool},
          {"GlobalLpPool", global_lp_pool},
          {"GlobalMaxPool", global_max_pool},
          {"LpPool", lp_pool},
          {"MaxPool", max_pool},
          {"MaxUnpool", max_unpool},
          {"com.microsoft.NhwcMaxPool", nhwc_max_pool,
           Accepted{1, "auto_pad ceil_mode dilations kernel_shape pads strides"}}};
}

}  // namespace dg::onnx
