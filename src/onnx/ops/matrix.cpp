#include "onnx/ops/matrix.hpp"

#include <cmath>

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

// Whether an integer can be multiplied by it in its own type.
bool is_whole(double factor) { return factor == std::trunc(factor) && std::fabs(factor) < 0x1p63; }

// Integer products may wrap around on the way to a result that fits, unless a fraction is taken of them.
Expr scalable(const Expr& x, bool whole_factors) {
  return is_integer(x.dtype()) && !whole_factors ? x.to(DType::kF64) : x;
}

Expr scaled(const Expr& x, double factor) {
  if (factor == 1) return x;
  if (is_float(x.dtype())) return x.widened() * factor;
  return x * size_as(x.builder(), static_cast<int64_t>(factor), x.dtype());
}

Results matmul(const Node& node) { return matrix_product(node.expr(0), node.input(1)); }

// The result may have a wider type than the operands, and half operands always give one if `unrounded`.
Expr general_product(const Node& node, bool unrounded) {
  const double alpha = node.real("alpha", 1);
  const double beta = node.has_input(2) ? node.real("beta", 1) : 0;
  const auto operand = [&](size_t position) {
    expect_type_of_first(node, position);
    return scalable(node.expr(position), is_whole(alpha) && is_whole(beta));
  };
  const Expr a = operand(0);
  const Expr b = operand(1);
  if (beta == 0) return scaled(gemm_product(node, a, b, {.unrounded = unrounded || alpha != 1}), alpha);
  const Expr c = scaled(operand(2), beta);
  const bool has_one_row = c.rank() < 2 || (c.rank() == 2 && c.dim(0) == 1);
  if (is_half(a.dtype()) && alpha == 1 && has_one_row)
    return gemm_product(node, a, b, {.unrounded = unrounded, .bias = node.builder().flatten(c)});
  const Expr product = scaled(gemm_product(node, a, b, {.unrounded = true}), alpha);
  return product + node.builder().broadcast(c.widened(), product.shape());
}

Results gemm(const Node& node) { return general_product(node, false).to(node.input(0).dtype()); }

Results fused_gemm(const Node& node) {
  if (!node.has("activation")) return gemm(node);
  std::vector<double> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.has(name)) parameters.push_back(node.real(name));
  }
  return activation(node.text("activation"), general_product(node, true), parameters)
      .to(node.input(0).dtype());
}

Results fused_matmul(const Node& node) {
  Builder& builder = node.builder();
  const double alpha = node.real("alpha", 1);
  const auto operand = [&](size_t position, std::string_view name) {
    Value x = scalable(node.expr(position), is_whole(alpha));
    if (x.rank() < 2) return x;
    if (node.flag(cat("transBatch", name))) x = move_axis(builder, x, 0, x.rank() - 2);
    return node.flag(cat("trans", name)) ? move_axis(builder, x, x.rank() - 1, x.rank() - 2) : x;
  };
  const Expr product = matrix_product(node.expr(operand(0, "A")), operand(1, "B"), {.unrounded = alpha != 1});
  return scaled(product, alpha).to(node.input(0).dtype());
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

Expr matrix_product(const Expr& a, Value b, const ProductOptions& options) {
  Builder& builder = a.builder();
  expect(a.rank() >= 1 && b.rank() >= 1, "a scalar has no matrix product: the operands are ",
         a.value().type(), " and ", b.type());
  if (b.rank() == 1) {
    const Expr column = matrix_product(a, unsqueeze(builder, b, {options.transposed_b ? 0 : 1}), options);
    return {builder, squeeze(builder, column, {column.rank() - 1})};
  }
  if (a.rank() == 1) {
    const Expr row = matrix_product(a.reshape({1, a.dim(0)}), b, options);
    return {builder, squeeze(builder, row, {row.rank() - 2})};
  }
  const Shape batch = broadcast_shape(batch_of(a), batch_of(b));
  const Value left = builder.broadcast(a, joined(batch, matrix_of(a)));
  const Value right = element_count(batch_of(b)) == 1 ? builder.reshape(b, matrix_of(b))
                                                      : builder.broadcast(b, joined(batch, matrix_of(b)));
  const op::MatMul product = {.transposed_b = options.transposed_b,
                              .sums = {.bias = static_cast<bool>(options.bias),
                                       .widen = options.unrounded && is_half(a.dtype()),
                                       .exact = options.exact}};
  Values inputs = {left, right};
  if (options.bias)
    inputs.push_back(builder.broadcast(options.bias, {matrix_of(b)[options.transposed_b ? 0 : 1]}));
  return {builder, builder.add(product, inputs)};
}

Expr gemm_product(const Node& node, Value a, Value b, ProductOptions options) {
  expect(a.rank() == 2 && b.rank() == 2, "expected two matrices, but got ", a.type(), " and ", b.type());
  if (node.flag("transA")) a = node.builder().transpose(a, {1, 0});
  options.transposed_b = node.flag("transB");
  return matrix_product(node.expr(a), b, options);
}

OperatorTable matrix_operators() {
  return {
      {"Det", det},
      {"Gemm", gemm},
      {"MatMul", matmul},
      {"com.microsoft.FusedGemm", fused_gemm,
       Accepted{3, "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"}},
      {"com.microsoft.FusedMatMul", fused_matmul, Accepted{2, "alpha transA transB transBatchA transBatchB"}},
      {"com.microsoft.TransposeMatMul", fused_matmul, Accepted{2, "alpha transA transB"}}};
}

}  // namespace dg::onnx
