#include "onnx/ops/iteration.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ir/ops/control.hpp"
#include "ir/ops/sources.hpp"
#include "onnx/lowering.hpp"
#include "onnx/ops/sequence.hpp"
#include "onnx/scope.hpp"

namespace dg::onnx {
namespace {

using Kind = Datum::Kind;

// The outputs of one iteration.
struct Step {
  Value go_on;
  std::vector<Datum> carried;
  Values items;
};

Step run_body(Scope& scope, const Iteration& iteration, Value number, const std::vector<Datum>& carried) {
  Builder& builder = scope.builder();
  const std::vector<Datum> outputs = scope.run(iteration.arguments(scope, number, carried));
  auto next = outputs.begin();
  Step step;
  step.go_on = iteration.conditional ? as_scalar(builder, next++->as_tensor("the condition"))
                                     : builder.scalar(DType::kBool, 1);
  expect(step.go_on.dtype() == DType::kBool, "the body's condition must be bool, not ", step.go_on.dtype());
  step.carried.assign(next, next + std::ssize(carried));
  for (next += std::ssize(carried); next != outputs.end(); ++next)
    step.items.push_back(next->as_tensor("a scan output"));
  return step;
}

// The position of a carried tensor, and an axis whose size changes between iterations.
using FreeSizes = std::set<std::pair<size_t, int64_t>>;

// One attempt at a loop's sub-module. Carried tensors are its parameters. A carried sequence may only grow.
// What each iteration appends to it is stacked or, if it varies in size, joined to a further carried tensor.
// Throws NeedsInlining for a body that does more.
class LoopBody {
 public:
  LoopBody(const Node& node, const Iteration& iteration, const FreeSizes& free)
      : node_(node), iteration_(iteration) {
    body_.trip = body_.module.add_parameter("", {DType::kI64});
    for (size_t i = 0; i < iteration.carried.size(); ++i) inputs_.push_back(carry_in(i, free));
    Scope scope(node, node.graph("body"), iteration.label + "body", &body_);
    step_ = run_body(scope, iteration, body_.trip, inputs_);
    for (size_t i = 0; i < inputs_.size(); ++i) expect_same_form(inputs_[i], step_.carried[i]);
  }

