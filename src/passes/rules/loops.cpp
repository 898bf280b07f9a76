// Loops that carry more than they need. One that carries nothing and knows its trips is a map.

#include <algorithm>

#include "ir/edit.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/movement.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// What a loop's symbols become: the sizes of the results that replace its own. The body keeps its symbols.
std::vector<Dim> symbols_after(const Instruction& loop, const Values& results) {
  const auto carried = static_cast<size_t>(loop.as<op::Loop>()->carried);
  std::vector<Dim> symbols = defined_symbols(loop);
  auto next = symbols.begin();
  for (size_t i = 0; i < results.size(); ++i) {
    for (int64_t axis = i > carried ? 1 : 0; axis < results[i].rank(); ++axis) {
      if (i >= carried || (next != symbols.end() && *next == loop.types[i].shape[axis]))
        *next++ = results[i].dim(axis);
    }
  }
  return symbols;
}

Values add_loop(Rewriter& rw, const op::Loop& loop, const Values& inputs, Module body) {
  std::vector<Module> modules;
  modules.push_back(std::move(body));
  return rw.add_instruction(loop, inputs, std::move(modules)).results();
}

// Whether all that the body does with a carried value is to append a fixed number of rows to it.
bool only_appends(const Module& body, size_t carried) {
  const Value before = body.parameters[carried + 1];
  const Value after = body.outputs[carried + 1];
  const auto* concat = after.as<op::Concat>();
  if (concat == nullptr || concat->axis != 0 || after.instruction->inputs.size() != 2 ||
      after.input(0) != before || !after.input(1).dim(0).is_constant()) {
    return false;
  }
  const auto is_free = [&](const Dim& size) { return std::ranges::count(body.input_sizes, size) > 0; };
  const auto needs_length = [&](const auto& instruction) {
    return instruction.get() != before.instruction && instruction.get() != after.instruction &&
           std::ranges::count(used_symbols(*instruction), before.dim(0)) > 0;
  };
  const Users users = find_users(body);
  return is_free(before.dim(0)) && std::ranges::count_if(before.shape(), is_free) == 1 &&
         users.at(before).size() == 1 && users.at(after).size() == 1 &&
         std::ranges::none_of(body.instructions, needs_length);
}

// The body with the appended rows as its last item to stack, in place of the carried value.
Module stacking_body(const Module& appending, size_t carried) {
  Module body = appending.clone();
  const Value before = body.parameters[carried + 1];
  const Value rows = body.outputs[carried + 1].input(1);
  Builder builder(body, Builder::OnImpossible::kCheckAtRunTime);
  builder.origins = body.outputs[carried + 1].instruction->origins;
  body.outputs.erase(body.outputs.begin() + carried + 1);
  body.outputs.push_back(builder.reshape(rows, with_axis(before.shape(), 0, rows.dim(0))));
  std::erase(body.parameters, before);
  std::erase(body.input_sizes, before.dim(0));
  tidy(body);
  return body;
}

// Appending copies all earlier rows in every iteration, and leaves the result without a bound.
Rewrite stack_appended(Rewriter& rw, const Match& m) {
  op::Loop loop = *m.root.as<op::Loop>();
  int64_t carried = 0;
  while (carried < loop.carried && !only_appends(m.root.modules[0], carried)) ++carried;
  if (carried == loop.carried--) return decline();

  Values inputs = m.root.inputs;
  inputs.erase(inputs.begin() + carried);
  Values results = add_loop(rw, loop, inputs, stacking_body(m.root.modules[0], carried));
  const Value stacked = results.back();
  const Shape rows = joined({stacked.dim(0) * stacked.dim(1)}, axes_of(stacked.shape(), 2, stacked.rank()));
  results.pop_back();
  results.insert(results.begin() + carried, rw.concat({m.input(carried), rw.reshape(stacked, rows)}, 0));
  return {results, symbols_after(m.root, results)};
}

