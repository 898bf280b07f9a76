#include "ir/ops/selection.hpp"

#include "ir/ops/indexing.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"

// Operators whose result has a size that depends on data.
namespace dg::onnx {
namespace {

Value true_positions(Builder& builder, Value mask) { return builder.add(op::NonZero{}, {mask}); }

Results import_non_zero(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = node.expr(0);
  const Value offsets = true_positions(builder, builder.flatten(x.to(DType::kBool)));
  if (x.rank() == 0) return builder.filled({DType::kI64, {0, offsets.dim(0)}}, 0);
  return builder.transpose(builder.add(op::Unravel{x.shape()}, {offsets}), {1, 0});
}

Results import_compress(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.has("axis") ? node.input(0) : builder.flatten(node.input(0));
  const int64_t axis = node.axis("axis", x.rank(), 0);
  const Value mask = builder.flatten(node.input(1));
  const Value fitted = builder.slice(mask, 0, 0, min(mask.dim(0), x.dim(axis)));
  return builder.gather(x, true_positions(builder, fitted), axis);
}

Results import_top_k(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  const int64_t axis = node.axis("axis", x.rank(), -1);
  const Dim k = node.has("k") ? node.integer("k") : node.input_dim(1);
  const Dim& size = x.dim(axis);
  builder.require(both(less_equal(0, k), less_equal(k, size)), "k is {}, but axis {} has {} elements",
                  {k, axis, size});
  return builder.add_instruction(op::TopK{axis, clamp(k, 0, size), node.flag("largest", true)}, {x})
      .results();
}

Results import_non_max_suppression(const Node& node) {
  Builder& builder = node.builder();
  const auto as_f32 = [&](size_t position) { return node.expr(position).to(DType::kF32); };
  Values inputs = {as_f32(0), as_f32(1),
                   node.has_elements(3) ? as_scalar(builder, as_f32(3)) : builder.scalar(DType::kF32, 0)};
  if (node.has_elements(4)) inputs.push_back(as_scalar(builder, as_f32(4)));
  const Dim per_class = node.has_elements(2) ? max(node.input_dim(2), 0) : 0;
  return builder.add(op::Nms{.per_class = per_class, .centered = node.flag("center_point_box")}, inputs);
}

// The order that sorts a vector; equal elements keep theirs.
Value sorting_order(Builder& builder, Value keys) {
  if (keys.dtype() == DType::kBool) keys = builder.convert(keys, DType::kU8);
  return builder.add_instruction(op::TopK{0, keys.dim(0), false}, {keys}).result(1);
}

// The same for the rows of a matrix, by one stable sort for each column from the last to the first.
Value row_order(const Node& node, Value rows) {
  Builder& builder = node.builder();
  const int64_t columns = node.static_size(rows.dim(1), "size of a slice");
  node.count_nodes(columns, 8);
  if (columns == 0) return iota(builder, rows.dim(0));
  Value order;
  for (int64_t column = columns - 1; column >= 0; --column) {
    const Value keys = builder.flatten(builder.slice(rows, 1, column, 1));
    order = order ? builder.gather(order, sorting_order(builder, builder.gather(keys, order)))
                  : sorting_order(builder, keys);
  }
  return order;
}

// The vector that has values[i] at permutation[i].
Value unpermute(Builder& builder, Value values, Value permutation) {
  return builder.add(op::Scatter{}, {builder.filled(values.type(), 0), permutation, values});
}

struct Groups {
  Value first;   // for each group of equal rows, the first of them
  Value of_row;  // for each row, its group
  Value counts;
};

Groups group_in_sorted_order(const Node& node, Value rows) {
  Builder& builder = node.builder();
  const Value order = row_order(node, rows);
  const Expr position = iota(builder, rows.dim(0));
  // The sort of one column gives its keys too.
  const bool has_keys = rows.dim(1) == 1 && order.as<op::TopK>() != nullptr;
  const Expr sorted = node.expr(has_keys ? builder.reshape(order.instruction->result(0), rows.shape())
                                         : builder.gather(rows, order));
  const Expr differs = !equals(sorted, builder.gather(sorted, maximum(position - 1, 0)));
  const Expr opens = equals(position, 0) |
                     builder.flatten(rows.dim(1) == 1 ? differs : differs.reduce(Reduction::kMax, {1}));
  const Value starts = true_positions(builder, opens);
  const Value ends =
      builder.slice(builder.concat({starts, builder.sizes({rows.dim(0)})}, 0), 0, 1, starts.dim(0));
  const Expr group = node.expr(builder.add(op::Cumulate{}, {opens.to(DType::kI64)})) - 1;
  return {builder.gather(order, starts), unpermute(builder, group, order), node.expr(ends) - starts};
}

Groups in_order_of_appearance(Builder& builder, const Groups& sorted) {
  const Value order = sorting_order(builder, sorted.first);
  const Value new_numbers = unpermute(builder, iota(builder, order.dim(0)), order);
  return {builder.gather(sorted.first, order), builder.gather(new_numbers, sorted.of_row),
          builder.gather(sorted.counts, order)};
}

Results import_unique(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.has("axis") ? node.input(0) : builder.flatten(node.input(0));
  const int64_t axis = node.axis("axis", x.rank(), 0);
  const Value rows = builder.reshape(move_axis(builder, x, axis, 0),
                                     {x.dim(axis), element_count(with_size(x.shape(), axis, 1))});
  Groups groups = group_in_sorted_order(node, rows);
  if (!node.flag("sorted", true)) groups = in_order_of_appearance(builder, groups);
  return Values{builder.gather(x, groups.first, axis), groups.first, groups.of_row, groups.counts};
}

}  // namespace

OperatorTable selection_operators() {
  return {
      {"Compress", import_compress}, {"NonMaxSuppression", import_non_max_suppression},
      {"NonZero", import_non_zero},  {"TopK", import_top_k},
      {"Unique", import_unique},
  };
}

}  // namespace dg::onnx
