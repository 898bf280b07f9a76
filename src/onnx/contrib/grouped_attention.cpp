#include "onnx/contrib/cache_coding.hpp"
#include "onnx/contrib/heads.hpp"
#include "onnx/graph.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/matrix.hpp"

// A decoder's attention, whose cache each sequence has filled to its own length.
namespace dg::onnx {
namespace {

class GroupedAttention {
 public:
  // The input `lengths` has each sequence's length, less `shortfall`.
  GroupedAttention(const Node& node, Slot lengths, int64_t shortfall)
      : node_(node),
        builder_(node.builder()),
        heads_(read_heads()),
        room_(node.has_input(kPastKey.position) || node.has_input(kPastValue.position)
                  ? ranked(node, kPastKey, 4).dim(2)
                  : 0),
        total_(read_total()),
        ends_(per_sequence(lengths) + shortfall),
        added_(node.has_input(kQueryCounts.position) ? per_sequence(kQueryCounts)
                                                     : minimum(ends_, size_as(builder_, length()))),
        starts_(ends_ - added_) {
    require_all((added_ >= 0) & (added_ <= size_as(builder_, length())) & (starts_ >= 0) &
                    (starts_ <= size_as(builder_, room_)) & (ends_ <= size_as(builder_, total_)),
                cat(lengths.name,
                    " gives a length that does not fit the past, the new tokens and total_sequence_length"));
  }

  // From the positions of the queries [batch, 1, length, 1] and of the keys: a further mask.
  using Pattern = std::function<Expr(const Expr&, const Expr&)>;

  Values outputs(const Pattern& pattern = nullptr) const {
    const CacheCoding key_coding(node_, "k_quant_type", {12, "k_scale"}, heads_.key);
    const CacheCoding value_coding(node_, "v_quant_type", {13, "v_scale"}, heads_.value);
    const Expr query = positioned(normalized(heads_.query, {14, "q_norm_weight"}, "q_norm_epsilon"));
    const Expr new_keys = positioned(normalized(heads_.key, {15, "k_norm_weight"}, "k_norm_epsilon"));
    const Expr keys = cache_with(kPastKey, key_coding.encode(new_keys));
    const Expr values = cache_with(kPastValue, value_coding.encode(heads_.value));

    // A sink is one more key, with a score of its own and a value of 0.
    const int64_t sinks = node_.has_input(kSink.position) || node_.integer("smooth_softmax", 0) == 1 ? 1 : 0;
    const auto in_use = [&](const Expr& cache, const CacheCoding& coding) {
      return extended(coding.decode(sliced(cache, 2, 0, total_)), 2, sinks);
    };
    Expr scores =
        soft_capped(scaled_scores(node_, query, in_use(keys, key_coding)), node_.real("softcap", 0));
    if (node_.has_input(kBias.position))
      scores = scores + builder_.broadcast(extended(bias(), 3, sinks).to(scores.dtype()), scores.shape());
    const Expr key = iota(builder_, total_ + sinks);
    const Expr visible = pattern ? is_visible(key) & pattern(last_visible(), key) : is_visible(key);
    Expr masked = where(visible, scores, kMasked);
    if (sinks > 0) masked = where(key < size_as(builder_, total_), masked, sink_scores().to(scores.dtype()));
    const Expr weights = attention_weights(masked);

    Values results = {merge_heads(weighted_values(weights, in_use(values, value_coding))), keys, values};
    const int64_t shown = node_.integer("qk_output", 0);
    expect(shown >= 0 && shown <= 2, "the attribute 'qk_output' is ", shown, ", not 0, 1 or 2");
    if (shown > 0)
      results.push_back(
          sliced(shown == 1 ? where(visible, scores, 0) : weights, 3, 0, total_).to(query.dtype()));
    return results;
  }

 private:
  static constexpr Slot kPastKey = {3, "past_key"};
  static constexpr Slot kPastValue = {4, "past_value"};
  static constexpr Slot kPositions = {9, "position_ids"};
  static constexpr Slot kBias = {10, "attention_bias"};
  static constexpr Slot kSink = {11, "head_sink"};
  static constexpr Slot kQueryCounts = {16, "query_seqlens"};

  const Dim& batch() const { return heads_.query.dim(0); }
  const Dim& length() const { return heads_.query.dim(2); }

