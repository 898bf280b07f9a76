#pragma once

#include "onnx/node.hpp"

namespace dg::onnx {

// One value for each element. Throws NeedsValue if their number depends on data.
Values elements_of(const Node& node, const Datum& sequence);
// Whether the values provably have one type and shape.
bool are_alike(const Values& values);

inline constexpr int64_t kNodesOfAPiece = 6;

// The sequence that cuts `whole` into those sizes along `axis`.
Datum as_pieces(Builder& builder, Value whole, int64_t axis, Value sizes);
// Its elements, given how many they are.
Values cut_pieces(Builder& builder, const Datum& pieces, int64_t count);

}  // namespace dg::onnx
