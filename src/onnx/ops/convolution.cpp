#include "onnx/ops/convolution.hpp"

#include "ir/ops/contraction.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/activation.hpp"
#include "onnx/ops/interpolation.hpp"
#include "onnx/ops/matrix.hpp"
#include "onnx/ops/window.hpp"

namespace dg::onnx {
namespace {

int64_t group_count(const Node& node, std::string_view name) {
  const int64_t groups = node.integer(name, 1);
  expect(groups >= 1, name, " is ", groups, ", but must be at least 1");
  return groups;
}

Shape filter_taps(const Node& node, Value x, Value weights) {
  expect(weights.rank() == std::ssize(spatial_sizes(x)) + 2, "the weights are ", weights.type(),
         ", but the input has rank ", x.rank());
  Shape taps = axes_of(weights.shape(), 2, weights.rank());
  const Extents declared = node.integers("kernel_shape", {});
  const std::optional<Extents> actual = static_extents(taps);
  expect(declared.empty() || !actual || declared == *actual, "kernel_shape is ", declared,
         ", but the weights are ", weights.type());
  return taps;
}

Value add_conv(Builder& builder, op::Conv conv, Value x, Value weights, Value bias) {
  Values inputs = {x, weights};
  conv.sums.bias = static_cast<bool>(bias);
  if (bias) inputs.push_back(bias);
  return builder.add(conv, inputs);
}

Expr plain_conv(const Node& node, bool unrounded) {
  Builder& builder = node.builder();
  const Value y =
      convolve(node, channels_last(builder, node.input(0)), node.input(1), node.optional_input(2), unrounded);
  return node.expr(channels_first(builder, y));
}

Results conv(const Node& node) { return plain_conv(node, false); }

// The weights are channels-last too.
Results nhwc_conv(const Node& node) {
  expect(node.input(1).rank() >= 3, "the weights must have rank 3 or more, but are ", node.input(1).type());
  return convolve(node, node.input(0), channels_first(node.builder(), node.input(1)), node.optional_input(2));
}

Results fused_conv(const Node& node) {
  Expr y = plain_conv(node, node.has_input(3) || node.has("activation"));
  if (node.has_input(3)) y = y + node.expr(3).widened();
  if (node.has("activation")) y = activation(node.text("activation"), y, node.reals("activation_params", {}));
  return y.to(node.input(0).dtype());
}

// From [channels, filters / groups, taps...] to [filters, taps..., channels / groups].
Value regrouped_weights(Builder& builder, Value weights, int64_t groups) {
  const Dim channels = split_evenly(builder, weights.dim(0), groups, "channels", "groups");
  const Shape taps = axes_of(weights.shape(), 2, weights.rank());
  const Value grouped = builder.reshape(weights, joined({groups, channels, weights.dim(1)}, taps));
  return builder.reshape(channels_last(builder, grouped),
                         joined(joined({groups * weights.dim(1)}, taps), {channels}));
}

Results conv_transpose(const Node& node) {
  Builder& builder = node.builder();
  const Value x = channels_last(builder, node.input(0));
  const op::Conv conv = {
      .window = spreading_window(node, spatial_sizes(x), filter_taps(node, x, node.input(1))),
      .groups = group_count(node, "group"),
      .transposed = true};
  const Value weights = regrouped_weights(builder, node.input(1), conv.groups);
  return channels_first(builder, add_conv(builder, conv, x, weights, node.optional_input(2)));
}

// For each axis, where every tap of every output position reads: [batch * offset groups, taps * positions].
std::vector<Expr> deformed_coordinates(const Node& node, const Window& window, const Shape& taps,
                                       const Dim& items) {
  Builder& builder = node.builder();
  const int64_t rank = window.rank();
  const Shape grid = joined(joined({items}, taps), window.output);
  const Expr offsets =
      node.expr(2).widened().reshape({items, element_count(taps), rank, element_count(window.output)});
  std::vector<Expr> coordinates;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Expr tap = iota(builder, taps[axis]) * window.dilations[axis];
    const Expr start =
        iota(builder, window.output[axis]) * window.strides[axis] - size_as(builder, window.pads[axis]);
    const Expr regular = node.expr(along_axis(builder, tap, 1 + axis, 1 + 2 * rank)) +
                         along_axis(builder, start, 1 + rank + axis, 1 + 2 * rank);
    const Expr moved =
        regular.to(offsets.dtype()) + builder.reshape(builder.slice(offsets, 2, axis, 1), grid);
    coordinates.push_back(moved.reshape({items, element_count(taps) * element_count(window.output)}));
  }
  return coordinates;
}

Results deform_conv(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = node.expr(0).widened();
  const Expr weights = node.expr(1).widened();
  const Shape input = spatial_sizes(channels_last(builder, x));
  const Shape taps = filter_taps(node, x, weights);
  const Window window = sliding_window(node, input, taps);
  const int64_t offset_groups = group_count(node, "offset_group");
  const Dim items = x.dim(0) * offset_groups;
  const Dim shared = split_evenly(builder, x.dim(1), offset_groups, "channels", "offset groups");

  Expr samples = sample(node.expr(channels_last(builder, x.reshape(joined({items, shared}, input)))),
                        deformed_coordinates(node, window, taps, items), {.filter = Filter::kLinear});
  if (node.has_input(4)) samples = samples * node.expr(4).widened().reshape({items, samples.dim(1), 1});

  const int64_t groups = group_count(node, "group");
  const Dim filters = split_evenly(builder, weights.dim(0), groups, "filters", "groups");
  const Dim depth = weights.dim(1) * element_count(taps);
  const Value columns = builder.reshape(channels_first(builder, samples),
                                        {x.dim(0), groups, depth, element_count(window.output)});
  Expr y = matrix_product(weights.reshape({groups, filters, depth}), columns)
               .reshape(joined({x.dim(0), weights.dim(0)}, window.output));
  if (node.has_input(3)) y = y + along_axis(builder, node.expr(3).widened(), 1, y.rank());
  return y.to(node.input(0).dtype());
}

// `x` has taps * blocks elements on the axis. Each position of the image sums those that cover it.
Value fold_axis(const Expr& x, int64_t spatial_axis, const Window& window, const Dim& taps, const Dim& size) {
  Builder& builder = x.builder();
  const int64_t axis = spatial_axis + 2;
  const Expr blocks = size_as(builder, window.output[spatial_axis]);
  const Expr tap = iota(builder, taps);
  const Expr start = iota(builder, size).reshape({size, 1}) + size_as(builder, window.pads[spatial_axis]) -
                     tap * window.dilations[spatial_axis];
  const Expr block = start / window.strides[spatial_axis];
  const Expr covers = equals(block * window.strides[spatial_axis], start) & (start >= 0) & (block < blocks);
  const Value taken = builder.gather(x, clamped_index(tap * blocks + block, x.dim(axis)), axis);
  const Expr kept = where(with_trailing_axes(covers, x.rank() - axis - 1), taken, 0);
  return squeeze(builder, kept.reduce(Reduction::kSum, {axis + 1}), {axis + 1});
}

Results col2im(const Node& node) {
  Builder& builder = node.builder();
  const Expr columns = node.expr(0).widened();
  expect(columns.rank() == 3, "the input must have rank 3, but is ", node.input(0).type());
  const Shape image = node.input_dims(1);
  const Shape taps = node.input_dims(2);
  const Window window = sliding_window(node, image, taps);
  builder.require(equal(columns.dim(2), element_count(window.output)),
                  "the input has {} blocks, but the image has room for {}",
                  {columns.dim(2), element_count(window.output)});

  Shape paired = {columns.dim(0),
                  split_evenly(builder, columns.dim(1), element_count(taps), "rows", "block elements")};
  const Value unpacked = columns.reshape(joined(joined(paired, taps), window.output));
  Extents pairing = {0, 1};
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    pairing.insert(pairing.end(), {2 + axis, 2 + window.rank() + axis});
    paired.push_back(taps[axis] * window.output[axis]);
  }
  Expr y = node.expr(builder.transpose(unpacked, pairing)).reshape(paired);
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    y = node.expr(fold_axis(y, axis, window, taps[axis], image[axis]));
  }
  return y.to(node.input(0).dtype());
}

}  // namespace

Expr convolve(const Node& node, Value x, Value weights, Value bias, bool unrounded) {
  const op::Conv conv = {.window = sliding_window(node, spatial_sizes(x), filter_taps(node, x, weights)),
                         .groups = group_count(node, "group"),
                         .sums = {.widen = unrounded && is_half(x.dtype())}};
  return node.expr(add_conv(node.builder(), conv, x, channels_last(node.builder(), weights), bias));
}

OperatorTable convolution_operators() {
  return {{"Col2Im", col2im},
          {"Conv", conv},
          {"ConvTranspose", conv_transpose},
          {"DeformConv", deform_conv},
          {"com.microsoft.FusedConv", fused_conv,
           Accepted{4, "activation activation_params auto_pad dilations group kernel_shape pads strides"}},
          {"com.microsoft.NhwcConv", nhwc_conv,
           Accepted{3, "auto_pad dilations group kernel_shape pads strides"}}};
}

}  // namespace dg::onnx
