#include "onnx/expr.hpp"

namespace dg::onnx {
namespace {

Value value_of(Builder& builder, const Expr::Operand& operand, const Expr::Operand& beside) {
  return operand.value ? operand.value : builder.scalar(beside.value.dtype(), operand.number);
}

}  // namespace

Expr Expr::binary(Fn fn, const Operand& a, const Operand& b) {
  Builder& builder = a.builder != nullptr ? *a.builder : *b.builder;
  return {builder, builder.apply(fn, {value_of(builder, a, b), value_of(builder, b, a)})};
}

Expr where(const Expr& condition, const Expr::Operand& then, const Expr::Operand& otherwise) {
  Builder& builder = *condition.builder_;
  return condition.with(builder.apply(
      Fn::kWhere, {condition, value_of(builder, then, otherwise), value_of(builder, otherwise, then)}));
}

}  // namespace dg::onnx
