#include <algorithm>

#include "ir/ops/sources.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/interpolation.hpp"

// Operators that move, repeat or drop elements by their position.
namespace dg::onnx {
namespace {

// The axes that a node names, or else the first `otherwise`.
Extents given_axes(const Node& node, size_t position, int64_t otherwise) {
  return normalize_axes(node.integers_or_input("axes", position).value_or(axis_range(0, otherwise)),
                        node.input(0).rank());
}

Results import_transpose(const Node& node) {
  const Value x = node.input(0);
  Extents reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return node.builder().transpose(x, normalize_axes(node.integers("perm", reversed), x.rank()));
}

Results import_concat(const Node& node) {
  Values parts = node.inputs();
  // PyTorch lets an empty vector join tensors of any rank, and its exporter keeps that.
  const auto is_empty_vector = [](Value part) { return part.shape() == Shape{0}; };
  if (!std::ranges::all_of(parts, is_empty_vector)) std::erase_if(parts, is_empty_vector);
  return node.builder().concat(parts, node.axis("axis", parts[0].rank()));
}

Results import_split(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = node.axis("axis", x.rank(), 0);
  const auto count = static_cast<int64_t>(node.output_count());
  std::vector<Dim> sizes;
  if (node.has("split") || node.has_input(1)) sizes = node.sizes_or_input("split", 1, count);
  if (sizes.empty()) {
    expect(node.integer("num_outputs", count) == count, "'num_outputs' is not its number of outputs, ",
           count);
    const Dim part = ceil_div(x.dim(axis), count);
    for (int64_t i = 0; i < count; ++i)
      sizes.push_back(node.opset() < 18 ? part : clamp(x.dim(axis) - i * part, 0, part));
  }
  expect(std::ssize(sizes) == count, "it has ", count, " outputs, but ", sizes.size(), " sizes");
  return split(node.builder(), x, axis, sizes);
}

// An end of a slice as a position from `low` to `high`. Exporters write huge numbers for open ends.
Dim slice_end(const Dim& given, const Dim& size, const Dim& low, const Dim& high) {
  if (given.interval().min >= op::kLargestSize) return high;
  if (given.interval().max <= -op::kLargestSize) return min(low, high);
  return clamp(select(less(given, 0), min(given, 0) + size, given), low, high);
}

Value slice_axis(Builder& builder, Value x, int64_t axis, const Dim& start, const Dim& end, int64_t step) {
  expect(step != 0, "a step must not be 0");
  step = std::clamp(step, -op::kLargestSize, op::kLargestSize);
  const Dim& size = x.dim(axis);
  const Dim high = step > 0 ? size : size - 1;
  const Dim first = slice_end(start, size, 0, high);
  const Dim last = slice_end(end, size, step > 0 ? 0 : -1, high);
  // The last few elements, in the form that shows how many there are.
  const bool is_tail = step > 0 && last == size && start.interval().within({-op::kLargestSize, -1});
  // A form that names the size once, so that a chain of crops stays small. One end cut from a simple size
  // keeps the other form, which cancels when the parts are joined again.
  const bool cuts_front = step > 0 && start.interval().within({1, op::kLargestSize});
  const bool cuts_back = end.interval().within({-op::kLargestSize, -1});
  Dim span = step > 0 ? last - first : first - last;
  if (is_tail) span = min(-start, size);
  if (cuts_front && (cuts_back || size.depth() > 1)) span = (cuts_back ? size + end : last) - start;
  const Dim count = max(ceil_div(span, std::abs(step)), 0);
  return builder.slice(x, axis, first, count, count.interval().max <= 1 ? 1 : step);
}

Results import_slice(const Node& node) {
  const std::vector<Dim> starts = node.sizes_or_input("starts", 1);
  const std::vector<Dim> ends = node.sizes_or_input("ends", 2);
  const Extents axes = given_axes(node, 3, std::ssize(starts));
  const Extents steps = node.integers_or_input("steps", 4).value_or(Extents(starts.size(), 1));
  expect(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
         "starts, ends, axes and steps differ in length");
  Value x = node.input(0);
  for (size_t i = 0; i < axes.size(); ++i)
    x = slice_axis(node.builder(), x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

enum class PadMode : uint8_t { kConstant, kReflect, kEdge, kWrap };

// Where a position outside an axis of that size takes its element from.
Expr padding_source(Builder& builder, PadMode mode, const Expr& position, const Dim& size) {
  if (mode == PadMode::kEdge) return clamped_index(position, size);
  if (mode == PadMode::kReflect) return mirrored_index(position, size, false);
  return position.apply(Fn::kMod, builder.size(max(size, 1)));
}

Value pad_from_input(Builder& builder, PadMode mode, Value x, int64_t axis, const Dim& before,
                     const Dim& after) {
  x = pad_axis(builder, x, axis, min(before, 0), min(after, 0), {});
  const Dim added = max(before, 0) + max(after, 0);
  if (added == 0) return x;
  builder.require(either(less(0, x.dim(axis)), equal(added, 0)),
                  "axis {} is empty, so only a constant can pad it", {axis});
  const Expr position = iota(builder, x.dim(axis) + added) - builder.size(max(before, 0));
  return builder.gather(x, padding_source(builder, mode, position, x.dim(axis)), axis);
}

Results import_pad(const Node& node) {
  Builder& builder = node.builder();
  Value x = node.input(0);
  const auto mode = static_cast<PadMode>(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const std::vector<Dim> pads = node.sizes_or_input("pads", 1);
  const Extents axes = given_axes(node, 3, x.rank());
  expect(pads.size() == 2 * axes.size(), "it has ", pads.size(), " pads for ", axes.size(), " axes");
  const Value fill = node.has_elements(2) ? as_scalar(builder, node.input(2))
                                          : builder.scalar(x.dtype(), node.real("value", 0));
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& after = pads[i + axes.size()];
    x = mode == PadMode::kConstant ? pad_axis(builder, x, axes[i], pads[i], after, fill)
                                   : pad_from_input(builder, mode, x, axes[i], pads[i], after);
  }
  return x;
}

Results import_center_crop_pad(const Node& node) {
  Builder& builder = node.builder();
  Value x = node.input(0);
  const Shape sizes = as_shape(builder, node.input_dims(1), "a size");
  const Extents axes = normalize_axes(node.integers("axes", axis_range(0, x.rank())), x.rank());
  expect(sizes.size() == axes.size(), "it has ", sizes.size(), " sizes for ", axes.size(), " axes");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim size = x.dim(axes[i]);
    const Dim kept = min(size, sizes[i]);
    const Dim before = floor_div(sizes[i] - kept, 2);
    x = builder.slice(x, axes[i], floor_div(size - kept, 2), kept);
    x = pad_axis(builder, x, axes[i], before, sizes[i] - kept - before, builder.scalar(x.dtype(), 0));
  }
  return x;
}

Results import_expand(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  const Shape given = as_shape(builder, node.input_dims(1), "a size");
  const Shape shape = broadcast_shape(x.shape(), given);
  for (size_t i = 1; i <= given.size(); ++i) {
    const Dim& size = given[given.size() - i];
    const Dim& result = shape[shape.size() - i];
    builder.require(either(equal(size, result), equal(size, 1)), "cannot expand a size of {} to {}",
                    {result, size});
  }
  return builder.broadcast(x, shape);
}

Results import_tile(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  const Shape repeats = as_shape(builder, node.input_dims(1), "a number of repeats");
  expect(std::ssize(repeats) == x.rank(), "it has ", repeats.size(), " repeats for ", x.rank(), " axes");
  // Each repeated axis gets a new one before it, and the two merge after broadcasting.
  Shape spaced;
  Shape repeated;
  Shape result;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      spaced.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    spaced.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    result.push_back(repeats[axis] * x.dim(axis));
  }
  return builder.reshape(builder.broadcast(builder.reshape(x, spaced), repeated), result);
}

Dim block_size(const Node& node) {
  expect(node.input(0).rank() == 4, "its input must have 4 axes, but is ", node.input(0).type());
  expect(node.integer("blocksize") > 0, "'blocksize' must be positive");
  return node.integer("blocksize");
}

Results import_depth_to_space(const Node& node) {
  Builder& builder = node.builder();
  const Dim block = block_size(node);
  const Expr x = node.expr(0);
  const Dim channels = split_evenly(builder, x.dim(1), block * block, "channels", "places of a block");
  const Value blocks =
      node.choice("mode", {"DCR", "CRD"}) == 0
          ? builder.transpose(x.reshape({x.dim(0), block, block, channels, x.dim(2), x.dim(3)}),
                              {0, 3, 4, 1, 5, 2})
          : builder.transpose(x.reshape({x.dim(0), channels, block, block, x.dim(2), x.dim(3)}),
                              {0, 1, 4, 2, 5, 3});
  return builder.reshape(blocks, {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block});
}

Results import_space_to_depth(const Node& node) {
  Builder& builder = node.builder();
  const Dim block = block_size(node);
  const Expr x = node.expr(0);
  const Dim height = split_evenly(builder, x.dim(2), block, "rows", "rows of a block");
  const Dim width = split_evenly(builder, x.dim(3), block, "columns", "columns of a block");
  const Value blocks =
      builder.transpose(x.reshape({x.dim(0), x.dim(1), height, block, width, block}), {0, 3, 5, 1, 2, 4});
  return builder.reshape(blocks, {x.dim(0), x.dim(1) * block * block, height, width});
}

}  // namespace

OperatorTable movement_operators() {
  return {
      {"CenterCropPad", import_center_crop_pad},
      {"Concat", import_concat},
      {"DepthToSpace", import_depth_to_space},
      {"Expand", import_expand},
      {"Pad", import_pad},
      {"Slice", import_slice},
      {"DynamicSlice", import_slice},
      {"SpaceToDepth", import_space_to_depth},
      {"Split", import_split},
      {"Tile", import_tile},
      {"Transpose", import_transpose},
  };
}

}  // namespace dg::onnx