  Heads read_heads() const {
    const int64_t count = positive(node_, "num_heads");
    const int64_t shared = positive(node_, "kv_num_heads");
    const Expr query = ranked(node_, {0, "query"}, 3);
    if (!node_.has_input(1) && !node_.has_input(2)) {
      const Dim size = split_evenly(builder_, query.dim(2), count + 2 * shared, "features", "heads");
      const Values parts = split(builder_, query, 2, {count * size, shared * size, shared * size});
      return {split_heads(node_.expr(parts[0]), count), split_heads(node_.expr(parts[1]), shared),
              split_heads(node_.expr(parts[2]), shared)};
    }
    const Expr heads = split_heads(query, count);
    // A layer that reads another one's cache brings no keys of its own.
    const bool has_none = ranked(node_, {1, "key"}, 3).dim(1) == 0 && node_.has_input(kPastKey.position);
    const Shape shape = {query.dim(0), has_none ? 0 : query.dim(1), shared * heads.dim(3)};
    return {heads, split_heads(shaped(node_, {1, "key"}, shape), shared),
            split_heads(shaped(node_, {2, "value"}, shape), shared)};
  }

  // Shapes bound it, so that reading it from data breaks no stage.
  Dim read_total() const {
    const Dim given = node_.input_dim(6);
    const Dim most = room_ + heads_.key.dim(2);
    builder_.require(both(less_equal(length(), given), less_equal(given, most)),
                     "total_sequence_length is {}, but there are {} new tokens and room for {} past ones",
                     {given, heads_.key.dim(2), room_});
    return room_ == 0 ? length() : clamp(given, 0, most);
  }

  // As [batch, 1]. Some exporters give it that shape.
  Expr per_sequence(Slot slot) const {
    const bool is_column = node_.has_input(slot.position) && node_.input(slot.position).rank() == 2;
    return whole_numbers(node_, slot, is_column ? Shape{batch(), 1} : Shape{batch()}).reshape({batch(), 1});
  }

  Expr normalized(const Expr& x, Slot weight, std::string_view own_epsilon) const {
    if (!node_.has_input(weight.position)) return x;
    const double epsilon = node_.real(own_epsilon, node_.real("qk_norm_epsilon", 1e-6F));
    const Expr wide = x.widened();
    const Expr spread = (mean(builder_, wide * wide, {3}) + epsilon).apply(Fn::kSqrt);
    return (wide / spread * shaped(node_, weight, {x.dim(3)}).widened()).to(x.dtype());
  }

  Expr positions() const {
    const Expr step = iota(builder_, length());
    if (!node_.has_input(kPositions.position)) return where(step < added_, starts_ + step, 0);
    const Expr given = whole_numbers(node_, kPositions, {batch(), length()});
    if (node_.has_input(kQueryCounts.position)) return given;
    // In a first prompt, onnxruntime counts on from the very first.
    const Expr first = sliced(extended(given.reshape({batch() * length()}), 0, 1), 0, 0, 1);
    return where(size_as(builder_, equal(total_, length()), DType::kBool), first + step, given);
  }

  Expr positioned(const Expr& x) const {
    return node_.flag("do_rotary") && x.dim(2) != 0
               ? rotated_by_tables(node_, x, positions(), 7, node_.flag("rotary_interleaved"))
               : x;
  }

  // Each sequence's past, then its new rows, then zeros. A past with room to spare keeps its size.
  Expr cache_with(Slot past_slot, const Expr& rows) const {
    if (!node_.has_input(kPastKey.position)) return rows;
    const Expr past = shaped(node_, past_slot, with_size(rows.shape(), 2, room_));
    expect(past.dtype() == rows.dtype(), "the input '", past_slot.name, "' is ", past.dtype(),
           ", but the rows to be stored are ", rows.dtype());
    if (rows.dim(2) == 0) return past;
    const Dim size = max(room_, total_);
    const Expr row = iota(builder_, size) - starts_;
    const Expr beyond = size_as(builder_, length());
    const Expr recent = gathered(extended(rows, 2, 1), minimum(maximum(row, 0), beyond), 2, 1);
    const Expr earlier = sliced(extended(past, 2, length()), 2, 0, size);
    return where((row < 0).reshape({batch(), 1, size, 1}), earlier, recent);
  }

  // It may have columns to spare, as the cache may.
  Expr bias() const { return sliced(ranked(node_, kBias, 4), 3, 0, total_); }

