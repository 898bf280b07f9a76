#include "ir/builder.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "ir/evaluate.hpp"
#include "ir/faults.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pooling.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

// Larger constants are left to the folding pass, which knows what is worth storing.
constexpr int64_t kMostFoldedElements = 256;

bool changes_nothing(const Instruction& instruction) {
  if (instruction.inputs.size() != 1 || instruction.types[0] != instruction.inputs[0].type()) return false;
  if (const auto* transpose = instruction.as<op::Transpose>())
    return std::ranges::is_sorted(transpose->permutation);
  if (const auto* slice = instruction.as<op::Slice>()) return slice->start == 0 && slice->step == 1;
  return instruction.as<op::Reshape>() != nullptr || instruction.as<op::Broadcast>() != nullptr ||
         instruction.as<op::Concat>() != nullptr || instruction.as<op::Convert>() != nullptr ||
         instruction.as<op::Bitcast>() != nullptr;
}

std::optional<Tensor> evaluate_small(const Instruction& instruction) {
  const auto is_small = [](const TensorType& type) {
    return static_extents(type.shape) && type.count().constant() <= kMostFoldedElements;
  };
  // A RoiAlign may take millions of samples for each element.
  if (instruction.as<op::Constant>() != nullptr || instruction.as<op::RoiAlign>() != nullptr ||
      !is_small(instruction.types[0]) || !static_extents(instruction.op.dims())) {
    return std::nullopt;
  }
  std::vector<Tensor> inputs;
  for (const Value& input : instruction.inputs) {
    const auto* constant = input.as<op::Constant>();
    if (constant == nullptr) return std::nullopt;
    inputs.push_back(constant->value);
  }
  try {
    SizeValues none;
    return evaluate(instruction, inputs, none)[0];
  } catch (const RunError&) {
    return std::nullopt;  // it faults only if the run gets there
  }
}

// A number too large for a size is read as the largest size. That does no harm while it is only moved,
// chosen, or compared with small numbers. Arithmetic needs the true number, which may also wrap around.
bool clamping_matters(const Instruction& instruction, const std::vector<std::vector<Dim>>& inputs,
                      const DimSet& clamped_symbols) {
  constexpr Interval kSmall = {-op::kLargestSize / 2, op::kLargestSize / 2};
  const auto is_clamped = [&](const Dim& element) {
    return !element.interval().within(kSmall) &&
           std::ranges::any_of(element.symbols(),
                               [&](const Dim& symbol) { return clamped_symbols.contains(symbol); });
  };
  const auto may_be_large = [&](const Dim& element) {
    return element.is_symbol() ? is_clamped(element) : !element.interval().within(kSmall);
  };
  // It would win against a clamped number that should have won.
  const auto is_large = [&](const Dim& element) {
    return element.interval().min > kSmall.max || element.interval().max < kSmall.min;
  };
  const auto operands_with = [&](const auto& test) {
    return std::ranges::count_if(inputs, [&](const auto& input) { return std::ranges::any_of(input, test); });
  };
  if (operands_with(is_clamped) == 0) return false;
  if (const auto* reduce = instruction.as<op::Reduce>())
    return reduce->kind < Reduction::kMin || operands_with(is_large) > 0;
  const auto* pointwise = instruction.as<op::Pointwise>();
  if (pointwise == nullptr || pointwise->fn == Fn::kWhere) return false;
  const Fn fn = pointwise->fn;
  if (fn == Fn::kMin || fn == Fn::kMax) return operands_with(is_large) > 0;
  const bool compares = fn == Fn::kEqual || fn == Fn::kLess || fn == Fn::kLessEqual;
  return !compares || operands_with(may_be_large) > 1;
}

}  // namespace

Value Builder::add(const Op& op, Values inputs) {
  Instruction instruction{.op = op, .inputs = std::move(inputs), .origins = origins};
  const std::vector<Requirement> open = instruction.infer();
  for (const Requirement& needed : open) require(needed.condition, needed.message, needed.values);
  if (instruction.types.size() != 1)
    throw InternalError() << op.name() << " does not have exactly one result";
  if (open.empty() && instruction.symbols.empty()) {
    if (const std::optional<Value> simpler = fold(instruction)) return *simpler;
  }
  return module_.append(std::move(instruction)).result();
}

Instruction& Builder::add_instruction(const Op& op, Values inputs, std::vector<Module> modules) {
  Instruction instruction{op, std::move(inputs), std::move(modules), origins};
  for (const Requirement& needed : instruction.infer())
    require(needed.condition, needed.message, needed.values);
  return module_.append(std::move(instruction));
}

std::optional<Value> Builder::fold(const Instruction& instruction) {
  if (changes_nothing(instruction)) return instruction.inputs[0];
  if (const std::optional<Tensor> value = evaluate_small(instruction)) return constant(*value);
  if (const std::optional<op::Sizes> tracked = as_sizes(instruction)) return add(*tracked);
  return std::nullopt;
}

void Builder::require(const Dim& condition, std::string message, std::vector<Dim> values) {
  if (provably(condition)) return;
  if (condition == 0 && on_impossible_ == OnImpossible::kThrow) {
    throw ModelError() << describe({condition, message, values});
  }
  module_.append({.op = op::Check{condition, std::move(message), std::move(values)}, .origins = origins});
}

