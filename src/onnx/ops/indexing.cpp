#include "ir/ops/indexing.hpp"

#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"

// The gathers and scatters.
namespace dg::onnx {
namespace {

using Combine = op::Scatter::Combine;

Value indices_input(const Node& node, size_t position) {
  const Expr indices = node.expr(position);
  expect(is_integer(indices.dtype()), "indices must be integers, not ", indices.dtype());
  return indices.to(DType::kI64);
}

void require_shape(Builder& builder, Value updates, const Shape& shape) {
  expect(updates.rank() == std::ssize(shape), "the updates have the shape ", updates.shape(), ", but need ",
         shape);
  for (int64_t axis = 0; axis < updates.rank(); ++axis) {
    builder.require(equal(updates.dim(axis), shape[axis]), "axis {} of the updates has size {}, but needs {}",
                    {axis, updates.dim(axis), shape[axis]});
  }
}

// Coordinates into some axes of `data`, as row numbers into `data` with those axes merged.
struct Rows {
  Value data;
  Value numbers;
};

Rows address_rows(const Node& node, int64_t batch) {
  Builder& builder = node.builder();
  const Value data = node.input(0);
  const Value coordinates = indices_input(node, 1);
  expect(batch >= 0 && batch < coordinates.rank(), "the indices have ", coordinates.rank(),
         " axes, but need more than ", batch);
  const int64_t count = node.static_size(coordinates.shape().back(), "number of coordinates");
  expect(count <= data.rank() - batch, "the indices address ", count, " axes from axis ", batch,
         " on, but the data has ", data.rank());
  const int64_t end = batch + count;
  const Shape addressed = axes_of(data.shape(), batch, end);
  const Shape merged = joined(joined(axes_of(data.shape(), 0, batch), {element_count(addressed)}),
                              axes_of(data.shape(), end, data.rank()));
  return {builder.reshape(data, merged), builder.add(op::Ravel{addressed}, {coordinates})};
}

Results import_gather(const Node& node) {
  const Value data = node.input(0);
  return node.builder().gather(data, indices_input(node, 1), node.axis("axis", data.rank(), 0));
}

Results import_gather_elements(const Node& node) {
  const Value data = node.input(0);
  return gather_elements(node.builder(), data, indices_input(node, 1), node.axis("axis", data.rank(), 0));
}

Results import_gather_nd(const Node& node) {
  const int64_t batch = node.integer("batch_dims", 0);
  const Rows rows = address_rows(node, batch);
  return node.builder().add(op::Gather{batch, batch}, {rows.data, rows.numbers});
}

Combine reduction_of(const Node& node) {
  return static_cast<Combine>(node.choice("reduction", {"none", "add", "mul", "min", "max"}));
}

// An element that takes several updates is rounded once.
Value scatter_rows(Builder& builder, Value data, Value rows, Value updates, Combine combine) {
  const DType dtype = data.dtype();
  if ((combine == Combine::kAdd || combine == Combine::kMul) && updates.dtype() == dtype) {
    data = Expr(builder, data).widened();
    updates = Expr(builder, updates).widened();
  }
  return builder.convert(builder.add(op::Scatter{combine}, {data, rows, updates}), dtype);
}

Value scatter_elements(Builder& builder, Value data, Value indices, Value updates, int64_t axis,
                       Combine combine) {
  require_shape(builder, updates, indices.shape());
  const Value offsets = builder.add(op::Locate{data.shape(), axis}, {indices});
  const Value flat = scatter_rows(builder, builder.flatten(data), builder.flatten(offsets),
                                  builder.flatten(updates), combine);
  return builder.reshape(flat, data.shape());
}

Results import_scatter_elements(const Node& node) {
  const Value data = node.input(0);
  return scatter_elements(node.builder(), data, indices_input(node, 1), node.input(2),
                          node.axis("axis", data.rank(), 0), reduction_of(node));
}

Results import_scatter_nd(const Node& node) {
  Builder& builder = node.builder();
  const Rows rows = address_rows(node, 0);
  const Shape row = axes_of(rows.data.shape(), 1, rows.data.rank());
  require_shape(builder, node.input(2), joined(rows.numbers.shape(), row));
  const Value updates = builder.reshape(node.input(2), joined({rows.numbers.count()}, row));
  const Value result =
      scatter_rows(builder, rows.data, builder.flatten(rows.numbers), updates, reduction_of(node));
  return builder.reshape(result, node.input(0).shape());
}

Results import_tensor_scatter(const Node& node) {
  Builder& builder = node.builder();
  const Value cache = node.input(0);
  const Value update = node.input(1);
  const int64_t rank = cache.rank();
  const int64_t axis = node.axis("axis", rank, -2);
  expect(axis > 0 && update.rank() == rank,
         "the cache and the update need one rank, and a batch axis before 'axis'");
  require_shape(builder, update, with_size(cache.shape(), axis, update.dim(axis)));
  Expr positions = node.expr(along_axis(builder, iota(builder, update.dim(axis)), axis, rank));
  if (node.has_input(2)) positions = positions + along_axis(builder, indices_input(node, 2), 0, rank);
  if (node.choice("mode", {"linear", "circular"}) == 1)
    positions = positions.apply(Fn::kMod, builder.size(cache.dim(axis)));
  return scatter_elements(builder, cache, builder.broadcast(positions, update.shape()), update, axis,
                          Combine::kReplace);
}

Results import_reverse_sequence(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  const int64_t batch_axis = node.axis("batch_axis", x.rank(), 1);
  const int64_t time_axis = node.axis("time_axis", x.rank(), 0);
  expect(batch_axis + time_axis == 1, "one of 'batch_axis' and 'time_axis' must be 0 and the other 1");
  const Expr lengths = node.expr(indices_input(node, 1)).reshape({x.dim(batch_axis), 1});
  const Expr time = iota(builder, x.dim(time_axis));
  const Expr source = where(time < lengths, lengths - 1 - time, time);
  const Value reversed = builder.add(op::Gather{1, 1}, {move_axis(builder, x, batch_axis, 0), source});
  return move_axis(builder, reversed, 0, batch_axis);
}

}  // namespace

OperatorTable indexing_operators() {
  return {
      {"Gather", import_gather},
      {"GatherElements", import_gather_elements},
      {"GatherND", import_gather_nd},
      {"ReverseSequence", import_reverse_sequence},
      {"Scatter", import_scatter_elements},
      {"ScatterElements", import_scatter_elements},
      {"ScatterND", import_scatter_nd},
      {"TensorScatter", import_tensor_scatter},
  };
}

}  // namespace dg::onnx
