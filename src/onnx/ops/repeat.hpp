#pragma once

#include <functional>

#include "onnx/node.hpp"

namespace dg::onnx {

// (iteration, carried and then invariant values) -> the next carried values and then the items to stack.
// It must build with the iteration's builder, and use no value but those that it is given.
using RepeatedStep = std::function<Values(const Expr& iteration, const Values& values)>;

// Runs `step` that many times, and gives the last carried values and then the stacks. Carried values keep
// their shapes. A few steps are written out; more become a `loop`.
Values repeat(Builder& builder, const Dim& trips, Values carried, const Values& invariant,
              const RepeatedStep& step);

}  // namespace dg::onnx