  Expr sink_scores() const {
    const Dim& count = heads_.query.dim(1);
    if (!node_.has_input(kSink.position)) return node_.expr(builder_.scalar(DType::kF32, 0));
    return shaped(node_, kSink, {count}).reshape({count, 1, 1});
  }

  // Each query's own position, unless it is padding.
  Expr last_visible() const {
    return minimum(starts_ + iota(builder_, length()), ends_ - 1).reshape({batch(), 1, length(), 1});
  }

  Expr is_visible(const Expr& key) const {
    const int64_t window = node_.integer("local_window_size", -1);
    if (!node_.flag("causal", true)) {
      expect(window == -1, "the attribute 'local_window_size' needs causal attention");
      return key < ends_.reshape({batch(), 1, 1, 1});
    }
    const Expr last = last_visible();
    return window < 0 ? key <= last : (key <= last) & (key > last - size_as(builder_, window));
  }

  const Node& node_;
  Builder& builder_;
  Heads heads_;
  Dim room_;     // the rows of the past, used or not
  Dim total_;    // no sequence is longer
  Expr ends_;    // each sequence's length, with its new tokens
  Expr added_;   // how many are new; its other queries are padding
  Expr starts_;  // the position of its first new token
};

Results group_query_attention(const Node& node) {
  refuse_unless(node, "sliding_window_cache", 0);
  return GroupedAttention(node, {5, "seqlens_k"}, 1).outputs();
}

// [layouts, blocks, blocks], from each layout's compressed rows: whether a block of queries sees a block of
// keys.
Expr block_layouts(const Node& node) {
  Builder& builder = node.builder();
  const Slot row_slot = {5, "block_row_indices"};
  const Slot column_slot = {6, "block_col_indices"};
  const Expr bounds = whole_numbers(node, row_slot, ranked(node, row_slot, 2).shape());
  const Dim& layouts = bounds.dim(0);
  const Dim blocks = max(bounds.dim(1) - 1, 0);
  const Expr columns = whole_numbers(node, column_slot, {layouts, ranked(node, column_slot, 2).dim(1)});
  const Expr entry = iota(builder, columns.dim(1));
  const auto bound = [&](int64_t which) { return with_trailing_axes(sliced(bounds, 1, which, blocks), 1); };
  const Expr in_row = (entry >= bound(0)) & (entry < bound(1));
  const Expr in_column = equals(with_trailing_axes(columns, 1), iota(builder, blocks));
  return matrix_product(in_row.to(DType::kF32), in_column.to(DType::kF32), {.exact = true}) > 0;
}

// The blocks that it hides are computed all the same.
Results sparse_attention(const Node& node) {
  std::vector<Attribute> attributes;
  for (const char* name : {"do_rotary", "kv_num_heads", "num_heads", "rotary_interleaved", "scale"}) {
    if (const Attribute* given = node.find_attribute(name))
      attributes.push_back({.name = name, .value = given->value});
  }
  const NodeDef dense = node.respelled(node.type(), {0, 1, 2, 3, 4, 8, 7, 9, 10}, std::move(attributes));
  const Node grouped(node.scope(), dense);
  return GroupedAttention(grouped, {5, "key_total_sequence_lengths"}, 0)
      .outputs([&](const Expr& queries, const Expr& keys) {
        Builder& builder = node.builder();
        const Expr layouts = block_layouts(node);
        const int64_t heads = positive(node, "num_heads");
        const int64_t block = positive(node, "sparse_block_size");
        const Expr count = size_as(builder, layouts.dim(1));
        const Expr layout =
            iota(builder, heads).reshape({heads, 1}).apply(Fn::kMod, size_as(builder, layouts.dim(0)));
        const Expr row = layout * count + maximum(queries, 0).reshape(axes_of(queries.shape(), 0, 3)) / block;
        return gathered(gathered(layouts.reshape({layouts.dim(0) * layouts.dim(1), layouts.dim(1)}), row),
                        keys / block, 3);
      });
}

}  // namespace

OperatorTable grouped_attention_operators() {
  return {{"com.microsoft.GroupQueryAttention", group_query_attention,
           Accepted{17,
                    "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
                    "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
                    "scale sliding_window_cache smooth_softmax softcap v_quant_type"}},
          {"com.microsoft.SparseAttention", sparse_attention,
           Accepted{11, "do_rotary kv_num_heads num_heads rotary_interleaved scale sparse_block_size"}}};
}

}  // namespace dg::onnx
