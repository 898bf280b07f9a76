#include "onnx/ops/transformer.hpp"

#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/matrix.hpp"

// Attention and rotary embeddings.
namespace dg::onnx {
namespace {

enum AttentionInput : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

// An input as [batch, heads, length, size]. One of rank 3 has its heads side by side on the last axis.
Expr by_heads(const Node& node, size_t position, std::string_view heads_attribute) {
  const Expr x = node.expr(position);
  if (x.rank() == 4) return x;
  expect(x.rank() == 3, "input ", position, " must have rank 3 or 4, but is ", x.value().type());
  return split_heads(x, node.integer(heads_attribute));
}

Value in_layout_of(Value original, const Expr& y) { return original.rank() == 4 ? y : merge_heads(y); }

Expr with_past(const Node& node, size_t position, size_t past) {
  const Expr current = by_heads(node, position, "kv_num_heads");
  return node.has_input(past) ? node.expr(node.builder().concat({node.input(past), current}, 2)) : current;
}

// The product for each head of `a`. Heads that share one of `b` are stacked as rows, so that `b` is not
// copied.
Expr product_by_heads(const Expr& a, const Expr& b, bool transposed_b) {
  const Dim sharing = split_evenly(a.builder(), a.dim(1), b.dim(1), "query heads", "key heads");
  const Expr product = matrix_product(a.reshape({a.dim(0), b.dim(1), sharing * a.dim(2), a.dim(3)}), b,
                                      {.transposed_b = transposed_b, .unrounded = transposed_b});
  return product.reshape({a.dim(0), a.dim(1), a.dim(2), product.dim(3)});
}

// A mask that is too short hides the keys beyond it.
Expr with_given_mask(const Node& node, const Expr& scores) {
  Builder& builder = node.builder();
  Expr mask = node.expr(kMask);
  expect(mask.rank() >= 1 && mask.rank() <= 4, "the mask must have rank 1 to 4, but is ",
         mask.value().type());
  const bool is_bool = mask.dtype() == DType::kBool;
  if (!is_bool) mask = mask.to(scores.dtype());
  const int64_t last = mask.rank() - 1;
  const Value padded = pad_axis(builder, mask, last, 0, max(scores.dim(3) - mask.dim(last), 0),
                                builder.scalar(mask.dtype(), is_bool ? 0 : kMasked));
  return is_bool ? where(node.expr(padded), scores, kMasked) : scores + padded;
}

Expr masked(const Node& node, Expr scores) {
  Builder& builder = node.builder();
  if (node.has_input(kMask)) scores = with_given_mask(node, scores);
  const Expr key = iota(builder, scores.dim(3));
  Expr earlier_keys = size_as(builder, node.has_input(kPastKey) ? node.input(kPastKey).dim(2) : 0);
  if (node.has_input(kKeyCounts)) {
    const Expr counts = node.expr(kKeyCounts).reshape({scores.dim(0), 1, 1, 1});
    scores = where(key < counts, scores, kMasked);
    if (!node.has_input(kPastKey)) earlier_keys = counts - size_as(builder, scores.dim(2));
  }
  if (!node.flag("is_causal")) return scores;
  return where(key <= with_trailing_axes(iota(builder, scores.dim(2)), 1) + earlier_keys, scores, kMasked);
}

Results attention(const Node& node) {
  const DType dtype = node.input(kQuery).dtype();
  const Expr query = by_heads(node, kQuery, "q_num_heads");
  const Expr key = with_past(node, kKey, kPastKey);
  const Expr value = with_past(node, kValue, kPastValue);

  const Expr scaled =
      attention_scores(query, key, node.has("scale") ? std::optional(node.real("scale")) : std::nullopt);
  const Expr capped = soft_capped(scaled, node.real("softcap", 0));
  const Expr scores = masked(node, capped);
  const bool precise = node.dtype("softmax_precision", dtype) == DType::kF64;
  const Expr weights = attention_weights(precise ? scores.to(DType::kF64) : scores).to(scaled.dtype());
  const Expr y = weighted_values(weights, value).to(dtype);

  const std::array stages = {scaled, capped, scores, weights};
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  expect(shown >= 0 && shown < std::ssize(stages), "qk_matmul_output_mode is ", shown, ", not 0 to 3");
  return Values{in_layout_of(node.input(kQuery), y), key, value, stages[shown].to(dtype)};
}

// A table of cosines or sines as [batch, 1, length, angles].
Expr angle_table(const Node& node, size_t position, const Dim& angles) {
  Builder& builder = node.builder();
  Value table = node.expr(position).widened();
  if (node.has_input(3)) table = builder.gather(table, node.input(3));
  expect(table.rank() == 3, "input ", position, " is ", node.input(position).type(),
         ", but must have rank 2 with position_ids and rank 3 without");
  builder.require(equal(table.dim(2), angles), "the cache has {} angles, but {} are needed",
                  {table.dim(2), angles});
  return node.expr(unsqueeze(builder, table, {1}));
}

Results rotary_embedding(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = by_heads(node, 0, "num_heads");
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Dim turned = given == 0 ? x.dim(3) : given;
  const Dim angles = split_evenly(builder, turned, 2, "features", "halves");
  const Expr cosine = angle_table(node, 1, angles);
  const Expr sine = angle_table(node, 2, angles);
  return in_layout_of(node.input(0), rotated(x, cosine, sine, node.flag("interleaved")));
}

}  // namespace

Expr split_heads(const Expr& x, const Dim& heads) {
  const Dim size = split_evenly(x.builder(), x.dim(2), heads, "features", "heads");
  return {x.builder(), x.builder().transpose(x.reshape({x.dim(0), x.dim(1), heads, size}), {0, 2, 1, 3})};
}

Expr merge_heads(const Expr& x) {
  return Expr(x.builder(), x.builder().transpose(x, {0, 2, 1, 3}))
      .reshape({x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Expr attention_scores(const Expr& query, const Expr& key, std::optional<double> scale) {
  const Expr products = product_by_heads(query, key, true);
  if (scale) return products * *scale;
  return products / size_as(query.builder(), query.dim(3), products.dtype()).apply(Fn::kSqrt);
}

Expr soft_capped(const Expr& scores, double cap) {
  return cap > 0 ? (scores / cap).apply(Fn::kTanh) * cap : scores;
}

Expr attention_weights(const Expr& scores) {
  const Expr largest = scores.reduce(Reduction::kMax, {3});
  const Expr powers = (scores - where(equals(largest, kMasked), 0, largest)).apply(Fn::kExp);
  return powers / maximum(powers.reduce(Reduction::kSum, {3}), 1);
}

Expr weighted_values(const Expr& weights, const Expr& value) {
  return product_by_heads(weights.to(value.dtype()), value, false);
}

Expr rotated(const Expr& x, const Expr& cosine, const Expr& sine, bool interleaved) {
  Builder& builder = x.builder();
  const Expr wide = x.widened();
  const Dim angles = cosine.shape().back();
  const Dim turned = 2 * angles;
  builder.require(less_equal(turned, x.dim(3)), "{} features are to be rotated, but a head has {}",
                  {turned, x.dim(3)});
  const Expr real(builder, builder.slice(wide, 3, 0, angles, interleaved ? 2 : 1));
  const Expr imaginary(builder,
                       builder.slice(wide, 3, interleaved ? 1 : angles, angles, interleaved ? 2 : 1));
  const Value pairs = stack(builder, {cosine * real - sine * imaginary, sine * real + cosine * imaginary},
                            interleaved ? 4 : 3);
  Value y = builder.reshape(pairs, with_size(x.shape(), 3, turned));
  if (turned != x.dim(3)) y = builder.concat({y, builder.slice(wide, 3, turned, x.dim(3) - turned)}, 3);
  return Expr(builder, y).to(x.dtype());
}

OperatorTable transformer_operators() {
  return {{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}};
}

}  // namespace dg::onnx
