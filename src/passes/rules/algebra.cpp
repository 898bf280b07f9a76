// Identities of pointwise operators. All are exact in IEEE arithmetic: x + 0 is not among them for floats,
// since it turns -0 into 0.

#include <algorithm>
#include <cmath>

#include "ir/known_values.hpp"
#include "ir/ops/movement.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// An operand may be a scalar where the result is not.
Value as_result(Rewriter& rw, const Match& m, Value operand) {
  return operand.rank() == 0 ? rw.broadcast(operand, m.result().shape()) : operand;
}

// Whether fn(x, c) is x.
bool is_neutral(Fn fn, DType dtype, double c) {
  switch (fn) {
    case Fn::kAdd:
      return c == 0 && (!is_float(dtype) || std::signbit(c));
    case Fn::kSub:
      return c == 0 && !std::signbit(c);
    case Fn::kMul:
    case Fn::kDiv:
    case Fn::kPow:
      return c == 1;
    case Fn::kOr:
    case Fn::kXor:
      return c == 0;
    case Fn::kAnd:
      return dtype == DType::kBool && c == 1;
    case Fn::kMin:
      return c == INFINITY;
    default:
      return fn == Fn::kMax && c == -INFINITY;
  }
}

// Whether fn(x, c) is c.
bool is_absorbing(Fn fn, DType dtype, double c) {
  if (fn == Fn::kOr) return dtype == DType::kBool && c == 1;
  return (fn == Fn::kAnd || fn == Fn::kMul) && !is_float(dtype) && c == 0;
}

Rule with_constant(Fn fn) {
  const Capture x, constant;
  return {"identities", apply(fn, {x, constant}), [=](Rewriter& rw, const Match& m) -> Rewrite {
            const std::optional<double> c = uniform_value(m[constant]);
            if (!c) return decline();
            if (is_neutral(fn, m[x].dtype(), *c)) return as_result(rw, m, m[x]);
            if (is_absorbing(fn, m[x].dtype(), *c)) return as_result(rw, m, m[constant]);
            if (fn == Fn::kPow && *c == 2) return as_result(rw, m, rw.apply(Fn::kMul, {m[x], m[x]}));
            return decline();
          }};
}

Rule own_inverse(Fn fn) {
  const Capture x;
  return {"identities", apply(fn, {apply(fn, {x})}), [=](Rewriter&, const Match& m) { return m[x]; }};
}

Rule idempotent(Fn fn) {
  const Capture x;
  return {"identities", apply(fn, {x, x}), [=](Rewriter&, const Match& m) { return m[x]; }};
}

Rewrite decided_where(Rewriter& rw, const Match& m) {
  const std::optional<double> condition = m.input(1) == m.input(2) ? 1 : uniform_value(m.input(0));
  if (!condition) return decline();
  return as_result(rw, m, m.input(*condition != 0 ? 1 : 2));
}

// Exporters correct a division for negative operands, which positions never are.
Rewrite decided_comparison(Rewriter& rw, const Match& m) {
  const DType dtype = m.input(0).dtype();
  if (is_float(dtype) || dtype == DType::kU64) return decline();
  const Interval a = element_range(m.input(0));
  const Interval b = element_range(m.input(1));
  const bool strict = is_function(m.result(), Fn::kLess);
  if (strict ? a.max < b.min : a.max <= b.min) return rw.filled(m.result().type(), 1);
  if (strict ? a.min >= b.max : a.min > b.max) return rw.filled(m.result().type(), 0);
  return decline();
}

bool holds_every_value(DType wide, DType narrow) {
  if (narrow == DType::kBool) return true;
  if (is_float(wide) != is_float(narrow) || size_of(wide) <= size_of(narrow)) return false;
  return is_float(wide) || lowest_integer(wide) <= lowest_integer(narrow);
}

Rewrite convert_once(Rewriter& rw, const Match& m) {
  const Value x = m.input(0);
  if (x.dtype() == m.result().dtype()) return x;
  if (x.as<op::Convert>() == nullptr || !holds_every_value(x.dtype(), x.input(0).dtype())) return decline();
  return rw.convert(x.input(0), m.result().dtype());
}

// Operands that are all broadcast alike are combined first, and the result is broadcast.
Rewrite broadcast_late(Rewriter& rw, const Match& m) {
  if (!is_elementwise(m.root)) return decline();
  const Shape* small = nullptr;
  Values operands = m.root.inputs;
  for (Value& operand : operands) {
    if (operand.rank() == 0) continue;
    if (operand.as<op::Broadcast>() == nullptr) return decline();
    operand = operand.input(0);
    if (small != nullptr && *small != operand.shape()) return decline();
    small = &operand.shape();
  }
  if (small == nullptr || can_fault(m.root)) return decline();
  return rw.broadcast(rw.add(m.root.op, operands), m.result().shape());
}

Rewrite scalar_operands(Rewriter& rw, const Match& m) {
  const auto is_spread = [](Value x) { return x.as<op::Broadcast>() != nullptr && x.input(0).count() == 1; };
  const auto gives_shape = [&](Value x) { return x.rank() > 0 && !is_spread(x); };
  Values operands = m.root.inputs;
  if (std::ranges::none_of(operands, is_spread) || std::ranges::none_of(operands, gives_shape))
    return decline();
  for (Value& operand : operands) {
    if (is_spread(operand)) operand = rw.reshape(operand.input(0), {});
  }
  return rw.add(m.root.op, operands);
}

}  // namespace

Rules algebra() {
  Rules rules = {{"identities", apply(Fn::kWhere), decided_where},
                 {"identities", apply(Fn::kLess), decided_comparison},
                 {"identities", apply(Fn::kLessEqual), decided_comparison},
                 {"identities", of<op::Convert>(), convert_once},
                 own_inverse(Fn::kNot),
                 own_inverse(Fn::kNeg)};
  for (const Fn fn : {Fn::kMin, Fn::kMax, Fn::kAnd, Fn::kOr}) rules.push_back(idempotent(fn));
  for (const Fn fn :
       {Fn::kAdd, Fn::kSub, Fn::kMul, Fn::kDiv, Fn::kPow, Fn::kMin, Fn::kMax, Fn::kAnd, Fn::kOr, Fn::kXor}) {
    rules.push_back(with_constant(fn));
  }
  rules.push_back({"broadcast_late", anything(), broadcast_late});
  rules.push_back({"broadcast_late", of<op::Pointwise>(), scalar_operands});
  return rules;
}

}  // namespace dg::rules