// What the body adds to a carried value in each trip, if it does no more.
std::optional<int64_t> step_of(const Module& body, size_t carried) {
  const Value before = body.parameters[carried + 1];
  const Value after = before_reshapes(body.outputs[carried + 1]);
  if (body.outputs[carried + 1].type() != before.type()) return std::nullopt;
  if (after == before) return 0;
  if (!is_integer(before.dtype()) || before.count() != 1 || !is_function(after, Fn::kAdd))
    return std::nullopt;
  for (const size_t side : {0, 1}) {
    const std::optional<std::vector<Dim>> step = tracked_elements(after.input(1 - side));
    if (before_reshapes(after.input(side)) == before && step && step->front().is_constant())
      return step->front().constant();
  }
  return std::nullopt;
}

Value after_steps(Builder& builder, Value start, int64_t step, Value trips) {
  if (step != 1) trips = builder.apply(Fn::kMul, {trips, builder.size(step)});
  return builder.apply(Fn::kAdd, {start, builder.convert(trips, start.dtype())});
}

// The body with a carried value's start as its last input.
Module counting_body(const Module& carrying, size_t carried, int64_t step) {
  Module body = carrying.clone();
  const Value before = body.parameters[carried + 1];
  const Value start = body.add_parameter("", before.type());
  Builder builder(body, Builder::OnImpossible::kCheckAtRunTime);
  builder.origins = body.outputs[carried + 1].instruction->origins;
  const Value now = step == 0 ? start : after_steps(builder, start, step, body.parameters[0]);
  body.outputs.erase(body.outputs.begin() + carried + 1);
  for (const auto& instruction : body.instructions) std::ranges::replace(instruction->inputs, before, now);
  std::ranges::replace(body.outputs, before, now);
  std::erase(body.parameters, before);
  tidy(body);
  return body;
}

// A counter follows from the number of the trip, and a value that never changes need not be carried either.
Rewrite counter(Rewriter& rw, const Match& m) {
  op::Loop loop = *m.root.as<op::Loop>();
  const bool stacks = std::ssize(m.root.types) > loop.carried;
  for (int64_t i = 0; i < loop.carried; ++i) {
    const std::optional<int64_t> step = step_of(m.root.modules[0], i);
    const bool needs_count = step != 0 && rw.graph.use_count(m.root.result(i)) > 0;
    if (!step || (needs_count && !stacks) || m.root.types[i] != m.input(i).type()) continue;
    Values inputs = m.root.inputs;
    std::rotate(inputs.begin() + i, inputs.begin() + i + 1, inputs.end());
    --loop.carried;
    Values results = add_loop(rw, loop, inputs, counting_body(m.root.modules[0], i, *step));
    results.insert(
        results.begin() + i,
        needs_count ? after_steps(rw, m.input(i), *step, rw.size(results.back().dim(0))) : m.input(i));
    return {results, symbols_after(m.root, results)};
  }
  return decline();
}

// Finds the parts of a loop's condition that only compare its trip with a number from outside.
class TripCounter {
 public:
  TripCounter(Rewriter& rw, const Instruction& loop, Module& body)
      : rw_(rw), loop_(loop), body_(body), inner_(to_dim_set(defined_symbols(body))) {}

  Dim trips = kUnbounded;

  // What is left of the condition; null if nothing is.
  Value reduce(Value condition, int depth = 0) {
    const Value test = before_reshapes(condition);
    if (!is_function(test, Fn::kAnd) || depth == kFarthestBack) return counts(test) ? Value() : condition;
    const Value a = reduce(test.input(0), depth + 1), b = reduce(test.input(1), depth + 1);
    if (a == test.input(0) && b == test.input(1)) return condition;
    Builder builder(body_, Builder::OnImpossible::kCheckAtRunTime);
    builder.origins = test.instruction->origins;
    return a && b ? builder.apply(Fn::kAnd, {a, b}) : a ? a : b;
  }

 private:
  bool counts(Value test) {
    const bool is_strict = is_function(test, Fn::kLess);
    if (!is_strict && !is_function(test, Fn::kLessEqual)) return false;
    const std::optional<int64_t> lead = lead_over_trip(test.input(0));
    const std::optional<Dim> limit = lead ? fixed(test.input(1)) : std::nullopt;
    if (!limit) return false;
    trips = min(trips, max(min(*limit, op::kLargestSize) - *lead + (is_strict ? 0 : 1), 0) + 1);
    return true;
  }

