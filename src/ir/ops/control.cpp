#include "ir/ops/control.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ir/edit.hpp"
#include "ir/evaluate.hpp"
#include "ir/infer_context.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/control_flow.hpp"
#include "ir/ops/sources.hpp"

namespace dg::op {
namespace {

bool is_input_size(const Module& module, const Dim& dim) {
  return std::ranges::count(module.input_sizes, dim) > 0;
}

// A value passed to a parameter has its type, except where the parameter's size is free.
void expect_passes(InferContext& context, const TensorType& given, const Module& module, size_t position,
                   const DimSet& inner_symbols = {}) {
  const TensorType& wanted = module.parameters[position].type();
  if (given.dtype != wanted.dtype || given.rank() != wanted.rank())
    context.expect(false, cat("a sub-module takes ", wanted, ", not ", given));
  for (int64_t axis = 0; axis < given.rank(); ++axis) {
    // A size from inside the body is compared when the next iteration binds its inputs.
    const auto is_inner = [&](const Dim& symbol) { return inner_symbols.contains(symbol); };
    if (is_input_size(module, wanted.shape[axis]) ||
        std::ranges::any_of(given.shape[axis].symbols(), is_inner))
      continue;
    context.require_equal(given.shape[axis], wanted.shape[axis], "the sizes passed to a sub-module");
  }
}

}  // namespace

Types If::infer(InferContext& context) const {
  context.expect(context.modules().size() == 2, "it needs two branches");
  for (const Module& branch : context.modules()) {
    context.expect_inputs(branch.parameters.size());
    context.expect(branch.input_sizes.empty(), "a branch has no input sizes");
    for (size_t i = 0; i < context.input_count(); ++i) expect_passes(context, context.input(i), branch, i);
  }
  const Values& then = context.modules()[0].outputs;
  const Values& otherwise = context.modules()[1].outputs;
  context.expect(then.size() == otherwise.size(), "the branches differ in their number of results");
  Types results;
  for (size_t i = 0; i < then.size(); ++i) {
    if (then[i].dtype() != otherwise[i].dtype() || then[i].rank() != otherwise[i].rank())
      context.expect(false, cat("one branch gives ", then[i].type(), " and the other ", otherwise[i].type()));
    TensorType& type = results.emplace_back(then[i].type());
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      type.shape[axis] = select(condition, then[i].dim(axis), otherwise[i].dim(axis));
    }
  }
  return results;
}

Traits If::traits(const Instruction& instruction) {
  return {Precision::kSensitive, std::vector<Read>(instruction.inputs.size(), {Read::From::kMemory}),
          any_can_fault(instruction.modules[0]) || any_can_fault(instruction.modules[1])};
}

void If::evaluate(EvalContext& context) const {
  const Module& branch = context.instruction.modules[choose_branch(context.instruction, context.sizes)];
  context.results = dg::evaluate(branch, context.inputs, context.sizes, context.observer);
}

Types Loop::infer(InferContext& context) const {
  context.expect(context.modules().size() == 1, "it needs one body");
  const Module& body = context.modules()[0];
  context.expect(carried >= 0 && static_cast<size_t>(carried) <= context.input_count() &&
                     std::ssize(body.outputs) > carried &&
                     body.parameters.size() == context.input_count() + 1,
                 "the body's inputs and outputs do not suit it");
  context.expect(body.parameters[0].type() == TensorType{DType::kI64} &&
                     body.outputs[0].type() == TensorType{DType::kBool},
                 "the body must take an i64 scalar first, and give a bool scalar first");
  for (size_t i = 0; i < context.input_count(); ++i) expect_passes(context, context.input(i), body, i + 1);

  const DimSet inner = to_dim_set(defined_symbols(body));
  const auto varies = [&](const Dim& size) {
    return std::ranges::any_of(size.symbols(), [&](const Dim& symbol) { return inner.contains(symbol); });
  };
  Types results;
  for (int64_t i = 1; i <= carried; ++i) {
    expect_passes(context, body.outputs[i].type(), body, i, inner);
    for (Dim& size : results.emplace_back(body.parameters[i].type()).shape) {
      if (varies(size)) size = context.new_size(kLargestSize);
    }
  }
  if (std::ssize(body.outputs) == carried + 1) return results;
  const bool never_stops_early = !may_stop_early(body) && trips != kUnbounded;
  // The number of iterations and each size of each item get a symbol even where the types do without it, so
  // that the users of these symbols stay right when the body is simplified.
  const Dim counted = context.new_size(min(trips, kLargestSize));
  for (size_t i = carried + 1; i < body.outputs.size(); ++i) {
    Shape shape = {never_stops_early ? max(trips, 0) : counted};
    for (const Dim& size : body.outputs[i].shape()) {
      const Dim symbol = context.new_size(kLargestSize);
      shape.push_back(varies(size) ? symbol : size);
    }
    results.push_back({body.outputs[i].dtype(), shape});
  }
  return results;
}

Traits Loop::traits(const Instruction& instruction) {
  // It might also never end.
  return {Precision::kSensitive, std::vector<Read>(instruction.inputs.size(), {Read::From::kMemory}), true};
}

void Loop::evaluate(EvalContext& context) const {
  const auto iterate = [&](std::span<const Tensor> arguments) {
    const std::vector<Tensor> outputs =
        dg::evaluate(context.instruction.modules[0], arguments, context.sizes, context.observer);
    return LoopDriver::Iteration{outputs[0].int_at(0) != 0, {outputs.begin() + 1, outputs.end()}};
  };
  context.results = drive_loop(context.instruction, context.inputs, context.sizes, {iterate, stack_on_host});
}

bool may_stop_early(const Module& body) { return uniform_value(body.outputs[0]) != 1.0; }

bool is_map(const Instruction& loop) {
  const Loop& op = *loop.as<Loop>();
  return op.carried == 0 && op.trips != kUnbounded && !may_stop_early(loop.modules[0]);
}

std::vector<CarriedSize> carried_sizes(const Instruction& loop) {
  const Module& body = loop.modules[0];
  DimSet unseen = to_dim_set(body.input_sizes);
  std::vector<CarriedSize> sizes;
  for (int64_t i = 0; i < std::ssize(loop.inputs); ++i) {
    const Value before = body.parameters[i + 1];
    const Value after = i < loop.as<Loop>()->carried ? body.outputs[i + 1] : before;
    for (int64_t axis = 0; axis < before.rank(); ++axis) {
      if (unseen.erase(before.dim(axis)) > 0)
        sizes.push_back({before.dim(axis), loop.inputs[i].dim(axis), after.dim(axis)});
    }
  }
  return sizes;
}

}  // namespace dg::op