Value Builder::constant(const Tensor& value) {
  return module_.append({.op = op::Constant{value}, .types = {{value.dtype(), shape_of(value.extents())}}})
      .result();
}

Value Builder::scalar(DType dtype, double value) { return constant(Tensor::from_floats(dtype, {}, {value})); }

Value Builder::sizes(const std::vector<Dim>& values) { return add(op::Sizes{values, {std::ssize(values)}}); }

Value Builder::size(const Dim& value) { return add(op::Sizes{{value}, {}}); }

Value Builder::filled(const TensorType& type, double value) {
  return broadcast(scalar(type.dtype, value), type.shape);
}

Value Builder::apply(Fn fn, Values operands) {
  Shape shape;
  for (const Value& operand : operands) shape = broadcast_shape(shape, operand.shape());
  const bool is_single = element_count(shape) == 1;
  for (Value& operand : operands) {
    operand = operand.count() == 1 && (!is_single || operand.rank() == 0) ? reshape(operand, {})
                                                                          : broadcast(operand, shape);
  }
  return add(op::Pointwise{fn}, std::move(operands));
}

Value Builder::convert(Value x, DType dtype) { return add(op::Convert{dtype}, {x}); }

Value Builder::reshape(Value x, const Shape& shape) { return add(op::Reshape{shape}, {x}); }

Value Builder::transpose(Value x, const Extents& permutation) { return add(op::Transpose{permutation}, {x}); }

Value Builder::broadcast(Value x, const Shape& shape) {
  if (x.rank() > std::ssize(shape)) throw ModelError() << "cannot broadcast " << x.shape() << " to " << shape;
  return add(op::Broadcast{shape}, {reshape(x, joined(Shape(shape.size() - x.rank(), 1), x.shape()))});
}

Value Builder::slice(Value x, int64_t axis, const Dim& start, const Dim& count, int64_t step) {
  return add(op::Slice{axis, start, count, step}, {x});
}

Value Builder::concat(const Values& parts, int64_t axis) { return add(op::Concat{axis}, parts); }

Value Builder::gather(Value data, Value indices, int64_t axis) {
  return add(op::Gather{axis}, {data, indices});
}

Value Builder::reduce(Reduction kind, Value x, Extents axes) {
  std::ranges::sort(axes);
  return add(op::Reduce{kind, std::move(axes)}, {x});
}

std::vector<Dim> Builder::as_dims(Value x) {
  if (is_float(x.dtype())) throw ModelError() << "sizes and indices must be integers, not " << x.dtype();
  if (!static_extents(x.shape()))
    throw ModelError() << "a list of sizes must have a fixed length, not " << x.shape();
  if (std::optional<std::vector<Dim>> known = tracked_elements(x)) return std::move(*known);
  if (const auto found = elements_.find(x); found != elements_.end()) return found->second;
  // Looking through arithmetic keeps what is known of each element; reads that end up unused are dropped.
  std::optional<std::vector<Dim>> elements;
  constexpr int kDeepest = 200;
  if (is_trackable(*x.instruction) && depth_ < kDeepest) {
    std::vector<std::vector<Dim>> inputs;
    ++depth_;
    for (const Value& input : x.instruction->inputs) inputs.push_back(as_dims(input));
    --depth_;
    if (!clamping_matters(*x.instruction, inputs, clamped_)) elements = track(*x.instruction, inputs);
  }
  if (!elements) return elements_[x] = read_elements(x, element_range(x));
  // One read of a sum is cheaper than one of each term, at run time and in every proof about it.
  constexpr int64_t kMostReads = 8;
  const auto is_read = [&](const Dim& symbol) { return read_.contains(symbol); };
  Interval range = {kUnbounded, -kUnbounded};
  int64_t reads = 0;
  for (const Dim& element : *elements) {
    range = {std::min(range.min, element.interval().min), std::max(range.max, element.interval().max)};
    reads = std::max(reads, std::ranges::count_if(element.symbols(), is_read));
  }
  return elements_[x] = reads > kMostReads ? read_elements(x, range) : *elements;
}

Dim Builder::as_dim(Value one_element) {
  if (one_element.count().is_constant() && one_element.count() != 1) {
    throw ModelError() << "one number is needed, not " << one_element.type();
  }
  return as_dims(one_element.count() == 1 ? one_element : reshape(one_element, {}))[0];
}

std::vector<Dim> Builder::read_elements(Value x, const Interval& range) {
  if (const std::optional<Tensor> value = constant_of(x)) return shape_of(value->ints());
  const op::ReadSize read{std::clamp(range.min, -op::kLargestSize, op::kLargestSize),
                          std::clamp(range.max, -op::kLargestSize, op::kLargestSize)};
  const int64_t count = x.count().constant();
  if (read.low == read.high) return std::vector<Dim>(count, read.low);
  std::vector<Dim> elements;
  for (int64_t i = 0; i < count; ++i) {
    elements.push_back(add_instruction(read, {count == 1 ? x : slice(flatten(x), 0, i, 1)}).symbols[0]);
    read_.insert(elements.back());
    if (!range.within({read.low, read.high})) clamped_.insert(elements.back());
  }
  return elements;
}

}  // namespace dg
