#include <cmath>

#include "onnx/contrib/heads.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/matrix.hpp"

// onnxruntime's ways to tell attention where a token is: rotations, and biases by distance.
namespace dg::onnx {
namespace {

constexpr Slot kPositionIds = {1, "position_ids"};
constexpr Slot kCosines = {2, "cos_cache"};

// Without `num_heads`, the tables tell the size of a head.
Expr heads_to_rotate(const Node& node) {
  Builder& builder = node.builder();
  const Dim turned = 2 * ranked(node, kCosines, 2).dim(1);
  const bool is_partial = node.integer("rotary_embedding_dim", 0) != 0;
  Expr x = node.expr(0);
  if (x.rank() != 4) {
    x = ranked(node, {0, "input"}, 3);
    const bool is_counted = is_partial || node.integer("num_heads", 0) != 0;
    x = split_heads(x, is_counted ? positive(node, "num_heads") : floor_div(x.dim(2), max(turned, 1)));
  }
  const Dim wanted = is_partial ? positive(node, "rotary_embedding_dim") : x.dim(3);
  builder.require(equal(turned, wanted), "the cache has angles for {} features, but {} are to be rotated",
                  {turned, wanted});
  return x;
}

Expr in_rank_of_input(const Node& node, const Expr& y) {
  return node.input(0).rank() == 4 ? y : merge_heads(y);
}

Results fused_rotary_embedding(const Node& node) {
  expect(node.real("scale", 1) == 1, "the attribute 'scale' is ", node.real("scale", 1),
         ", but only 1 is supported");
  const Expr x = heads_to_rotate(node);
  const Value given = node.input(kPositionIds.position);
  // A single number is the position of the first token.
  const Expr positions = given.rank() < 2 ? whole_numbers(node, kPositionIds, Shape(given.rank(), 1)) +
                                                iota(node.builder(), x.dim(2)).reshape({1, x.dim(2)})
                                          : whole_numbers(node, kPositionIds, {x.dim(0), x.dim(2)});
  return in_rank_of_input(node,
                          rotated_by_tables(node, x, positions, kCosines.position, node.flag("interleaved")));
}

// For each angle, whether it follows the time (0), the row (1) or the column (2).
Expr stream_of_angles(const Node& node, const Dim& angles) {
  Builder& builder = node.builder();
  const Shape sections = as_shape(builder, shape_of(node.integers("mrope_section")), "a section");
  expect(sections.size() == 3, "the attribute 'mrope_section' has ", sections.size(), " sizes, not 3");
  builder.require(equal(total_of(sections), angles), "mrope_section adds up to {}, but there are {} angles",
                  {total_of(sections), angles});
  const Expr angle = iota(builder, angles);
  if (node.integer("mrope_layout", 0) != 1) {
    refuse_unless(node, "mrope_layout", 0);
    const auto is_past = [&](const Dim& end) { return (angle >= size_as(builder, end)).to(DType::kI64); };
    return is_past(sections[0]) + is_past(sections[0] + sections[1]);
  }
  const Expr turn = angle.apply(Fn::kMod, 3);
  return where(angle / 3 < gathered(node.expr(builder.sizes(sections)), turn), turn, 0);
}

Results multimodal_rotary_embedding(const Node& node) {
  const Expr x = heads_to_rotate(node);
  const Shape tables = ranked(node, kCosines, 2).shape();
  const Expr streams = transposed(whole_numbers(node, kPositionIds, {3, x.dim(0), x.dim(2)}), {1, 2, 0});
  const Expr rows =
      gathered(streams, stream_of_angles(node, tables[1]), 2).reshape({x.dim(0) * x.dim(2), tables[1]});
  const auto looked_up = [&](Slot table) {
    const Expr values = node.expr(gather_elements(node.builder(), shaped(node, table, tables), rows, 0));
    return values.reshape({x.dim(0), 1, x.dim(2), tables[1]}).widened() * node.real("scale", 1);
  };
  return in_rank_of_input(
      node, rotated(x, looked_up(kCosines), looked_up({3, "sin_cache"}), node.flag("interleaved")));
}

Results gemma_rotary_embedding(const Node& node) {
  const Expr angles = node.expr(unsqueeze(node.builder(), ranked(node, {0, "emb"}, 3), {1}));
  const auto turned = [&](Slot plain, Slot swapped) {
    const Expr x = ranked(node, plain, 4);
    const auto factor = [&](Fn fn) { return angles.apply(fn).to(x.dtype()).widened(); };
    return (x.widened() * factor(Fn::kCos) + shaped(node, swapped, x.shape()).widened() * factor(Fn::kSin))
        .to(x.dtype());
  };
  return Values{turned({1, "q"}, {2, "q_rot"}), turned({3, "k"}, {4, "k_rot"})};
}

// As in T5: half of the buckets hold one distance each, and the others grow geometrically.
Expr bucket_of_distance(const Node& node, const Expr& distance, int64_t buckets) {
  const int64_t exact = buckets / 2;
  const int64_t farthest = positive(node, "max_distance");
  expect(exact > 0 && farthest > exact, "a max_distance of ", farthest, " does not suit ", buckets,
         " buckets");
  node.count_nodes(buckets);
  // Counting the starts that it has reached leaves no bucket to the rounding of a logarithm.
  Extents starts;
  for (int64_t bucket = 1; bucket < buckets; ++bucket) {
    const double share = static_cast<double>(bucket - exact) / static_cast<double>(buckets - exact);
    const double start = exact * std::pow(static_cast<double>(farthest) / exact, share);
    starts.push_back(bucket <= exact ? bucket : static_cast<int64_t>(std::ceil(start * (1 - 1e-12))));
  }
  const Value table = node.builder().constant(Tensor::from_ints(DType::kI64, {buckets - 1}, starts));
  return summed((with_trailing_axes(distance, 1) >= table).to(DType::kI64), distance.rank());
}

Results relative_position_bias(const Node& node) {
  Builder& builder = node.builder();
  const Expr table = ranked(node, {0, "bias_table"}, 2);
  const int64_t buckets = node.static_size(table.dim(0), "number of buckets");
  const Shape lengths = as_shape(builder, {node.input_dim(1), node.input_dim(2)}, "a length");
  // The bucket of each offset of a key from its query, from -queries on.
  const Expr offset = iota(builder, lengths[0] + lengths[1]) - size_as(builder, lengths[0]);
  const int64_t each_way = buckets / 2;
  const Expr bucket = node.flag("is_bidirectional")
                          ? bucket_of_distance(node, offset.apply(Fn::kAbs), each_way) +
                                (offset > 0).to(DType::kI64) * each_way
                          : bucket_of_distance(node, -offset, buckets);
  const Expr places = iota(builder, lengths[1]) - iota(builder, lengths[0]).reshape({lengths[0], 1}) +
                      size_as(builder, lengths[0]);
  // The table is stored by columns.
  return gathered(gathered(table.reshape({1, table.dim(1), buckets}), bucket, 2), places, 2);
}

Results gated_relative_position_bias(const Node& node) {
  refuse_input(node, {6, "token_offset"});
  const int64_t heads = positive(node, "num_heads");
  const Expr x = ranked(node, {0, "query_layer"}, 3);
  const Expr query = split_heads(plus_bias(node, x, {1, "query_bias"}), heads);
  const Expr sums =
      plus_bias(node, matrix_product(query, ranked(node, {3, "weight"}, 2).widened()), {4, "bias"});
  const Dim half = split_evenly(node.builder(), sums.dim(3), 2, "features", "gates");
  const auto gate = [&](const Dim& start) {
    return sliced(sums, 3, start, half).reduce(Reduction::kSum, {3}).apply(Fn::kSigmoid);
  };
  const Expr factor = gate(0) * (gate(half) * shaped(node, {5, "eco_a"}, {1, heads, 1, 1}).widened() - 1) + 2;
  return (factor * shaped(node, {2, "rel_pos"}, {1, heads, x.dim(1), x.dim(1)}).widened()).to(x.dtype());
}

}  // namespace

OperatorTable position_operators() {
  return {
      {"com.microsoft.GatedRelativePositionBias", gated_relative_position_bias, Accepted{7, "num_heads"}},
      {"com.microsoft.GemmaRotaryEmbedding", gemma_rotary_embedding, Accepted{5}},
      {"com.microsoft.MRotaryEmbedding", multimodal_rotary_embedding,
       Accepted{
           4,
           "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim scale"}},
      {"com.microsoft.RelativePositionBias", relative_position_bias,
       Accepted{3, "is_bidirectional max_distance"}},
      {"com.microsoft.RotaryEmbedding", fused_rotary_embedding,
       Accepted{4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"}}};
}

}  // namespace dg::onnx
