#include "onnx/ops/matrix.hpp"

#include "ir/ops/contraction.hpp"
#include "ir/ops/indexing.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/activation.hpp"
#include "onnx/ops/repeat.hpp"

namespace dg::onnx {
namespace {

Shape batch_of(Value x) { return axes_of(x.shape(), 0, x.rank() - 2); }
Shape matrix_of(Value x) { return axes_of(x.shape(), x.rank() - 2, x.rank()); }

Expr scaled(const Expr& x, double factor) {
  if (factor == 1) return x;
  return is_float(x.dtype()) ? (x.widened() * factor).to(x.dtype())
                             : (x.to(DType::kF64) * factor).to(x.dtype());
}

Results matmul(const Node& node) { return matrix_product(node.expr(0), node.input(1)); }

Expr plain_gemm(const Node& node) {
  const Expr product = scaled(gemm_product(node, node.input(0), node.input(1)), node.real("alpha", 1));
  const double beta = node.real("beta", 1);
  if (!node.has_input(2) || beta == 0) return product;
  return product + node.builder().broadcast(scaled(node.expr(2), beta), product.shape());
}

Results gemm(const Node& node) { return plain_gemm(node); }

Results fused_gemm(const Node& node) {
  if (!node.has("activation")) return plain_gemm(node);
  std::vector<double> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.has(name)) parameters.push_back(node.real(name));
  }
  return activation(node.text("activation"), plain_gemm(node), parameters);
}

Results fused_matmul(const Node& node) {
  Builder& builder = node.builder();
  const auto operand = [&](size_t position, std::string_view name) {
    Value x = node.input(position);
    if (x.rank() < 2) return x;
    if (node.flag(cat("transBatch", name))) x = move_axis(builder, x, 0, x.rank() - 2);
    return node.flag(cat("trans", name)) ? move_axis(builder, x, x.rank() - 1, x.rank() - 2) : x;
  };
  return scaled(matrix_product(node.expr(operand(0, "A")), operand(1, "B")), node.real("alpha", 1));
}

// One column of Gaussian elimination with partial pivoting, on (matrices [batch, n, n], product of the
// pivots [batch, 1, 1]). Rows up to `step` are finished and never read again.
Values eliminate_column(const Expr& step, const Values& state) {
  Builder& builder = step.builder();
  const Expr matrices(builder, state[0]);
  const Value at = step.reshape({1});
  const auto column_of = [&](Value x) { return Expr(builder, builder.gather(x, at, 2)); };
  const Expr row = iota(builder, matrices.dim(1)).reshape({matrices.dim(1), 1});

  const Expr best =
      where(row >= step, column_of(matrices).apply(Fn::kAbs), -1).reduce(Reduction::kArgMax, {1});
  const Value pivot_row =
      builder.add(op::Gather{.axis = 1, .batch = 1}, {matrices, best.reshape({matrices.dim(0), 1})});
  const Expr pivot = column_of(pivot_row);
  const Expr swapped = where(equals(row, best), builder.gather(matrices, at, 1), matrices);
  return {swapped - column_of(swapped) / where(equals(pivot, 0), 1, pivot) * pivot_row,
          where(equals(best, step), pivot, -pivot) * state[1]};
}

Results det(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = node.expr(0).widened();
  expect(x.rank() >= 2, "expected square matrices, but got ", node.input(0).type());
  const Dim& size = x.dim(x.rank() - 1);
  builder.require(equal(x.dim(x.rank() - 2), size), "a matrix of {} by {} is not square", matrix_of(x));
  const Dim count = element_count(batch_of(x));
  const Values start = {x.reshape({count, size, size}), builder.filled({x.dtype(), {count, 1, 1}}, 1)};
  const Values end = repeat(builder, size, start, {}, eliminate_column);
  return node.expr(end[1]).reshape(batch_of(x)).to(node.input(0).dtype());
}

}  // namespace

Expr matrix_product(const Expr& a, Value b, bool transposed_b) {
  Builder& builder = a.builder();
  expect(a.rank() >= 1 && b.rank() >= 1, "a scalar has no matrix product: the operands are ",
         a.value().type(), " and ", b.type());
  if (b.rank() == 1) {
    const Expr column = matrix_product(a, unsqueeze(builder, b, {1}));
    return {builder, squeeze(builder, column, {column.rank() - 1})};
  }
  if (a.rank() == 1) {
    const Expr row = matrix_product(a.reshape({1, a.dim(0)}), b, transposed_b);
    return {builder, squeeze(builder, row, {row.rank() - 2})};
  }
  const Shape batch = broadcast_shape(batch_of(a), batch_of(b));
  const Value left = builder.broadcast(a, joined(batch, matrix_of(a)));
  const Value right = element_count(batch_of(b)) == 1 ? builder.reshape(b, matrix_of(b))
                                                      : builder.broadcast(b, joined(batch, matrix_of(b)));
  return {builder, builder.add(op::MatMul{transposed_b}, {left, right})};
}

Expr gemm_product(const Node& node, Value a, Value b) {
  expect(a.rank() == 2 && b.rank() == 2, "expected two matrices, but got ", a.type(), " and ", b.type());
  if (node.flag("transA")) a = node.builder().transpose(a, {1, 0});
  return matrix_product(node.expr(a), b, node.flag("transB"));
}

OperatorTable matrix_operators() {
  return {{"Det", det},
          {"Gemm", gemm},
          {"MatMul", matmul},
          {"com.microsoft.FusedGemm", fused_gemm},
          {"com.microsoft.FusedMatMul", fused_matmul}};
}

}  // namespace dg::onnx
