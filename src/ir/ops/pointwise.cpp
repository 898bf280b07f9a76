#include "ir/ops/pointwise.hpp"

#include <algorithm>
#include <array>

#include "base/stop.hpp"
#include "ir/evaluate.hpp"
#include "ir/faults.hpp"
#include "ir/infer_context.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/lanes.hpp"
#include "ir/ops/scalar.hpp"

namespace dg {
namespace {

constexpr auto kFnNames = std::to_array<std::string_view>(
    {"exp",   "log",        "log1p",       "sqrt",  "sin",   "cos",        "tan",   "asin", "acos",
     "atan",  "sinh",       "cosh",        "tanh",  "asinh", "acosh",      "atanh", "erf",  "sigmoid",
     "floor", "ceil",       "round",       "neg",   "abs",   "sign",       "add",   "sub",  "mul",
     "div",   "rem",        "mod",         "pow",   "min",   "max",        "not",   "and",  "or",
     "xor",   "shift_left", "shift_right", "equal", "less",  "less_equal", "where"});
static_assert(kFnNames.size() == static_cast<size_t>(Fn::kWhere) + 1);

bool takes(Fn fn, DType dtype) {
  if (fn <= Fn::kRound) return is_float(dtype);
  if (fn <= Fn::kPow) return dtype != DType::kBool;
  if (fn >= Fn::kNot && fn <= Fn::kXor) return !is_float(dtype);
  return (fn != Fn::kShiftLeft && fn != Fn::kShiftRight) || is_integer(dtype);
}

}  // namespace

std::span<const std::string_view> fn_names() { return kFnNames; }

size_t arity(Fn fn) {
  if (fn == Fn::kWhere) return 3;
  return fn <= Fn::kSign || fn == Fn::kNot ? 1 : 2;
}

}  // namespace dg

namespace dg::op {

Types Pointwise::infer(InferContext& context) const {
  context.expect_inputs(arity(fn));
  const DType dtype = context.input(arity(fn) - 1).dtype;
  context.expect(takes(fn, dtype), "it does not take that type");
  Shape shape;
  for (size_t i = 0; i < arity(fn); ++i) {
    context.expect_dtype(i, fn == Fn::kWhere && i == 0 ? DType::kBool : dtype);
    if (shape.empty()) {
      shape = context.input(i).shape;
    } else if (context.input(i).rank() > 0) {
      context.require_equal(shape, context.input(i).shape, "the operands");
    }
  }
  return {{fn >= Fn::kEqual && fn <= Fn::kLessEqual ? DType::kBool : dtype, shape}};
}

Traits Pointwise::traits(const Instruction& instruction) const {
  using enum Fn;
  constexpr std::array kTolerant = {kAdd, kSub, kMul,   kDiv,     kMin,  kMax,
                                    kNeg, kAbs, kWhere, kSigmoid, kTanh, kErf};
  Traits traits = {
      std::ranges::count(kTolerant, fn) > 0 ? Precision::kTolerant : Precision::kSensitive, {}, false};
  const Value result = instruction.result();
  for (const Value& input : instruction.inputs)
    traits.reads.push_back(
        {.skips = input.rank() < result.rank() && may_vanish(input.count(), result.count())});
  if (fn == kDiv) traits.reads[1].sensitive = true;
  if (is_division(fn) && !is_float(result.dtype()) && !is_surely_empty(result)) {
    const Interval divisor = element_range(instruction.inputs[1]);
    traits.can_fault = divisor.min <= 0 && divisor.max >= 0;
  }
  return traits;
}

void Pointwise::evaluate(EvalContext& context) const {
  const Tensor result = context.add_result();
  const auto at = [](const Tensor& operand, int64_t i) { return operand.rank() == 0 ? 0 : i; };
  const Tensor& a = context.inputs.front();
  const Tensor& b = context.inputs.back();
  for (int64_t i = 0; i < result.count(); ++i) {
    check_stop(i);
    if (fn == Fn::kWhere) {
      const Tensor& chosen = a.int_at(at(a, i)) != 0 ? context.inputs[1] : b;
      copy_elements(result, i, chosen, at(chosen, i));
    } else if (is_float(a.dtype())) {
      result.set_float(i, apply_to_floats(fn, a.float_at(at(a, i)), b.float_at(at(b, i))));
    } else {
      if (is_division(fn) && b.int_at(at(b, i)) == 0) throw division_fault(context.instruction.place());
      result.set_int(i, apply_to_integers(fn, a.dtype(), a.int_at(at(a, i)), b.int_at(at(b, i))));
    }
  }
}

Types Convert::infer(InferContext& context) const {
  context.expect_inputs(1);
  return {{dtype, context.input(0).shape}};
}

Traits Convert::traits(const Instruction& /*instruction*/) {
  return {Precision::kSensitive, {Read{}}, false};
}

void Convert::evaluate(EvalContext& context) const {
  context.results.push_back(context.inputs[0].converted(dtype));
}

Types Bitcast::infer(InferContext& context) const {
  context.expect_inputs(1);
  context.expect(size_of(dtype) == size_of(context.input(0).dtype), "the types differ in width");
  context.expect(dtype != DType::kBool || context.input(0).dtype == dtype, "not every byte is a bool");
  return {{dtype, context.input(0).shape}};
}

Traits Bitcast::traits(const Instruction& /*instruction*/) {
  return {Precision::kSensitive, {Read{}}, false};
}

void Bitcast::evaluate(EvalContext& context) const {
  const Tensor& x = context.inputs[0];
  context.results.emplace_back(dtype, x.extents(), x.data(), Memory::kHost, x.owner());
}

}  // namespace dg::op
