#include "onnx/ops/sequence.hpp"

#include <algorithm>

#include "ir/known_values.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/scope.hpp"

// Sequences and optionals. They never reach the IR: a sequence is a list of values, or one tensor that holds
// them all.
namespace dg::onnx {
namespace {

using Kind = Datum::Kind;

Datum sequence_of(Values elements) { return {Kind::kSequence, std::move(elements)}; }

// A position that may count from the end. `past_end` also allows the one after the last element.
int64_t static_position(const Node& node, size_t input, int64_t length, bool past_end = false) {
  const int64_t position = node.static_size(node.input_dim(input), "position");
  expect(position >= -length && position < length + (past_end ? 1 : 0), "position ", position,
         " is outside a sequence of ", length, " elements");
  return position < 0 ? position + length : position;
}

Value piece_at(Builder& builder, const Datum& pieces, Value position) {
  const Value whole = pieces.values[0];
  const Dim& size = whole.dim(pieces.axis);
  const Dim start = clamp(builder.as_dim(builder.gather(pieces.values[2], position)), 0, size);
  const Dim count = clamp(builder.as_dim(builder.gather(pieces.values[1], position)), 0, size - start);
  return builder.slice(whole, pieces.axis, start, count);
}

// For sizes whose number is known only at run time.
Datum split_by_sizes(const Node& node, Value x, int64_t axis, const Expr& sizes) {
  Builder& builder = node.builder();
  const Dim count = sizes.value().count();
  const std::optional<double> each = uniform_value(node.input(1));
  const bool is_even = each && *each >= 0 && *each < op::kLargestSize;
  const Dim total =
      is_even ? count * static_cast<int64_t>(*each) : builder.as_dim(sizes.reduce(Reduction::kSum, {0}));
  builder.require(equal(total, x.dim(axis)), "the parts add up to {}, but axis {} has size {}",
                  {total, axis, x.dim(axis)});
  if (is_even) {
    const Shape cut = joined(joined(axes_of(x.shape(), 0, axis), {count, static_cast<int64_t>(*each)}),
                             axes_of(x.shape(), axis + 1, x.rank()));
    return {Kind::kStack, {move_axis(builder, builder.reshape(x, cut), axis, 0)}};
  }
  const Dim least = builder.as_dim(minimum(sizes.reduce(Reduction::kMin, {0}), 0));
  builder.require(equal(least, 0), "a part has the size {}", {least});
  return as_pieces(builder, x, axis, sizes);
}

Results import_sequence_empty(const Node&) { return sequence_of({}); }
Results import_sequence_construct(const Node& node) { return sequence_of(node.inputs()); }

Results import_sequence_length(const Node& node) {
  const Datum sequence = node.datum(0);
  if (sequence.kind == Kind::kPieces) return node.builder().size(sequence.values[1].count());
  return node.builder().size(sequence.kind == Kind::kStack ? sequence.values[0].dim(0)
                                                           : std::ssize(elements_of(node, sequence)));
}

Results import_sequence_insert(const Node& node) {
  Datum sequence = node.datum(0);
  if (sequence.kind != Kind::kGrowing || node.has_input(2))
    sequence = sequence_of(elements_of(node, sequence));
  const int64_t length = std::ssize(sequence.values);
  const int64_t position = node.has_input(2) ? static_position(node, 2, length, true) : length;
  sequence.values.insert(sequence.values.begin() + position, node.input(1));
  return sequence;
}

Results import_sequence_erase(const Node& node) {
  Values elements = elements_of(node, node.datum(0));
  const int64_t length = std::ssize(elements);
  expect(length > 0, "the sequence is empty");
  elements.erase(elements.begin() + (node.has_input(1) ? static_position(node, 1, length) : length - 1));
  return sequence_of(elements);
}

Results import_sequence_at(const Node& node) {
  Builder& builder = node.builder();
  const Datum sequence = node.datum(0);
  const Expr position = node.expr(as_scalar(builder, node.input(1))).to(DType::kI64);
  if (sequence.kind == Kind::kStack) return builder.gather(sequence.values[0], position);
  if (sequence.kind == Kind::kPieces) return piece_at(builder, sequence, position);
  const Values elements = elements_of(node, sequence);
  if (!elements.empty() && !node.input_dim(1).is_constant() && are_alike(elements)) {
    return builder.gather(stack(builder, elements, 0), position);
  }
  return elements[static_position(node, 1, std::ssize(elements))];
}

Results import_concat_from_sequence(const Node& node) {
  Builder& builder = node.builder();
  const Datum sequence = node.datum(0);
  const bool new_axis = node.flag("new_axis");
  if (sequence.kind == Kind::kStack) {
    const Value rows = sequence.values[0];
    const Shape element = axes_of(rows.shape(), 1, rows.rank());
    const int64_t axis = node.axis("axis", new_axis ? rows.rank() : rows.rank() - 1);
    const Value stacked = move_axis(builder, rows, 0, axis);
    return new_axis ? stacked
                    : builder.reshape(stacked, with_size(element, axis, rows.dim(0) * element[axis]));
  }
  if (sequence.kind == Kind::kPieces && !new_axis &&
      node.axis("axis", sequence.values[0].rank()) == sequence.axis)
    return sequence.values[0];
  const Values elements = elements_of(node, sequence);
  expect(!elements.empty(), "the sequence is empty");
  const int64_t axis = node.axis("axis", elements[0].rank() + (new_axis ? 1 : 0));
  return new_axis ? stack(builder, elements, axis) : builder.concat(elements, axis);
}

Results import_split_to_sequence(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  const int64_t axis = node.axis("axis", x.rank(), 0);
  if (!node.has_input(1)) {
    const Value rows = move_axis(builder, x, axis, 0);
    return Datum{Kind::kStack, {node.flag("keepdims", true) ? unsqueeze(builder, rows, {axis + 1}) : rows}};
  }
  if (node.input(1).rank() == 1 && !node.input(1).count().is_constant()) {
    expect(is_integer(node.input(1).dtype()), "the sizes must be integers, not ", node.input(1).dtype());
    return split_by_sizes(node, x, axis, node.expr(1).to(DType::kI64));
  }
  if (node.input(1).rank() > 0) {
    const std::vector<Dim> given = node.input_dims(1, most_nodes());
    node.count_nodes(std::ssize(given));
    return sequence_of(split(builder, x, axis, given));
  }
  const Dim part = node.input_dim(1);
  builder.require(less(0, part), "the size of a part is {}, but must be positive", {part});
  const int64_t count = node.static_size(ceil_div(x.dim(axis), max(part, 1)), "number of parts");
  node.count_nodes(count);
  std::vector<Dim> sizes(count, part);
  if (count > 0) sizes.back() = x.dim(axis) - (count - 1) * part;
  return sequence_of(split(builder, x, axis, sizes));
}

Results import_sequence_map(const Node& node) {
  const Graph& body = node.graph("body");
  const size_t length = elements_of(node, node.datum(0)).size();
  std::vector<Datum> inputs = node.data();
  for (Datum& input : inputs) {
    if (input.kind == Kind::kTensor) continue;
    input = sequence_of(elements_of(node, input));
    expect(input.values.size() == length, "its sequences differ in length: ", length, " and ",
           input.values.size());
  }
  std::vector<Datum> results(body.outputs.size(), sequence_of({}));
  for (size_t i = 0; i < length; ++i) {
    std::vector<Datum> arguments;
    for (const Datum& input : inputs)
      arguments.push_back(input.kind == Kind::kTensor ? input : Datum::tensor(input.values[i]));
    const std::vector<Datum> outputs = Scope(node, body, cat("element ", i)).run(arguments);
    for (size_t k = 0; k < outputs.size(); ++k)
      results[k].values.push_back(outputs[k].as_tensor("an output of its body"));
  }
  return results;
}

Results import_optional(const Node& node) { return node.datum(0); }
Results import_optional_has_element(const Node& node) {
  return node.builder().scalar(DType::kBool, node.has_input(0) ? 1 : 0);
}

Results import_optional_get_element(const Node& node) {
  expect(node.has_input(0), "the optional is empty");
  return node.datum(0);
}

}  // namespace

Datum as_pieces(Builder& builder, Value whole, int64_t axis, Value sizes) {
  return {.kind = Kind::kPieces,
          .values = {whole, sizes, builder.add(op::Cumulate{.exclusive = true}, {sizes})},
          .axis = axis};
}

Values cut_pieces(Builder& builder, const Datum& pieces, int64_t count) {
  Values elements;
  for (int64_t i = 0; i < count; ++i) elements.push_back(piece_at(builder, pieces, builder.size(i)));
  return elements;
}

Values elements_of(const Node& node, const Datum& sequence) {
  if (sequence.kind == Kind::kPieces) {
    const int64_t count = node.static_size(sequence.values[1].count(), "length of a sequence");
    node.count_nodes(count, kNodesOfAPiece);
    return cut_pieces(node.builder(), sequence, count);
  }
  if (sequence.kind == Kind::kSequence) return sequence.values;
  if (sequence.kind == Kind::kGrowing) throw NeedsInlining{};
  expect(sequence.kind == Kind::kStack, "it needs a sequence");
  Builder& builder = node.builder();
  const Value rows = sequence.values[0];
  const int64_t length = node.static_size(rows.dim(0), "length of a sequence");
  node.count_nodes(length, 2);
  Values elements;
  for (int64_t i = 0; i < length; ++i)
    elements.push_back(squeeze(builder, builder.slice(rows, 0, i, 1), {0}));
  return elements;
}

bool are_alike(const Values& values) {
  return std::ranges::all_of(values, [&](Value value) {
    return value.dtype() == values[0].dtype() && provably_equal(value.shape(), values[0].shape());
  });
}

OperatorTable sequence_operators() {
  return {
      {"ConcatFromSequence", import_concat_from_sequence},
      {"Optional", import_optional},
      {"OptionalGetElement", import_optional_get_element},
      {"OptionalHasElement", import_optional_has_element},
      {"SequenceAt", import_sequence_at},
      {"SequenceConstruct", import_sequence_construct},
      {"SequenceEmpty", import_sequence_empty},
      {"SequenceErase", import_sequence_erase},
      {"SequenceInsert", import_sequence_insert},
      {"SequenceLength", import_sequence_length},
      {"SequenceMap", import_sequence_map},
      {"SplitToSequence", import_split_to_sequence},
  };
}

}  // namespace dg::onnx
