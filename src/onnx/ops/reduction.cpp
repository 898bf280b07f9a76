#include <limits>

#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"

namespace dg::onnx {
namespace {

// The reduced axes stay, and the result may have a wider type.
using Formula = Expr (*)(Builder& builder, const Expr& x, const Extents& axes);

Expr reduce(Reduction kind, const Expr& x, const Extents& axes) {
  return axes.empty() ? x : x.reduce(kind, axes);
}
Expr sum(const Expr& x, const Extents& axes) { return reduce(Reduction::kSum, x, axes); }
Expr as_real(const Expr& x) { return is_float(x.dtype()) ? x.widened() : x.to(DType::kF64); }

template <Reduction Kind>
Expr plain(Builder&, const Expr& x, const Extents& axes) {
  return reduce(Kind, x, axes);
}

Expr average(Builder& builder, const Expr& x, const Extents& axes) {
  return axes.empty() ? x : mean(builder, x, axes);
}
Expr l1_norm(Builder&, const Expr& x, const Extents& axes) { return sum(x.apply(Fn::kAbs), axes); }

Expr sum_of_squares(Builder&, const Expr& x, const Extents& axes) {
  const Expr wide = x.widened();
  return sum(wide * wide, axes);
}

Expr l2_norm(Builder& builder, const Expr& x, const Extents& axes) {
  return sum_of_squares(builder, as_real(x), axes).apply(Fn::kSqrt);
}

Expr log_sum(Builder&, const Expr& x, const Extents& axes) { return sum(as_real(x), axes).apply(Fn::kLog); }

// Taking out the largest element keeps the exponentials in range; an infinite one would turn them into NaN.
Expr log_sum_exp(Builder&, const Expr& x, const Extents& axes) {
  const Expr real = as_real(x);
  const Expr largest = reduce(Reduction::kMax, real, axes);
  const Expr shift = where(largest.apply(Fn::kAbs) < std::numeric_limits<double>::infinity(), largest, 0);
  return sum((real - shift).apply(Fn::kExp), axes).apply(Fn::kLog) + shift;
}

Value keep_or_drop_axes(const Node& node, Value reduced, const Extents& axes) {
  return node.flag("keepdims", true) ? reduced : squeeze(node.builder(), reduced, axes);
}

Results import_reduction(const Node& node, Formula formula) {
  const Expr x = node.expr(0);
  Extents axes = normalize_axes(node.integers_or_input("axes", 1).value_or(Extents()), x.rank());
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = axis_range(0, x.rank());
  return keep_or_drop_axes(node, formula(node.builder(), x, axes).to(x.dtype()), axes);
}

template <Formula Function>
Results import_reduction(const Node& node) {
  return import_reduction(node, Function);
}

template <Reduction Kind>
Results import_position(const Node& node) {
  const Value x = node.input(0);
  const Extents axes = {node.axis("axis", x.rank(), 0)};
  return keep_or_drop_axes(
      node, node.builder().add(op::Reduce{Kind, axes, node.flag("select_last_index")}, {x}), axes);
}

template <Reduction Kind>
Results import_cumulation(const Node& node) {
  const Value x = node.input(0);
  const Tensor axis = node.constant_input(1);
  expect(axis.count() == 1 && is_integer(axis.dtype()), "the axis must be one integer");
  return node.builder().add(op::Cumulate{Kind, normalize_axis(axis.int_at(0), x.rank()),
                                         node.flag("exclusive"), node.flag("reverse")},
                            {x});
}

}  // namespace

OperatorTable reduction_operators() {
  return {
      {"ArgMax", import_position<Reduction::kArgMax>},
      {"ArgMin", import_position<Reduction::kArgMin>},
      {"CumProd", import_cumulation<Reduction::kProduct>},
      {"CumSum", import_cumulation<Reduction::kSum>},
      {"ReduceL1", import_reduction<l1_norm>},
      {"ReduceL2", import_reduction<l2_norm>},
      {"ReduceLogSum", import_reduction<log_sum>},
      {"ReduceLogSumExp", import_reduction<log_sum_exp>},
      {"ReduceMax", import_reduction<plain<Reduction::kMax>>},
      {"ReduceMean", import_reduction<average>},
      {"ReduceMin", import_reduction<plain<Reduction::kMin>>},
      {"ReduceProd", import_reduction<plain<Reduction::kProduct>>},
      {"ReduceSum", import_reduction<plain<Reduction::kSum>>},
      {"ReduceSumSquare", import_reduction<sum_of_squares>},
  };
}

}  // namespace dg::onnx
