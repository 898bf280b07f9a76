#include <algorithm>
#include <limits>

#include "ir/known_values.hpp"
#include "ir/ops/sources.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/narrowing.hpp"

namespace dg::onnx {
namespace {

template <Fn Function>
Results import_unary(const Node& node) {
  return node.expr(0).apply(Function);
}

// Floats only in the IR. Some opsets also allow integers, whose result is truncated.
template <Fn Function>
Results import_real(const Node& node) {
  const Expr x = node.expr(0);
  return is_integer(x.dtype()) ? x.to(DType::kF64).apply(Function).to(x.dtype()) : x.apply(Function);
}

// Before opset 7, an attribute could line the second operand up with an axis of the first.
Expr second_operand(const Node& node) {
  const Expr b = node.expr(1);
  if (!node.has("axis")) return b;
  const int64_t rank = node.input(0).rank();
  return b.reshape(
      joined(b.shape(), Shape(std::max<int64_t>(rank - node.axis("axis", rank) - b.rank(), 0), 1)));
}

template <Fn Function>
Results import_binary(const Node& node) {
  return node.expr(0).apply(Function, second_operand(node));
}

template <Fn Function>
Results import_swapped(const Node& node) {
  return second_operand(node).apply(Function, node.input(0));
}

Expr combine_inputs(const Node& node, Fn fn, DType dtype) {
  Expr result = node.expr(0).to(dtype);
  for (size_t i = 1; i < node.input_count(); ++i) {
    expect_type_of_first(node, i);
    result = result.apply(fn, node.expr(i).to(dtype));
  }
  return result;
}

template <Fn Function>
Results import_variadic(const Node& node) {
  return combine_inputs(node, Function, node.input(0).dtype());
}

Results import_sum(const Node& node) {
  const Expr first = node.expr(0);
  const DType dtype = node.input_count() > 2 ? first.widened().dtype() : first.dtype();
  return combine_inputs(node, Fn::kAdd, dtype).to(first.dtype());
}

Expr mean_of_integer_inputs(const Node& node) {
  Builder& builder = node.builder();
  Values terms = node.inputs();
  Shape shape;
  for (const Value term : terms) shape = broadcast_shape(shape, term.shape());
  for (Value& term : terms) term = builder.broadcast(term, shape);
  return mean(builder, stack(builder, terms, 0), {0}).reshape(shape);
}

Results import_mean(const Node& node) {
  const Expr first = node.expr(0);
  if (is_integer(first.dtype())) return mean_of_integer_inputs(node);
  const Expr sum = combine_inputs(node, Fn::kAdd, first.widened().dtype());
  return (sum / static_cast<double>(node.input_count())).to(first.dtype());
}

Results import_mod(const Node& node) {
  return node.expr(0).apply(node.flag("fmod") ? Fn::kRem : Fn::kMod, node.input(1));
}

Results import_bit_shift(const Node& node) {
  expect(node.has("direction"), "the attribute 'direction' is missing");
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return node.expr(0).apply(left ? Fn::kShiftLeft : Fn::kShiftRight, node.input(1));
}

// A type that holds both operands of Pow exactly.
DType power_type(DType base, DType exponent) {
  if (base == exponent) return base;
  if (!is_float(base) && !is_float(exponent)) return DType::kI64;
  return real_type_for(base) == DType::kF32 ? real_type_for(exponent) : DType::kF64;
}

Results import_pow(const Node& node) {
  const Expr base = node.expr(0);
  const Expr exponent = second_operand(node);
  if (exponent.value().count() == 1 && exponent.rank() <= base.rank() && uniform_value(exponent) == 2.0)
    return base * base;
  const DType dtype = power_type(base.dtype(), exponent.dtype());
  return base.to(dtype).apply(Fn::kPow, exponent.to(dtype)).to(base.dtype());
}

Results import_reciprocal(const Node& node) { return 1 / node.expr(0); }

Results import_is_nan(const Node& node) { return !equals(node.expr(0), node.input(0)); }

Results import_is_inf(const Node& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Expr x = node.expr(0);
  const bool positive = node.flag("detect_positive", true);
  const bool negative = node.flag("detect_negative", true);
  if (positive && negative) return equals(x.apply(Fn::kAbs), kInfinity);
  if (positive || negative) return equals(x, positive ? kInfinity : -kInfinity);
  return node.builder().filled({DType::kBool, x.shape()}, 0);
}

Results import_where(const Node& node) { return where(node.expr(0), node.input(1), node.input(2)); }

Results import_clip(const Node& node) {
  Expr x = node.expr(0);
  if (node.has("min")) x = maximum(x, node.real("min"));
  if (node.has_input(1)) x = maximum(x, as_scalar(node.builder(), node.input(1)));
  if (node.has("max")) x = minimum(x, node.real("max"));
  if (node.has_input(2)) x = minimum(x, as_scalar(node.builder(), node.input(2)));
  return x;
}

// Exporters often cast sizes to int32. One too large for that fails a check and does not wrap around, so that
// the result stays an expression.
Value cast(Builder& builder, Value x, DType dtype) {
  const auto* sizes = x.as<op::Sizes>();
  const auto is_size = [](const Dim& value) { return value.interval().within({-1, op::kLargestSize}); };
  if (dtype != DType::kI32 || sizes == nullptr || !std::ranges::all_of(sizes->values, is_size)) {
    return builder.convert(x, dtype);
  }
  for (const Dim& value : sizes->values) {
    builder.require(less_equal(value, highest_integer(dtype)), "the size {} does not fit int32", {value});
  }
  return builder.add(op::Sizes{sizes->values, sizes->extents, dtype});
}

Results import_cast(const Node& node) {
  if (const NarrowType* narrow = node.narrow_type("to")) return cast_to_narrow(node, *narrow);
  return cast(node.builder(), node.input(0), node.dtype("to"));
}

Results import_cast_like(const Node& node) {
  if (const NarrowType* narrow = node.narrow_input(1)) return cast_to_narrow(node, *narrow);
  return cast(node.builder(), node.input(0), node.input(1).dtype());
}

Results import_bit_cast(const Node& node) {
  return node.builder().add(op::Bitcast{node.dtype("to")}, {node.input(0)});
}

Results import_dropout(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  if (node.has_input(2)) {
    const Expr drops = node.has_input(1) ? node.expr(2) & (node.expr(1) > 0) : node.expr(2);
    builder.require(negated(builder.as_dim(drops)),
                    "training mode is not supported; export the model for inference");
  }
  return Values{x, builder.filled({node.opset() < 10 ? x.dtype() : DType::kBool, x.shape()}, 1)};
}

}  // namespace

OperatorTable elementwise_operators() {
  return {
      {"Abs", import_unary<Fn::kAbs>},
      {"Acos", import_unary<Fn::kAcos>},
      {"Acosh", import_unary<Fn::kAcosh>},
      {"Add", import_binary<Fn::kAdd>},
      {"And", import_binary<Fn::kAnd>},
      {"Asin", import_unary<Fn::kAsin>},
      {"Asinh", import_unary<Fn::kAsinh>},
      {"Atan", import_unary<Fn::kAtan>},
      {"Atanh", import_unary<Fn::kAtanh>},
      {"BitCast", import_bit_cast},
      {"BitShift", import_bit_shift},
      {"BitwiseAnd", import_binary<Fn::kAnd>},
      {"BitwiseNot", import_unary<Fn::kNot>},
      {"BitwiseOr", import_binary<Fn::kOr>},
      {"BitwiseXor", import_binary<Fn::kXor>},
      {"Cast", import_cast},
      {"CastLike", import_cast_like},
      {"Ceil", import_unary<Fn::kCeil>},
      {"Clip", import_clip},
      {"Cos", import_unary<Fn::kCos>},
      {"Cosh", import_unary<Fn::kCosh>},
      {"Div", import_binary<Fn::kDiv>},
      {"Dropout", import_dropout},
      {"Equal", import_binary<Fn::kEqual>},
      {"Erf", import_real<Fn::kErf>},
      {"Exp", import_unary<Fn::kExp>},
      {"Floor", import_unary<Fn::kFloor>},
      {"Greater", import_swapped<Fn::kLess>},
      {"GreaterOrEqual", import_swapped<Fn::kLessEqual>},
      {"IsInf", import_is_inf},
      {"IsNaN", import_is_nan},
      {"Less", import_binary<Fn::kLess>},
      {"LessOrEqual", import_binary<Fn::kLessEqual>},
      {"Log", import_unary<Fn::kLog>},
      {"Max", import_variadic<Fn::kMax>},
      {"Mean", import_mean},
      {"Min", import_variadic<Fn::kMin>},
      {"Mod", import_mod},
      {"Mul", import_binary<Fn::kMul>},
      {"Neg", import_unary<Fn::kNeg>},
      {"Not", import_unary<Fn::kNot>},
      {"Or", import_binary<Fn::kOr>},
      {"Pow", import_pow},
      {"Reciprocal", import_reciprocal},
      {"Round", import_unary<Fn::kRound>},
      {"Sign", import_unary<Fn::kSign>},
      {"Sin", import_unary<Fn::kSin>},
      {"Sinh", import_unary<Fn::kSinh>},
      {"Sqrt", import_unary<Fn::kSqrt>},
      {"Sub", import_binary<Fn::kSub>},
      {"Sum", import_sum},
      {"Tan", import_unary<Fn::kTan>},
      {"Where", import_where},
      {"Xor", import_binary<Fn::kXor>},
  };
}

}  // namespace dg::onnx
