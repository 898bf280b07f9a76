#pragma once

#include <limits>

#include "onnx/node.hpp"

// The steps of attention, in the form that the passes turn into the primitive.
namespace dg::onnx {

inline constexpr double kMasked = -std::numeric_limits<double>::infinity();

// Between [batch, length, heads * size] and [batch, heads, length, size].
Expr split_heads(const Expr& x, const Dim& heads);
Expr merge_heads(const Expr& x);

// The products of each query with each key, times `scale`, which by default is 1 / sqrt(size). Neighbouring
// query heads may share a key head. Half types give f32.
Expr attention_scores(const Expr& query, const Expr& key, std::optional<double> scale);
// Unchanged unless the cap is positive.
Expr soft_capped(const Expr& scores, double cap);
// Softmax, except that a query which may see no key gets zeros.
Expr attention_weights(const Expr& scores);
Expr weighted_values(const Expr& weights, const Expr& value);

// Turns the first features of each head in pairs, one for each angle: neighbours if `interleaved`, and
// otherwise one of each half. The tables broadcast to [batch, heads, length, angles].
Expr rotated(const Expr& x, const Expr& cosine, const Expr& sine, bool interleaved);

}  // namespace dg::onnx
