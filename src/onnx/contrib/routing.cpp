#include "onnx/contrib/routing.hpp"

#include "ir/ops/selection.hpp"
#include "onnx/contrib/operands.hpp"

namespace dg::onnx {

Expr routed(const Node& node, const Expr& chosen, int64_t routes, const RouteWork& work) {
  Builder& builder = node.builder();
  node.count_nodes(routes, 4);
  const Dim& items = chosen.dim(0);
  const Expr matches = equals(iota(builder, routes).reshape({routes, 1, 1}), chosen).to(DType::kI32);
  const Expr takes = summed(matches, 2).reshape({routes * items});
  Values results;
  for (int64_t route = 0; route < routes; ++route)
    results.push_back(work(route, builder.add(op::NonZero{}, {sliced(takes, 0, route * items, items) > 0})));
  const Expr rows = node.expr(builder.add(op::Cumulate{.exclusive = true}, {takes})).to(DType::kI64);
  const Expr places = chosen * size_as(builder, items) + iota(builder, items).reshape({items, 1});
  return gathered(node.expr(builder.concat(results, 0)), gathered(rows, places));
}

}  // namespace dg::onnx
