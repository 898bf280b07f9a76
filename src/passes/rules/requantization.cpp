// Between two 8-bit layers, the arithmetic on each sum can cost more than the products did. As written it has
// a division and many separate roundings; here it becomes a multiply-add for each tensor that takes part.

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ir/known_values.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/movement.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

constexpr double kUnsignedOffset = 128;

// The sums of such a product already round differently from the model as written.
bool follows_narrow_product(Value value, bool directly) {
  std::unordered_set<const Instruction*> seen;
  for (Values open = {value}; !open.empty() && seen.size() < kFarthestBack;) {
    const Instruction& next = *open.back().instruction;
    open.pop_back();
    if (sums_of(next.op) != nullptr && size_of(next.inputs[0].dtype()) == 1) return true;
    if ((!directly || is_elementwise(next)) && seen.insert(&next).second)
      open.insert(open.end(), next.inputs.rbegin(), next.inputs.rend());
  }
  return false;
}

// Null unless it is a small constant of finite numbers, perhaps broadcast.
Value as_factor(Value value) {
  if (value.as<op::Broadcast>() != nullptr) value = value.input(0);
  const auto* constant = value.as<op::Constant>();
  const bool suits =
      constant != nullptr && constant->value.count() <= kSmallConstant &&
      std::ranges::all_of(constant->value.floats(), [](double x) { return std::abs(x) < 0x1p60; });
  return suits ? value : Value();
}

std::optional<double> positive_scalar(Value value) {
  const std::optional<double> number = value.rank() == 0 ? uniform_value(value) : std::nullopt;
  return number && *number > 0x1p-60 && *number < 0x1p60 ? number : std::nullopt;
}

class Rescaler {
 public:
  explicit Rescaler(Rewriter& rw) : rw_(rw) {}

  // value * factor + offset, for a positive factor.
  Value scaled(Value value, double factor, double offset, int depth = 0) {
    if (is_own(value, depth) && (is_function(value, Fn::kMax) || is_function(value, Fn::kMin)) &&
        value.input(1).rank() == 0) {
      if (const std::optional<double> limit = uniform_value(value.input(1))) {
        return rw_.rebuild(
            *value.instruction, value.instruction->op,
            {scaled(value.input(0), factor, offset, depth + 1), number((*limit * factor) + offset)});
      }
    }
    offset_ = number(offset);
    collect(value, number(factor), depth);
    Value sum = uniform_value(offset_) == 0 ? Value() : offset_;
    for (const auto& [tensor, coefficient] : std::exchange(terms_, {})) {
      const Value term = rw_.broadcast(rw_.apply(Fn::kMul, {tensor, coefficient}), value.shape());
      sum = sum ? rw_.add(op::Pointwise{Fn::kAdd, true},
                          {term, sum.rank() == 0 ? sum : rw_.broadcast(sum, value.shape())})
                : term;
    }
    return sum;
  }

 private:
  Value number(double value) { return rw_.scalar(DType::kF32, value); }

  bool is_own(Value value, int depth) const {
    return depth < kFarthestBack && value.as<op::Pointwise>() != nullptr && value.dtype() == DType::kF32 &&
           value.rank() > 0 && rw_.graph.use_count(value) == 1;
  }

  void collect(Value value, Value factor, int depth) {
    if (const Value constant = as_factor(value)) {
      offset_ = rw_.apply(Fn::kAdd, {offset_, rw_.apply(Fn::kMul, {constant, factor})});
      return;
    }
    if (is_own(value, depth) && (is_function(value, Fn::kAdd) || is_function(value, Fn::kSub))) {
      rw_.absorb(*value.instruction);
      collect(value.input(0), factor, depth + 1);
      return collect(value.input(1), is_function(value, Fn::kSub) ? rw_.apply(Fn::kNeg, {factor}) : factor,
                     depth + 1);
    }
    for (size_t side = 0; side < 2 && is_own(value, depth) && is_function(value, Fn::kMul); ++side) {
      if (const Value constant = as_factor(value.input(side))) {
        rw_.absorb(*value.instruction);
        return collect(value.input(1 - side), rw_.apply(Fn::kMul, {constant, factor}), depth + 1);
      }
    }
    terms_.emplace_back(cheaper(value, depth), factor);
  }

  Value cheaper(Value value, int depth) {
    if (!is_own(value, depth)) return value;
    Fn fn = value.as<op::Pointwise>()->fn;
    Values inputs = value.instruction->inputs;
    for (Value& input : inputs) input = cheaper(input, depth + 1);
    if (const std::optional<double> divisor = fn == Fn::kDiv ? positive_scalar(inputs[1]) : std::nullopt) {
      fn = Fn::kMul;
      inputs[1] = number(1 / *divisor);
    }
    const bool has_cheap_form = fn == Fn::kAdd || fn == Fn::kErf || fn == Fn::kSigmoid || fn == Fn::kTanh;
    return rw_.rebuild(*value.instruction, op::Pointwise{fn, has_cheap_form}, inputs);
  }

