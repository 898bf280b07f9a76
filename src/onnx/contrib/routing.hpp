#pragma once

#include <functional>

#include "onnx/node.hpp"

namespace dg::onnx {

// (route, the items that take it [m], rising) -> their results [m, ...].
using RouteWork = std::function<Expr(int64_t route, Value items)>;

// Each item takes a few different routes, `chosen` [items, k], and gets a result from each: [items, k, ...].
// A route works only on its own items.
Expr routed(const Node& node, const Expr& chosen, int64_t routes, const RouteWork& work);

}  // namespace dg::onnx