  // Adds the sizes that turned out to change; false if there is no new one.
  bool find_free_sizes(FreeSizes& free) const {
    const size_t before = free.size();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].kind != Kind::kTensor) continue;
      const Value in = inputs_[i].values[0];
      for (int64_t axis = 0; axis < in.rank(); ++axis) {
        if (!provably_equal(in.dim(axis), step_.carried[i].values[0].dim(axis))) free.emplace(i, axis);
      }
    }
    return free.size() > before;
  }

  std::vector<Datum> add_loop() {
    Values inputs;
    Values outputs = {step_.go_on};
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].kind != Kind::kTensor) continue;
      inputs.push_back(iteration_.carried[i].values[0]);
      outputs.push_back(step_.carried[i].values[0]);
    }
    Values stacked = step_.items;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].kind == Kind::kTensor || step_.carried[i].values.size() == 1) continue;
      const Values appended(step_.carried[i].values.begin() + 1, step_.carried[i].values.end());
      const std::optional<int64_t> axis = varying_axis(iteration_.carried[i], appended);
      if (axis) pieces_[i] = {in_pieces(iteration_.carried[i], appended[0].type(), *axis), inputs.size()};
      stacked.push_back(axis ? carry_pieces(pieces_[i].earlier, appended, inputs, outputs)
                             : stack(body_.builder, appended, 0));
    }
    const op::Loop loop{iteration_.trips, std::ssize(inputs)};
    inputs.insert(inputs.end(), body_.adopted().begin(), body_.adopted().end());
    outputs.insert(outputs.end(), stacked.begin(), stacked.end());
    std::vector<Module> modules;
    modules.push_back(body_.finish(outputs));
    return carry_out(node_.builder().add_instruction(loop, inputs, std::move(modules)), loop.carried);
  }

 private:
  Datum carry_in(size_t position, const FreeSizes& free) {
    const Datum& initial = iteration_.carried[position];
    if (initial.kind == Kind::kSequence || initial.kind == Kind::kStack || initial.kind == Kind::kPieces) {
      return {Kind::kGrowing, {body_.builder.size(static_cast<int64_t>(position))}};
    }
    if (initial.kind != Kind::kTensor) throw NeedsInlining{};
    TensorType type = initial.values[0].type();
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (!free.contains({position, axis})) continue;
      type.shape[axis] = body_.module.input_sizes.emplace_back(Dim::symbol("carried", {0, op::kLargestSize}));
    }
    return Datum::tensor(body_.module.add_parameter("", type));
  }

  static void expect_same_form(const Datum& in, const Datum& out) {
    if (out.kind != in.kind) throw NeedsInlining{};
    const Value first = in.values[0];
    const Value last = out.values[0];
    if (in.kind == Kind::kGrowing ? last != first : last.rank() != first.rank()) throw NeedsInlining{};
    expect(last.dtype() == first.dtype(), "the body turns a carried ", first.dtype(), " into ", last.dtype());
  }

  // The one axis on which the sequence's elements may differ, if any.
  std::optional<int64_t> varying_axis(const Datum& initial, const Values& appended) const {
    const TensorType& first = appended[0].type();
    std::set<int64_t> varying;
    const auto compare = [&](const TensorType& other) {
      if (other.dtype != first.dtype || other.rank() != first.rank()) throw NeedsInlining{};
      for (int64_t axis = 0; axis < first.rank(); ++axis) {
        if (!provably_equal(other.shape[axis], first.shape[axis]) ||
            !body_.known_outside({first.shape[axis]}))
          varying.insert(axis);
      }
    };
    for (const Value value :
         initial.kind == Kind::kSequence ? followed_by(appended, initial.values) : appended)
      compare(value.type());
    if (initial.kind != Kind::kSequence) {
      const Value all = initial.values[0];
      compare({all.dtype(), axes_of(all.shape(), initial.kind == Kind::kStack ? 1 : 0, all.rank())});
    }
    if (initial.kind == Kind::kPieces) varying.insert(initial.axis);
    if (varying.size() > 1) throw NeedsInlining{};
    return varying.empty() ? std::nullopt : std::optional(*varying.begin());
  }

  static Value sizes_on(Builder& builder, const Values& elements, int64_t axis) {
    Shape sizes;
    for (const Value element : elements) sizes.push_back(element.dim(axis));
    return builder.sizes(sizes);
  }

  Datum in_pieces(const Datum& sequence, TensorType element, int64_t axis) const {
    if (sequence.kind == Kind::kPieces) return sequence;
    Builder& builder = node_.builder();
    const Values elements = elements_of(node_, sequence);
    element.shape[axis] = 0;
    return as_pieces(builder, elements.empty() ? builder.filled(element, 0) : builder.concat(elements, axis),
                     axis, sizes_on(builder, elements, axis));
  }

  // Returns the sizes of the pieces that one iteration appends.
  Value carry_pieces(const Datum& earlier, const Values& appended, Values& inputs, Values& outputs) {
    TensorType type = earlier.values[0].type();
    type.shape[earlier.axis] =
        body_.module.input_sizes.emplace_back(Dim::symbol("carried", {0, op::kLargestSize}));
    const Value before = body_.module.add_parameter("", type);
    // The carried parameters come before the adopted ones.
    Values& parameters = body_.module.parameters;
    std::rotate(parameters.begin() + 1 + std::ssize(inputs), parameters.end() - 1, parameters.end());
    inputs.push_back(earlier.values[0]);
    outputs.push_back(body_.builder.concat(followed_by({before}, appended), earlier.axis));
    return sizes_on(body_.builder, appended, earlier.axis);
  }

  // `appended` is [iterations, elements of each, ...].
  Datum extended(const Datum& initial, Value appended) const {
    Builder& builder = node_.builder();
    Values parts = initial.values;
    if (initial.kind == Kind::kSequence && !parts.empty()) parts = {stack(builder, parts, 0)};
    const Shape element = axes_of(appended.shape(), 2, appended.rank());
    parts.push_back(builder.reshape(appended, joined({appended.dim(0) * appended.dim(1)}, element)));
    return {Kind::kStack, {builder.concat(parts, 0)}};
  }

  // The loop gives the carried tensors, the items, and then what was appended to sequences.
  std::vector<Datum> carry_out(const Instruction& loop, size_t tensors) const {
    std::vector<Datum> results = iteration_.carried;
    size_t next_tensor = 0;
    size_t next_appended = tensors + step_.items.size();
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].kind == Kind::kTensor) {
        results[i] = Datum::tensor(loop.result(next_tensor++));
      } else if (const auto found = pieces_.find(i); found != pieces_.end()) {
        Builder& builder = node_.builder();
        const auto& [earlier, result] = found->second;
        const Value sizes =
            builder.concat({earlier.values[1], builder.flatten(loop.result(next_appended++))}, 0);
        results[i] = as_pieces(builder, loop.result(result), earlier.axis, sizes);
      } else if (step_.carried[i].values.size() > 1) {
        results[i] = extended(results[i], loop.result(next_appended++));
      }
    }
    for (size_t i = 0; i < step_.items.size(); ++i)
      results.push_back(Datum::tensor(loop.result(tensors + i)));
    return results;
  }

  struct Pieces {
    Datum earlier;
    size_t result = 0;  // of the loop
  };

  const Node& node_;
  const Iteration& iteration_;
  SubModule body_;
  std::vector<Datum> inputs_;
  Step step_;
  std::map<size_t, Pieces> pieces_;  // by carried position
};

