#pragma once

#include "onnx/narrow_types.hpp"
#include "onnx/node.hpp"

namespace dg::onnx {

// `x` cast to that type, in its carrier. Integers wrap around. A float beyond the type's range becomes the
// largest value if it `saturates`, and otherwise infinity or NaN.
Datum narrowed_to(const NarrowType& type, const Expr& x, bool saturates);
// The same as a Cast's attributes `saturate` and `round_mode` say.
Datum cast_to_narrow(const Node& node, const NarrowType& type);

}  // namespace dg::onnx
