#include <algorithm>

#include "ir/ops/movement.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"

// Operators that read or change a shape, and leave the elements in their order.
namespace dg::onnx {
namespace {

Results import_identity(const Node& node) {
  expect(node.input_count() == 1, "it takes one input");
  return node.datum(0);
}

Results import_shape(const Node& node) {
  const Value x = node.input(0);
  const auto limit = [&](std::string_view name, int64_t otherwise) {
    const int64_t axis = node.integer(name, otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const int64_t start = limit("start", 0);
  return node.builder().sizes(axes_of(x.shape(), start, std::max(start, limit("end", x.rank()))));
}

Results import_size(const Node& node) { return node.builder().size(node.input(0).count()); }

// Whether `other` is provably 0 whenever `size` is.
bool vanishes_with(const Dim& other, const Dim& size) {
  const bool is_multiple =
      size.kind() == Dim::Kind::kSum && size.operands().size() == 1 && size.offset() == 0;
  const Dim factor = is_multiple ? size.operands()[0] : size;
  return other == 0 || other == size || floor_div(other, factor) * factor == other;
}

// The number of elements from before any reshapes whose choices between sizes hide it.
Dim plain_count(Value x) {
  const auto is_choice = [](const Dim& size) { return size.kind() == Dim::Kind::kSelect; };
  const auto is_view = [](Value value) {
    return value.as<op::Reshape>() != nullptr || value.as<op::Transpose>() != nullptr;
  };
  // Every view on the way has the same count, so the search can stop early in a long chain.
  constexpr int kFarthest = 64;
  for (int step = 0; step < kFarthest && is_view(x) && std::ranges::any_of(x.shape(), is_choice); ++step)
    x = x.input(0);
  return x.count();
}

// Whether the other sizes are positive when that of `axis` is 0. A copy into it must then be 0 as well, if
// the input is empty. Two sizes of the model's inputs are taken not to be 0 at once, on pain of a failed
// check: otherwise the choices of one attention layer would nest in those of the next.
bool others_hold_elements(const Module& module, const std::vector<Dim>& given, int64_t axis) {
  const auto is_from_inputs = [&](const Dim& size) {
    return std::ranges::all_of(size.symbols(), [&](const Dim& symbol) {
      return std::ranges::count(module.input_sizes, symbol) > 0;
    });
  };
  for (int64_t other = 0; other < std::ssize(given); ++other) {
    const Dim& size = given[other];
    if (other == axis || provably(less(0, size))) continue;
    if (size.interval().min < 0 || vanishes_with(size, given[axis]) || !is_from_inputs(size) ||
        !is_from_inputs(given[axis]))
      return false;
  }
  return true;
}

// A 0 in Reshape's list stands for the input's size on that axis, also when it is computed. The choice is
// left out where it makes no difference, since it would hide that sizes are equal.
Dim resolve_zero(Builder& builder, Value x, const std::vector<Dim>& given, int64_t axis) {
  const Dim& size = given[axis];
  const Dim is_zero = equal(size, 0);
  if (is_zero == 0) return size;
  if (axis >= x.rank()) {
    builder.require(negated(is_zero), "a size of 0 copies axis {} of the input, which has no such axis",
                    {axis});
    return size;
  }
  if (vanishes_with(x.dim(axis), size)) return size;
  if (vanishes_with(plain_count(x), size) && others_hold_elements(builder.module(), given, axis)) {
    builder.require(either(negated(is_zero), equal(x.dim(axis), 0)),
                    "a size of 0 copies the {} of axis {}, but the input is empty", {x.dim(axis), axis});
    return size;
  }
  return select(is_zero, x.dim(axis), size);
}

// What a -1 stands for. A size that copies only from an empty input counts as given, so that it cancels.
Dim remaining_size(const std::vector<Dim>& given, const std::vector<Dim>& sizes, const Dim& count) {
  Dim product = 1;
  Dim is_empty = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const bool copies_when_empty =
        sizes[axis] != given[axis] && given[axis] != 0 && vanishes_with(count, given[axis]);
    if (copies_when_empty) is_empty = either(is_empty, equal(given[axis], 0));
    const Dim& size = copies_when_empty ? given[axis] : sizes[axis];
    product = product * select(less(size, 0), 1, max(size, 0));
  }
  return select(is_empty, 0, floor_div(count, product));
}

Results import_reshape(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  const std::vector<Dim> given = node.sizes_or_input("shape", 1);
  Shape shape;
  Dim minus_ones = 0;
  for (int64_t axis = 0; axis < std::ssize(given); ++axis) {
    builder.require(less_equal(-1, given[axis]), "a size is {}, but must be at least -1", {given[axis]});
    minus_ones = minus_ones + less(given[axis], 0);
    shape.push_back(node.flag("allowzero") ? given[axis] : resolve_zero(builder, x, given, axis));
  }
  builder.require(less_equal(minus_ones, 1), "at most one size can be -1, but {} are", {minus_ones});
  const Dim remaining = minus_ones == 0 ? 0 : remaining_size(given, shape, plain_count(x));
  for (Dim& size : shape) size = select(less(size, 0), remaining, max(size, 0));
  return builder.reshape(x, shape);
}

Results import_flatten(const Node& node) {
  const Expr x = node.expr(0);
  const int64_t axis = node.integer("axis", 1) == x.rank() ? x.rank() : node.axis("axis", x.rank(), 1);
  return x.reshape(
      {element_count(axes_of(x.shape(), 0, axis)), element_count(axes_of(x.shape(), axis, x.rank()))});
}

Results import_squeeze(const Node& node) {
  const Value x = node.input(0);
  Extents axes = node.integers_or_input("axes", 1).value_or(Extents());
  if (axes.empty()) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (node.static_size(equal(x.dim(axis), 1), "whether a size is 1") != 0) axes.push_back(axis);
    }
  }
  return squeeze(node.builder(), x, normalize_axes(axes, x.rank()));
}

Results import_unsqueeze(const Node& node) {
  const Value x = node.input(0);
  const std::optional<Extents> axes = node.integers_or_input("axes", 1);
  expect(axes.has_value(), "'axes' is missing");
  return unsqueeze(node.builder(), x, normalize_axes(*axes, x.rank() + std::ssize(*axes)));
}

}  // namespace

OperatorTable shape_operators() {
  return {
      {"Flatten", import_flatten},     {"Identity", import_identity}, {"Reshape", import_reshape},
      {"Shape", import_shape},         {"Size", import_size},         {"Squeeze", import_squeeze},
      {"Unsqueeze", import_unsqueeze},
  };
}

}  // namespace dg::onnx
