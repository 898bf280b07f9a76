#pragma once

#include "ir/builder.hpp"

namespace dg::onnx {

// A value with its builder, so that formulas read as formulas: `x * maximum(x * alpha + beta, 0)`.
// Operands broadcast as in NumPy, and a plain number takes the type of the operand beside it.
class Expr {
 public:
  // An Expr, a Value or a number. At least one operand of each operation is an Expr.
  struct Operand {
    // NOLINTBEGIN(google-explicit-constructor)
    Operand(const Expr& expr) : builder(expr.builder_), value(expr.value_) {}
    Operand(Value value) : value(value) {}
    Operand(double number) : number(number) {}
    // NOLINTEND(google-explicit-constructor)

    Builder* builder = nullptr;
    Value value;
    double number = 0;
  };

  Expr(Builder& builder, Value value) : builder_(&builder), value_(value) {}

  Builder& builder() const { return *builder_; }
  Value value() const { return value_; }
  operator Value() const { return value_; }  // NOLINT(google-explicit-constructor)
  DType dtype() const { return value_.dtype(); }
  const Shape& shape() const { return value_.shape(); }
  int64_t rank() const { return value_.rank(); }
  const Dim& dim(int64_t axis) const { return value_.dim(axis); }

  Expr apply(Fn fn) const { return with(builder_->apply(fn, {value_})); }
  Expr apply(Fn fn, const Operand& second) const { return binary(fn, *this, second); }
  Expr to(DType dtype) const { return with(builder_->convert(value_, dtype)); }
  // Half types as f32, so that a formula of several steps rounds only once.
  Expr widened() const { return is_half(dtype()) ? to(DType::kF32) : *this; }
  Expr reshape(const Shape& shape) const { return with(builder_->reshape(value_, shape)); }
  Expr reduce(Reduction kind, const Extents& axes) const {
    return with(builder_->reduce(kind, value_, axes));
  }

  friend Expr operator-(const Expr& x) { return x.apply(Fn::kNeg); }
  friend Expr operator!(const Expr& x) { return x.apply(Fn::kNot); }
  friend Expr operator+(const Operand& a, const Operand& b) { return binary(Fn::kAdd, a, b); }
  friend Expr operator-(const Operand& a, const Operand& b) { return binary(Fn::kSub, a, b); }
  friend Expr operator*(const Operand& a, const Operand& b) { return binary(Fn::kMul, a, b); }
  friend Expr operator/(const Operand& a, const Operand& b) { return binary(Fn::kDiv, a, b); }
  friend Expr operator&(const Operand& a, const Operand& b) { return binary(Fn::kAnd, a, b); }
  friend Expr operator|(const Operand& a, const Operand& b) { return binary(Fn::kOr, a, b); }
  friend Expr operator<(const Operand& a, const Operand& b) { return binary(Fn::kLess, a, b); }
  friend Expr operator>(const Operand& a, const Operand& b) { return binary(Fn::kLess, b, a); }
  friend Expr operator<=(const Operand& a, const Operand& b) { return binary(Fn::kLessEqual, a, b); }
  friend Expr operator>=(const Operand& a, const Operand& b) { return binary(Fn::kLessEqual, b, a); }
  friend Expr equals(const Operand& a, const Operand& b) { return binary(Fn::kEqual, a, b); }
  friend Expr minimum(const Operand& a, const Operand& b) { return binary(Fn::kMin, a, b); }
  friend Expr maximum(const Operand& a, const Operand& b) { return binary(Fn::kMax, a, b); }
  // At least one of `then` and `otherwise` is not a plain number.
  friend Expr where(const Expr& condition, const Operand& then, const Operand& otherwise);

 private:
  static Expr binary(Fn fn, const Operand& a, const Operand& b);
  Expr with(Value value) const { return {*builder_, value}; }

  Builder* builder_;
  Value value_;
};

}  // namespace dg::onnx