  // It rises by one from near 0, so it reaches any limit of its type before it wraps around.
  std::optional<int64_t> lead_over_trip(Value value, int depth = 0) {
    constexpr int64_t kMostAdded = 1 << 20;
    value = before_reshapes(value);
    if (value == body_.parameters[0]) return 0;
    if (depth == kFarthestBack || (value.dtype() != DType::kI32 && value.dtype() != DType::kI64))
      return std::nullopt;
    if (value.as<op::Convert>() != nullptr) return lead_over_trip(value.input(0), depth + 1);
    for (size_t side = 0; side < 2 && is_function(value, Fn::kAdd); ++side) {
      const std::optional<std::vector<Dim>> added = tracked_elements(value.input(side));
      if (!added || !added->front().is_constant() ||
          !added->front().interval().within({-kMostAdded, kMostAdded}))
        continue;
      const std::optional<int64_t> lead = lead_over_trip(value.input(1 - side), depth + 1);
      return lead ? std::optional(*lead + added->front().constant()) : std::nullopt;
    }
    return std::nullopt;
  }

  std::optional<Dim> fixed(Value value) {
    value = before_reshapes(value);
    const int64_t input = std::ranges::find(body_.parameters, value) - body_.parameters.begin() - 1;
    if (input >= loop_.as<op::Loop>()->carried && input < std::ssize(loop_.inputs) &&
        loop_.inputs[input].count() == 1)
      return rw_.as_dim(loop_.inputs[input]);
    const std::optional<std::vector<Dim>> known = tracked_elements(value);
    const auto is_inner = [&](const Dim& symbol) { return inner_.contains(symbol); };
    if (!known || std::ranges::any_of(known->front().symbols(), is_inner)) return std::nullopt;
    return known->front();
  }

  Rewriter& rw_;
  const Instruction& loop_;
  Module& body_;
  DimSet inner_;
};

// `while (i < n)` is how TensorFlow and TorchScript write a count.
Rewrite counted_loop(Rewriter& rw, const Match& m) {
  if (!op::may_stop_early(m.root.modules[0])) return decline();
  Module body = m.root.modules[0].clone();
  TripCounter counter(rw, m.root, body);
  const Value rest = counter.reduce(body.outputs[0]);
  if (rest == body.outputs[0]) return decline();
  Builder builder(body, Builder::OnImpossible::kCheckAtRunTime);
  body.outputs[0] = rest ? builder.reshape(rest, {}) : builder.scalar(DType::kBool, 1);
  tidy(body);
  op::Loop loop = *m.root.as<op::Loop>();
  loop.trips = min(loop.trips, counter.trips);
  const Values results = add_loop(rw, loop, m.root.inputs, std::move(body));
  return {results, symbols_after(m.root, results)};
}

// Carried sizes that start equal and change alike are one, as the lengths of a decoder's caches are.
Rewrite sizes_in_step(Rewriter& rw, const Match& m) {
  const std::vector<op::CarriedSize> sizes = op::carried_sizes(m.root);
  Substitution merged;
  for (auto later = sizes.begin(); later != sizes.end(); ++later) {
    const auto same = std::find_if(sizes.begin(), later, [&](const op::CarriedSize& earlier) {
      return earlier.first == later->first && earlier.symbol.interval() == later->symbol.interval() &&
             substitute(earlier.next, later->symbol, earlier.symbol) ==
                 substitute(later->next, later->symbol, earlier.symbol);
    });
    if (same != later) merged.add(later->symbol, same->symbol);
  }
  if (merged.empty()) return decline();
  Module body = m.root.modules[0].clone();
  std::erase_if(body.input_sizes, [&](const Dim& symbol) { return merged(symbol) != symbol; });
  tidy(body, merged);
  const Values results = add_loop(rw, *m.root.as<op::Loop>(), m.root.inputs, std::move(body));
  return {results, symbols_after(m.root, results)};
}

}  // namespace

Rules loops() {
  return {{"stack_appended", of<op::Loop>(), stack_appended},
          {"counter", of<op::Loop>(), counter},
          {"counted_loop", of<op::Loop>(), counted_loop},
          {"sizes_in_step", of<op::Loop>(), sizes_in_step}};
}

}  // namespace dg::rules
