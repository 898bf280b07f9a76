#pragma once

#include "onnx/node.hpp"

namespace dg::onnx {

// One value for each element. Throws NeedsValue if their number depends on data.
Values elements_of(const Node& node, const Datum& sequence);
// Whether the values provably have one type and shape.
bool are_alike(const Values& values);

}  // namespace dg::onnx
