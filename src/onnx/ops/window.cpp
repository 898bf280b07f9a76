#include "onnx/ops/window.hpp"

#include "onnx/lowering.hpp"

namespace dg::onnx {
namespace {

enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

Extents checked_list(const Node& node, std::string_view name, size_t length, int64_t least) {
  Extents given = node.integers(name, {});
  if (given.empty()) return Extents(length, least);
  expect(given.size() == length, name, " is ", given, ", but ", length, " values are needed");
  for (const int64_t value : given) {
    expect(value >= least, name, " is ", given, ", but no value may be below ", least);
    expect(value <= highest_integer(DType::kI32), name, " is ", given, ", which is too large");
  }
  return given;
}

struct Attributes {
  Attributes(const Node& node, size_t rank)
      : strides(checked_list(node, "strides", rank, 1)),
        dilations(checked_list(node, "dilations", rank, 1)),
        auto_pad(
            static_cast<AutoPad>(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))),
        pads(auto_pad == AutoPad::kNotSet ? checked_list(node, "pads", 2 * rank, 0) : Extents(2 * rank)) {}

  bool same() const { return auto_pad == AutoPad::kSameUpper || auto_pad == AutoPad::kSameLower; }
  Dim span(size_t axis, const Dim& taps) const { return (taps - 1) * dilations[axis] + 1; }
  int64_t total_pad(size_t axis) const { return pads[axis] + pads[axis + strides.size()]; }
  Dim share_before(const Dim& total) const {
    return auto_pad == AutoPad::kSameUpper ? floor_div(total, 2) : ceil_div(total, 2);
  }

  Extents strides;
  Extents dilations;
  AutoPad auto_pad;
  Extents pads;
};

}  // namespace

Value channels_last(Builder& builder, Value x) {
  expect(x.rank() >= 3, "expected a tensor of [batch, channels, spatial...], but got ", x.type());
  return move_axis(builder, x, 1, x.rank() - 1);
}

Value channels_first(Builder& builder, Value x) { return move_axis(builder, x, x.rank() - 1, 1); }

Shape spatial_sizes(Value x) {
  expect(x.rank() >= 3, "expected a tensor of [batch, spatial..., channels], but got ", x.type());
  return axes_of(x.shape(), 1, x.rank() - 1);
}

PaddedWindow sliding_window(const Node& node, const Shape& input, const Shape& taps) {
  expect(taps.size() == input.size(), "the filter has ", taps.size(), " spatial axes and the input ",
         input.size());
  const Attributes given(node, input.size());
  PaddedWindow window{{given.strides, given.dilations}};
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t stride = given.strides[axis];
    const Dim span = given.span(axis, taps[axis]);
    Dim before = given.pads[axis];
    Dim total = given.total_pad(axis);
    Dim output = floor_div(input[axis] + total - span + stride, stride);
    if (given.same()) {
      output = ceil_div(input[axis], stride);
      total = max((output - 1) * stride + span - input[axis], 0);
      before = given.share_before(total);
    } else if (node.flag("ceil_mode")) {
      // No window starts in the padding after the input.
      output = ceil_div(input[axis] + before + min(total - before - span + stride, 0), stride);
    }
    node.builder().require(less_equal(0, output), "a window of {} does not fit the {} elements of axis {}",
                           {span, input[axis] + total, static_cast<int64_t>(axis) + 2});
    window.pads.push_back(before);
    window.pads_after.push_back(total - before);
    window.output.push_back(max(output, 0));
  }
  return window;
}

Window spreading_window(const Node& node, const Shape& input, const Shape& taps) {
  const size_t rank = input.size();
  const Attributes given(node, rank);
  const Extents extra = checked_list(node, "output_padding", rank, 0);
  // Some exporters put the batch and the channels in front.
  const Extents wanted = node.integers("output_shape", {});
  expect(wanted.empty() || wanted.size() == rank || wanted.size() == rank + 2, "output_shape is ", wanted,
         ", but the input has ", rank, " spatial axes");

  Window window{given.strides, given.dilations};
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim whole = (input[axis] - 1) * given.strides[axis] + given.span(axis, taps[axis]) + extra[axis];
    Dim output = whole - given.total_pad(axis);
    if (given.same()) output = min(whole, input[axis] * given.strides[axis]);
    if (!wanted.empty()) output = wanted[wanted.size() - rank + axis];
    node.builder().require(less_equal(0, output), "axis {} of the result would have size {}",
                           {static_cast<int64_t>(axis) + 2, output});
    const bool implied = given.same() || !wanted.empty();
    window.pads.push_back(implied ? given.share_before(max(whole - output, 0)) : given.pads[axis]);
    window.output.push_back(max(output, 0));
  }
  return window;
}

Extents kernel_shape(const Node& node, int64_t spatial_rank) {
  expect(!node.integers("kernel_shape").empty(), "kernel_shape is empty");
  return checked_list(node, "kernel_shape", spatial_rank, 1);
}

}  // namespace dg::onnx
