#include <algorithm>

#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/iteration.hpp"
#include "onnx/scope.hpp"

namespace dg::onnx {
namespace {

// A scalar in the rank that a body declares for it; some exporters use vectors of one element.
Datum as_declared(Builder& builder, Value scalar, const ValueInfo& declared) {
  return Datum::tensor(builder.reshape(scalar, Shape(declared.shape ? declared.shape->size() : 0, 1)));
}

Results import_loop(const Node& node) {
  const Graph& body = node.graph("body");
  expect(body.inputs.size() >= 2, "its body must take the number of the iteration and a condition");
  Iteration iteration{.trips = node.has_input(0) ? max(node.input_dim(0), 0) : kUnbounded,
                      .conditional = true};
  if (node.has_input(1)) iteration.trips = select(equal(node.input_dim(1), 0), 0, iteration.trips);
  for (size_t i = 2; i < node.input_count(); ++i) iteration.carried.push_back(node.datum(i));
  iteration.arguments = [&](Scope& scope, Value number, std::vector<Datum> carried) {
    Builder& builder = scope.builder();
    carried.insert(carried.begin(), {as_declared(builder, number, body.inputs[0]),
                                     as_declared(builder, builder.scalar(DType::kBool, 1), body.inputs[1])});
    return carried;
  };
  return iterate(node, iteration);
}

// A list with one entry for each of `count` tensors.
Extents setting_of_each(const Node& node, std::string_view name, size_t count) {
  Extents values = node.integers(name, Extents(count, 0));
  expect(values.size() == count, "'", name, "' has ", values.size(), " entries, but needs ", count);
  return values;
}

// Runs the body over the first axis of the `scanned` tensors. Gives the last states and the stacked items.
Values scan(const Node& node, const std::string& label, const Values& states, const Values& scanned,
            const Extents& backwards) {
  Iteration iteration{label, scanned[0].dim(0)};
  for (const Value x : scanned) {
    node.builder().require(equal(x.dim(0), iteration.trips), "the scanned inputs differ in length: {} and {}",
                           {iteration.trips, x.dim(0)});
  }
  for (const Value state : states) iteration.carried.push_back(Datum::tensor(state));
  iteration.arguments = [&](Scope& scope, Value number, std::vector<Datum> carried) {
    Builder& builder = scope.builder();
    for (size_t i = 0; i < scanned.size(); ++i) {
      const Value position = backwards[i] != 0 ? (-1 - Expr(builder, number)).value() : number;
      carried.push_back(Datum::tensor(builder.gather(scope.adopt(scanned[i]), position)));
    }
    return carried;
  };
  Values results;
  for (const Datum& result : iterate(node, iteration)) results.push_back(result.as_tensor("a state"));
  return results;
}

size_t count_states(const Node& node, size_t inputs) {
  const int64_t scanned = node.integer("num_scan_inputs");
  expect(scanned >= 1 && static_cast<size_t>(scanned) <= inputs, "'num_scan_inputs' is ", scanned,
         ", but it has ", inputs, " inputs");
  return inputs - scanned;
}

// One member of the batch in opset 8. Its items are padded with zeros to the full length.
Values scan_batch_member(const Node& node, int64_t member) {
  Builder& builder = node.builder();
  const size_t state_count = count_states(node, node.input_count() - 1);
  const auto of_member = [&](size_t input) {
    return builder.gather(node.input(input), builder.size(member));
  };
  Values states;
  Values scanned;
  for (size_t i = 1; i < node.input_count(); ++i)
    (i <= state_count ? states : scanned).push_back(of_member(i));
  for (const Value x : scanned)
    expect(x.rank() > 0, "a scanned input needs a batch axis and a sequence axis");
  const Dim full = scanned[0].dim(0);
  const Dim length = node.has_input(0) ? clamp(builder.as_dim(of_member(0)), 0, full) : full;
  for (Value& x : scanned) x = builder.slice(x, 0, 0, length);
  Values results = scan(node, cat("member ", member, ", "), states, scanned,
                        setting_of_each(node, "directions", scanned.size()));
  for (size_t i = state_count; i < results.size(); ++i) {
    results[i] = pad_axis(builder, results[i], 0, 0, full - length, builder.scalar(results[i].dtype(), 0));
  }
  return results;
}

Results import_batched_scan(const Node& node) {
  expect(node.input(1).rank() > 0, "its inputs need a batch axis");
  const int64_t batch = node.static_size(node.input(1).dim(0), "size of the batch");
  expect(batch > 0, "its batch is empty");
  constexpr int64_t kNodesOfAMember = 16;
  node.count_nodes(batch, kNodesOfAMember);
  std::vector<Values> members(node.graph("body").outputs.size());
  for (int64_t member = 0; member < batch; ++member) {
    const Values results = scan_batch_member(node, member);
    for (size_t i = 0; i < results.size(); ++i) members[i].push_back(results[i]);
  }
  Values results;
  for (const Values& parts : members) results.push_back(stack(node.builder(), parts, 0));
  return results;
}

Results import_scan(const Node& node) {
  if (node.opset() < 9) return import_batched_scan(node);
  Builder& builder = node.builder();
  const Values inputs = node.inputs();
  const auto first_scanned = inputs.begin() + count_states(node, inputs.size());
  const Values states(inputs.begin(), first_scanned);
  Values scanned(first_scanned, inputs.end());
  const Extents input_axes = setting_of_each(node, "scan_input_axes", scanned.size());
  for (size_t i = 0; i < scanned.size(); ++i) {
    scanned[i] = move_axis(builder, scanned[i], normalize_axis(input_axes[i], scanned[i].rank()), 0);
  }

  Values results =
      scan(node, "", states, scanned, setting_of_each(node, "scan_input_directions", scanned.size()));
  const size_t item_count = results.size() - states.size();
  const Extents output_axes = setting_of_each(node, "scan_output_axes", item_count);
  const Extents backwards = setting_of_each(node, "scan_output_directions", item_count);
  for (size_t i = 0; i < item_count; ++i) {
    Value& items = results[states.size() + i];
    if (backwards[i] != 0) items = builder.slice(items, 0, items.dim(0) - 1, items.dim(0), -1);
    items = move_axis(builder, items, 0, normalize_axis(output_axes[i], items.rank()));
  }
  return results;
}

}  // namespace

OperatorTable loop_operators() { return {{"Loop", import_loop}, {"Scan", import_scan}}; }

}  // namespace dg::onnx
