#include "ir/known_values.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "ir/edit.hpp"
#include "ir/evaluate.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/reduction.hpp"
#include "ir/ops/sources.hpp"
#include "ir/positions.hpp"

namespace dg {
namespace {

using Elements = std::vector<Dim>;

bool is_small_integer(const TensorType& type) {
  if (is_float(type.dtype) || type.dtype == DType::kU64 || !static_extents(type.shape)) return false;
  return type.count().constant() <= kMostTrackedElements;
}

Interval range_of(DType dtype) { return {lowest_integer(dtype), highest_integer(dtype)}; }

// Moves numbered elements with the reference evaluation, and looks the numbers up.
std::optional<Elements> track_movement(const Instruction& instruction, const std::vector<Elements>& inputs) {
  if (!static_extents(instruction.op.dims())) return std::nullopt;
  Elements numbered;
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::optional<Extents> values = Extents(inputs[i].size());
    if (i == 1 && (instruction.as<op::Gather>() != nullptr || instruction.as<op::Scatter>() != nullptr)) {
      values = static_extents(inputs[i]);
      if (!values) return std::nullopt;
    } else {
      std::iota(values->begin(), values->end(), std::ssize(numbered));
      numbered = joined(std::move(numbered), inputs[i]);
    }
    tensors.push_back(
        Tensor::from_ints(DType::kI64, *static_extents(instruction.inputs[i].shape()), *values));
  }
  const Instruction on_numbers{.op = instruction.op, .types = {{DType::kI64, instruction.types[0].shape}}};
  SizeValues none;
  Elements moved;
  for (const int64_t number : evaluate(on_numbers, tensors, none)[0].ints())
    moved.push_back(numbered[number]);
  return moved;
}

std::optional<Dim> truncating_division(const Dim& a, const Dim& b) {
  // An expression cannot fault, so the divisor must not be 0, unless the division cancels.
  if (b.interval().min <= 0 && (b.is_constant() || floor_div(a, b) * b != a)) return std::nullopt;
  return select(less_equal(0, a), floor_div(a, b), ceil_div(a, b));
}

std::optional<Dim> track_fn(Fn fn, DType dtype, const Elements& x) {
  const bool logical = dtype == DType::kBool;
  switch (fn) {
    case Fn::kNeg:
      return -x[0];
    case Fn::kAbs:
      return max(x[0], -x[0]);
    case Fn::kAdd:
      return x[0] + x[1];
    case Fn::kSub:
      return x[0] - x[1];
    case Fn::kMul:
      return x[0] * x[1];
    case Fn::kDiv:
      return truncating_division(x[0], x[1]);
    case Fn::kRem: {
      const std::optional<Dim> quotient = truncating_division(x[0], x[1]);
      if (!quotient) return std::nullopt;
      return x[0].interval().min >= 0 ? floor_mod(x[0], x[1]) : x[0] - *quotient * x[1];
    }
    case Fn::kMod:
      return x[1].interval().min > 0 ? std::optional(floor_mod(x[0], x[1])) : std::nullopt;
    case Fn::kMin:
      return min(x[0], x[1]);
    case Fn::kMax:
      return max(x[0], x[1]);
    case Fn::kNot:
      return logical ? std::optional(negated(x[0])) : std::nullopt;
    case Fn::kAnd:
      return logical ? std::optional(both(x[0], x[1])) : std::nullopt;
    case Fn::kOr:
      return logical ? std::optional(either(x[0], x[1])) : std::nullopt;
    case Fn::kXor:
      return logical ? std::optional(negated(equal(x[0], x[1]))) : std::nullopt;
    case Fn::kEqual:
      return equal(x[0], x[1]);
    case Fn::kLess:
      return less(x[0], x[1]);
    case Fn::kLessEqual:
      return less_equal(x[0], x[1]);
    case Fn::kWhere:
      return select(x[0], x[1], x[2]);
    default:
      return std::nullopt;
  }
}

std::optional<Elements> track_pointwise(const Instruction& instruction, Fn fn,
                                        const std::vector<Elements>& inputs) {
  Elements result;
  for (int64_t i = 0; i < instruction.types[0].count().constant(); ++i) {
    Elements operands;
    for (const Elements& input : inputs) operands.push_back(input[input.size() == 1 ? 0 : i]);
    const std::optional<Dim> element = track_fn(fn, instruction.inputs.back().dtype(), operands);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

std::optional<Elements> track_reduction(const Instruction& instruction, Reduction kind,
                                        const Elements& input) {
  if (instruction.types[0].count() != 1 || kind > Reduction::kMax) return std::nullopt;
  if (input.empty()) return std::nullopt;
  Dim total = input[0];
  for (size_t i = 1; i < input.size(); ++i) {
    total = *track_fn(step_of(kind), instruction.types[0].dtype, {total, input[i]});
  }
  return Elements{total};
}

std::optional<Elements> track_unchecked(const Instruction& instruction, const std::vector<Elements>& inputs) {
  const auto* scatter = instruction.as<op::Scatter>();
  if (op::is_view(instruction.op) || instruction.as<op::Concat>() != nullptr ||
      instruction.as<op::Gather>() != nullptr ||
      (scatter != nullptr && scatter->combine == op::Scatter::Combine::kReplace)) {
    return track_movement(instruction, inputs);
  }
  if (const auto* pointwise = instruction.as<op::Pointwise>())
    return track_pointwise(instruction, pointwise->fn, inputs);
  if (const auto* reduce = instruction.as<op::Reduce>())
    return track_reduction(instruction, reduce->kind, inputs[0]);
  if (const auto* convert = instruction.as<op::Convert>()) {
    Elements result = inputs[0];
    if (convert->dtype == DType::kBool) {
      for (Dim& element : result) element = negated(equal(element, 0));
    }
    return result;
  }
  return std::nullopt;
}

Interval range_of_expression(Value value, int depth);

// An operand stands for any number in its range, and Dim's intervals do the arithmetic.
std::optional<Interval> pointwise_range(Value value, Fn fn, int depth) {
  Elements operands;
  for (const Value& input : value.instruction->inputs) {
    if (is_float(input.dtype()) || input.dtype() == DType::kU64) return std::nullopt;
    const Interval range = range_of_expression(input, depth + 1);
    operands.push_back(range.min == range.max ? Dim(range.min) : Dim::symbol("element", range));
  }
  try {
    const std::optional<Dim> result = track_fn(fn, value.instruction->inputs.back().dtype(), operands);
    return result ? std::optional(result->interval()) : std::nullopt;
  } catch (const ModelError&) {
    return std::nullopt;
  }
}

Interval range_of_expression(Value value, int depth) {
  constexpr int kDeepest = 8;
  const Interval any = range_of(value.dtype());
  if (depth > kDeepest || value.dtype() == DType::kU64) return any;
  std::optional<Interval> range;
  if (const auto* constant = value.as<op::Constant>(); constant != nullptr && constant->value.count() > 0) {
    const auto [low, high] = std::ranges::minmax(constant->value.ints());
    range = {low, high};
  } else if (const auto* iota = value.as<op::Iota>()) {
    range = {0, std::max<int64_t>(iota->count.interval().max - 1, 0)};
  } else if (const std::optional<Dim> size = position_bound(value)) {
    range = {0, std::max<int64_t>(size->interval().max - 1, 0)};
  } else if (op::is_view(value.instruction->op) || value.as<op::Gather>() != nullptr ||
             (value.as<op::Convert>() != nullptr && !is_float(value.input(0).dtype()) &&
              value.input(0).dtype() != DType::kU64)) {
    range = range_of_expression(value.input(0), depth + 1);
    // A gather whose index is bad gives 0 until the run ends.
    if (value.as<op::Gather>() != nullptr)
      range = {std::min<int64_t>(range->min, 0), std::max<int64_t>(range->max, 0)};
  } else if (const auto* pointwise = value.as<op::Pointwise>()) {
    range = pointwise_range(value, pointwise->fn, depth);
  }
  // At the limits of i64 the value may have wrapped around.
  const bool exact = range && range->within(any) && range->min > -kUnbounded && range->max < kUnbounded;
  return exact ? *range : any;
}

// The instructions behind a value, each after its inputs; none if they are not all constant, or are many.
std::vector<const Instruction*> constant_ancestry(Value value) {
  constexpr size_t kMostInstructions = 256;
  std::vector<const Instruction*> order;
  std::unordered_set<const Instruction*> seen;
  std::vector<std::pair<const Instruction*, size_t>> stack = {{value.instruction, 0}};
  while (!stack.empty()) {
    auto& [instruction, next] = stack.back();
    if (next == 0 && (instruction->as<op::Parameter>() != nullptr || !instruction->modules.empty() ||
                      seen.size() > kMostInstructions || !used_symbols(*instruction).empty())) {
      return {};
    }
    if (next == instruction->inputs.size()) {
      order.push_back(instruction);
      stack.pop_back();
    } else if (const Instruction* input = instruction->inputs[next++].instruction;
               seen.insert(input).second) {
      stack.emplace_back(input, 0);
    }
  }
  return order;
}

bool stays_within(const std::vector<const Instruction*>& instructions, int64_t most_elements) {
  int64_t stored = 0;
  int64_t largest = 0;
  for (const Instruction* instruction : instructions) {
    if (const auto* constant = instruction->as<op::Constant>()) stored += constant->value.count();
    for (const TensorType& type : instruction->types)
      largest = std::max(largest, type.count().interval().max);
  }
  return largest <= std::max(stored, most_elements);
}

}  // namespace

std::optional<Tensor> constant_of(Value value, int64_t most_elements) {
  if (const auto* constant = value.as<op::Constant>()) return constant->value;
  const std::vector<const Instruction*> order = constant_ancestry(value);
  if (order.empty() || !stays_within(order, most_elements)) return std::nullopt;
  std::unordered_map<const Instruction*, std::vector<Tensor>> results;
  SizeValues sizes;
  try {
    for (const Instruction* instruction : order) {
      if (!instruction->needs_no_check()) return std::nullopt;
      std::vector<Tensor> inputs;
      for (const Value& input : instruction->inputs)
        inputs.push_back(results[input.instruction][input.index]);
      results[instruction] = evaluate(*instruction, inputs, sizes);
    }
  } catch (const RunError&) {
    return std::nullopt;
  }
  return results[value.instruction][value.index];
}

std::optional<double> uniform_value(Value value) {
  while (op::is_view(value.instruction->op)) value = value.input(0);
  const auto* constant = value.as<op::Constant>();
  if (constant == nullptr || constant->value.count() == 0) return std::nullopt;
  const Tensor& tensor = constant->value;
  const size_t width = size_of(tensor.dtype());
  // The elements all have the same bits if the bytes repeat with that period.
  if (!std::equal(tensor.data() + width, tensor.data() + tensor.bytes(), tensor.data())) return std::nullopt;
  return tensor.float_at(0);
}

std::optional<std::vector<Dim>> tracked_elements(Value value) {
  if (const auto* sizes = value.as<op::Sizes>()) return sizes->values;
  const auto* constant = value.as<op::Constant>();
  if (constant == nullptr || !is_small_integer(value.type())) return std::nullopt;
  return shape_of(constant->value.ints());
}

bool is_trackable(const Instruction& instruction) {
  return instruction.types.size() == 1 && !instruction.inputs.empty() && instruction.modules.empty() &&
         is_small_integer(instruction.types[0]) &&
         std::ranges::all_of(instruction.inputs,
                             [](const Value& input) { return is_small_integer(input.type()); });
}

std::optional<std::vector<Dim>> track(const Instruction& instruction,
                                      const std::vector<std::vector<Dim>>& inputs) {
  if (!instruction.needs_no_check()) return std::nullopt;
  std::optional<Elements> result;
  try {
    result = track_unchecked(instruction, inputs);
  } catch (const Error&) {
    return std::nullopt;  // a bad index or an overflow, which is left for the run
  }
  // An expression does not wrap around as a narrow type does; one that overflows 64 bits fails the run.
  const DType dtype = instruction.types[0].dtype;
  const auto fits = [&](const Dim& element) { return element.interval().within(range_of(dtype)); };
  return result && std::ranges::all_of(*result, fits) ? result : std::nullopt;
}

std::optional<op::Sizes> as_sizes(const Instruction& instruction) {
  if (!is_trackable(instruction)) return std::nullopt;
  std::vector<Elements> inputs;
  for (const Value& input : instruction.inputs) {
    std::optional<Elements> elements = tracked_elements(input);
    if (!elements) return std::nullopt;
    inputs.push_back(std::move(*elements));
  }
  std::optional<Elements> result = track(instruction, inputs);
  if (!result) return std::nullopt;
  const TensorType& type = instruction.types[0];
  return op::Sizes{std::move(*result), *static_extents(type.shape), type.dtype};
}

Interval element_range(Value value) { return range_of_expression(value, 0); }

}  // namespace dg
