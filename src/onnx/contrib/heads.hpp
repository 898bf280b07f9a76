#pragma once

#include "onnx/contrib/operands.hpp"
#include "onnx/ops/transformer.hpp"

// What onnxruntime's attention operators share.
namespace dg::onnx {

// Each is [batch, heads, length, size].
struct Heads {
  Expr query;
  Expr key;
  Expr value;
};

// By the attribute `scale`, where 0 stands for the default.
inline Expr scaled_scores(const Node& node, const Expr& query, const Expr& key) {
  const double scale = node.real("scale", 0);
  return attention_scores(query, key, scale == 0 ? std::nullopt : std::optional(scale));
}

// The bias is [batch or 1, heads or 1, queries, keys].
inline Expr with_attention_bias(const Node& node, const Expr& scores, size_t position) {
  if (!node.has_input(position)) return scores;
  const Expr bias = ranked(node, {position, "attention_bias"}, 4).to(scores.dtype());
  return scores + node.builder().broadcast(bias, scores.shape());
}

// Turns `x` by the rows at `positions` [batch or 1, length] of two tables of [positions, angles].
inline Expr rotated_by_tables(const Node& node, const Expr& x, const Expr& positions, size_t cosines,
                              bool interleaved) {
  const Expr cosine = ranked(node, {cosines, "cos_cache"}, 2);
  const Expr sine = shaped(node, {cosines + 1, "sin_cache"}, cosine.shape());
  const Expr rows = positions.reshape({positions.dim(0), 1, positions.dim(1)});
  return rotated(x, gathered(cosine, rows).widened(), gathered(sine, rows).widened(), interleaved);
}

}  // namespace dg::onnx