// Carried sizes are taken to stay the same until the body shows otherwise.
std::vector<Datum> import_rolled(const Node& node, const Iteration& iteration) {
  for (FreeSizes free;;) {
    LoopBody body(node, iteration, free);
    if (!body.find_free_sizes(free)) return body.add_loop();
  }
}

// With no iteration, only the body's declaration tells the type of an item.
Value no_items(Builder& builder, const ValueInfo& declared) {
  Extents extents = {0};
  for (const ValueInfo::Size& size : declared.shape.value_or(std::vector<ValueInfo::Size>())) {
    extents.push_back(size.value.value_or(0));
  }
  return builder.constant(Tensor(declared.dtype, extents));
}

std::vector<Datum> import_unrolled(const Node& node, const Iteration& iteration, size_t first_item) {
  Builder& builder = node.builder();
  const Graph& body = node.graph("body");
  const int64_t trips = node.static_size(iteration.trips, "number of iterations");
  std::vector<Datum> results = iteration.carried;
  std::vector<Values> items(body.outputs.size() - first_item);
  for (int64_t number = 0; number < trips; ++number) {
    Scope scope(node, body, cat(iteration.label, "iteration ", number));
    const Step step = run_body(scope, iteration, builder.size(number), results);
    results = step.carried;
    for (size_t i = 0; i < items.size(); ++i) items[i].push_back(step.items[i]);
    if (number + 1 < trips && scope.contents(step.go_on, "(whether to go on)").int_at(0) == 0) break;
  }
  for (size_t i = 0; i < items.size(); ++i) {
    results.push_back(Datum::tensor(items[i].empty() ? no_items(builder, body.outputs[first_item + i])
                                                     : stack(builder, items[i], 0)));
  }
  return results;
}

}  // namespace

std::vector<Datum> iterate(const Node& node, const Iteration& iteration) {
  const size_t first_item = iteration.carried.size() + (iteration.conditional ? 1 : 0);
  const size_t outputs = node.graph("body").outputs.size();
  expect(outputs >= first_item, "its body has ", outputs, " outputs, but needs at least ", first_item);
  try {
    return import_rolled(node, iteration);
  } catch (const NeedsInlining&) {
    return import_unrolled(node, iteration, first_item);
  } catch (const NeedsValue&) {
    throw;
  } catch (const ModelError&) {
    // A body that can never be valid does no harm in a loop that does not run.
    if (provably(less(0, iteration.trips))) throw;
    return import_unrolled(node, iteration, first_item);
  }
}

}  // namespace dg::onnx