  Rewriter& rw_;
  std::vector<std::pair<Value, Value>> terms_;
  Value offset_;
};

bool is_code(DType dtype) { return dtype == DType::kI8 || dtype == DType::kU8; }

Value to_codes(Rewriter& rw, Value steps, DType dtype) {
  return rw.convert(rw.add(op::Pointwise{Fn::kRound, true}, {steps}), dtype);
}

// What `to_codes` has rounded to give these, if nothing else reads it; or null.
Value steps_of(const Rewriter& rw, Value codes) {
  if (!is_code(codes.dtype()) || codes.as<op::Convert>() == nullptr || rw.graph.use_count(codes) != 1)
    return {};
  const Value rounded = codes.input(0);
  return is_function(rounded, Fn::kRound) && rounded.as<op::Pointwise>()->approximate ? rounded.input(0)
                                                                                      : Value();
}

Rewrite requantize(Rewriter& rw, const Match& m) {
  const DType dtype = m.result().dtype();
  Value value = m.input(0);
  if (value.dtype() != DType::kF32 || value.rank() == 0 || (!is_code(dtype) && dtype != DType::kF8))
    return decline();
  double zero = 0;
  if (is_code(dtype)) {
    if (is_function(value, Fn::kAdd) && value.input(1).rank() == 0) {
      zero = uniform_value(value.input(1)).value_or(NAN);
      value = value.input(0);
    }
    if (zero != std::round(zero) || !is_function(value, Fn::kRound) || value.as<op::Pointwise>()->approximate)
      return decline();
    value = value.input(0);
  }
  const std::optional<double> scale =
      is_function(value, Fn::kDiv) ? positive_scalar(value.input(1)) : std::nullopt;
  if (!scale && !is_code(dtype)) return decline();
  if (!follows_narrow_product(value, is_code(dtype))) return decline("it rounds as the model says");
  const Value steps = Rescaler(rw).scaled(scale ? value.input(0) : value, 1 / scale.value_or(1), zero);
  return is_code(dtype) ? to_codes(rw, steps, dtype) : rw.convert(steps, dtype);
}

// A kernel rounds and packs several codes at once, so work on single ones is cheaper before that.
Rewrite clip_early(Rewriter& rw, const Match& m) {
  const Value steps = steps_of(rw, m.input(0));
  const std::optional<double> limit = steps ? uniform_value(m.input(1)) : std::nullopt;
  if (!limit) return decline();
  rw.absorb(*m.input(0).instruction);
  return to_codes(rw, rw.add(m.root.op, {steps, rw.scalar(DType::kF32, *limit)}), m.result().dtype());
}

Rewrite flip_early(Rewriter& rw, const Match& m) {
  const Value flipped = m.input(0);
  if (m.result().dtype() != DType::kI8 || flipped.dtype() != DType::kU8 || !is_function(flipped, Fn::kXor) ||
      uniform_value(flipped.input(1)) != kUnsignedOffset)
    return decline();
  const Value steps = steps_of(rw, flipped.input(0));
  if (!steps) return decline();
  rw.absorb(*flipped.input(0).instruction);
  return to_codes(rw, Rescaler(rw).scaled(steps, 1, -kUnsignedOffset), DType::kI8);
}

// A ReLU before codes whose lowest stands for 0.
Rewrite drop_clip(Rewriter& rw, const Match& m) {
  const DType dtype = m.result().dtype();
  if (!is_code(dtype) || !is_function(m.input(0), Fn::kRound) || !m.input(0).as<op::Pointwise>()->approximate)
    return decline();
  const Value steps = m.input(0).input(0);
  const double lowest = dtype == DType::kI8 ? -kUnsignedOffset : 0;
  if (!is_function(steps, Fn::kMax) || !(uniform_value(steps.input(1)).value_or(NAN) <= lowest))
    return decline();
  rw.absorb(*steps.instruction);
  return to_codes(rw, steps.input(0), dtype);
}

}  // namespace

Rules requantization() {
  return {{"requantize", of<op::Convert>(), requantize},
          {"requantize", apply(Fn::kMax, {anything(), anything()}), clip_early},
          {"requantize", apply(Fn::kMin, {anything(), anything()}), clip_early},
          {"requantize", of<op::Bitcast>(), flip_early},
          {"requantize", of<op::Convert>(), drop_clip}};
}

}  // namespace dg::rules
