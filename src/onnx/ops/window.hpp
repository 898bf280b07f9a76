#pragma once

#include "ir/ops/window.hpp"
#include "onnx/node.hpp"

// The layout and the geometry that convolutions and pools share.
namespace dg::onnx {

// Between ONNX's [batch, channels, spatial...] and the IR's [batch, spatial..., channels].
Value channels_last(Builder& builder, Value x);
Value channels_first(Builder& builder, Value x);
// Of a channels-last tensor.
Shape spatial_sizes(Value x);

struct PaddedWindow : Window {
  Shape pads_after;
};

// The window that the node's strides, dilations, pads, auto_pad and ceil_mode slide over those sizes.
PaddedWindow sliding_window(const Node& node, const Shape& input, const Shape& taps);
// The same for a transposed convolution, which also has output_padding and output_shape.
Window spreading_window(const Node& node, const Shape& input, const Shape& taps);

// The required attribute kernel_shape.
Extents kernel_shape(const Node& node, int64_t spatial_rank);

}  // namespace dg::onnx
