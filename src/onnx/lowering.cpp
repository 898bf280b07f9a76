#include "onnx/lowering.hpp"

#include <algorithm>
#include <numeric>

#include "ir/ops/indexing.hpp"
#include "ir/ops/sources.hpp"

namespace dg::onnx {
namespace {

Expr integer_mean(const Expr& x, const Extents& axes, const Dim& count) {
  const auto sum = [&](const Expr& terms) { return terms.reduce(Reduction::kSum, axes); };
  if (size_of(x.dtype()) < 8) return (sum(x.to(DType::kI64)) / size_as(x.builder(), count)).to(x.dtype());
  // No type is wider, so each element is divided first, and what that leaves over is added up apart.
  const Expr n = size_as(x.builder(), count, x.dtype());
  const Expr left_over = sum(x.apply(Fn::kRem, n));
  const Expr whole = sum(x / n) + left_over / n;
  const Expr fraction = left_over.apply(Fn::kRem, n).apply(Fn::kSign);
  return where(whole.apply(Fn::kSign) * fraction < 0, whole + fraction, whole);
}

}  // namespace

int64_t normalize_axis(int64_t axis, int64_t rank) {
  expect(axis >= -rank && axis < rank, "axis ", axis, " is out of range for a tensor of rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Extents normalize_axes(const Extents& axes, int64_t rank) {
  expect(std::ssize(axes) <= 2 * kMostAxes, "a list of ", axes.size(), " axes is too long");
  Extents normal;
  for (const int64_t given : axes) {
    const int64_t axis = normalize_axis(given, rank);
    expect(std::ranges::count(normal, axis) == 0, "axis ", axis, " appears twice in ", axes);
    normal.push_back(axis);
  }
  return normal;
}

Extents axis_range(int64_t first, int64_t last) {
  Extents axes(std::max<int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

void expect_type_of_first(const Node& node, size_t position) {
  expect(node.input(position).dtype() == node.input(0).dtype(),
         "its inputs differ in type: ", node.input(0).dtype(), " and ", node.input(position).dtype());
}

DType real_type_for(DType dtype) {
  return size_of(dtype) <= 2 || dtype == DType::kF32 ? DType::kF32 : DType::kF64;
}

Value unsqueeze(Builder& builder, Value x, const Extents& axes) {
  Extents rising = axes;
  std::ranges::sort(rising);
  Shape shape = x.shape();
  for (const int64_t axis : rising) shape.insert(shape.begin() + axis, 1);
  return builder.reshape(x, shape);
}

Value squeeze(Builder& builder, Value x, const Extents& axes) {
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      shape.push_back(x.dim(axis));
    } else {
      builder.require(equal(x.dim(axis), 1), "axis {} cannot be removed, since its size is {} and not 1",
                      {axis, x.dim(axis)});
    }
  }
  return builder.reshape(x, shape);
}

Value move_axis(Builder& builder, Value x, int64_t from, int64_t to) {
  Extents permutation = axis_range(0, x.rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return builder.transpose(x, permutation);
}

Value along_axis(Builder& builder, Value vector, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[axis] = vector.count();
  return builder.reshape(vector, shape);
}

Expr with_trailing_axes(const Expr& x, int64_t count) {
  return x.reshape(joined(x.shape(), Shape(count, 1)));
}

Values followed_by(Values front, const Values& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Value stack(Builder& builder, const Values& parts, int64_t axis) {
  Values rows;
  for (const Value part : parts)
    rows.push_back(unsqueeze(builder, part, {normalize_axis(axis, part.rank() + 1)}));
  return builder.concat(rows, axis);
}

Value as_scalar(Builder& builder, Value x) {
  builder.require(equal(x.count(), 1), "expected one element, but there are {}", {x.count()});
  return builder.reshape(x, {});
}

Shape with_size(Shape shape, int64_t axis, const Dim& size) {
  shape[axis] = size;
  return shape;
}

Shape as_shape(Builder& builder, const std::vector<Dim>& sizes, std::string_view what) {
  Shape shape;
  for (const Dim& size : sizes) {
    builder.require(less_equal(0, size), cat(what, " is {}, but must not be negative"), {size});
    shape.push_back(max(size, 0));
  }
  return shape;
}

Expr iota(Builder& builder, const Dim& count) { return {builder, builder.add(op::Iota{count})}; }

Expr size_as(Builder& builder, const Dim& size, DType dtype) {
  return Expr(builder, builder.size(size)).to(dtype);
}

Dim split_evenly(Builder& builder, const Dim& total, const Dim& parts, std::string_view total_noun,
                 std::string_view parts_noun) {
  builder.require(both(less(0, parts), equal(floor_mod(total, parts), 0)),
                  cat("{} ", total_noun, " cannot be split evenly into {} ", parts_noun), {total, parts});
  return floor_div(total, max(parts, 1));
}

Value pad_axis(Builder& builder, Value x, int64_t axis, const Dim& before, const Dim& after, Value fill) {
  const Dim total = x.dim(axis) + before + after;
  builder.require(less_equal(0, total), "pads of {} and {} remove more than the {} elements of axis {}",
                  {before, after, x.dim(axis), axis});
  const Dim padded = max(total, 0);
  Values parts;
  // One end may remove some of what the other adds.
  const auto add_border = [&](const Dim& pad) {
    const Dim width = clamp(pad, 0, padded);
    if (width != 0) parts.push_back(builder.broadcast(fill, with_size(x.shape(), axis, width)));
  };
  add_border(before);
  parts.push_back(
      builder.slice(x, axis, max(-before, 0), max(x.dim(axis) + min(before, 0) + min(after, 0), 0)));
  add_border(after);
  // Where the signs of the pads are unknown, the parts add up to this size only at run time.
  return builder.reshape(builder.concat(parts, axis), with_size(x.shape(), axis, padded));
}

Value gather_elements(Builder& builder, Value data, Value indices, int64_t axis) {
  return builder.gather(builder.flatten(data), builder.add(op::Locate{data.shape(), axis}, {indices}));
}

Values split(Builder& builder, Value x, int64_t axis, const std::vector<Dim>& sizes) {
  const Shape counts = as_shape(builder, sizes, "the size of a part");
  const Dim total = std::accumulate(counts.begin(), counts.end(), Dim(0));
  builder.require(equal(total, x.dim(axis)), "the parts add up to {}, but axis {} has {} elements",
                  {total, axis, x.dim(axis)});
  Values parts;
  Dim start = 0;
  for (const Dim& count : counts) {
    parts.push_back(builder.slice(x, axis, start, count));
    start = start + count;
  }
  return parts;
}

Expr mean(Builder& builder, Value x, const Extents& axes) {
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.dim(axis);
  if (is_integer(x.dtype())) return integer_mean({builder, x}, axes, max(count, 1));
  const Expr sum = Expr(builder, x).widened().reduce(Reduction::kSum, axes);
  return sum / size_as(builder, count, sum.dtype());
}

}  // namespace dg::onnx
