#include "onnx/contrib/heads.hpp"
#include "onnx/operators.hpp"

// GroupQueryAttention: a decoder's attention, whose cache each sequence has filled to its own length.
namespace dg::onnx {
namespace {

class GroupedAttention {
 public:
  explicit GroupedAttention(const Node& node)
      : node_(node),
        builder_(node.builder()),
        heads_(read_heads()),
        room_(node.has_input(kPastKey.position) || node.has_input(kPastValue.position)
                  ? ranked(node, kPastKey, 4).dim(2)
                  : 0),
        total_(read_total()),
        ends_(per_sequence({5, "seqlens_k"}) + 1),
        added_(node.has_input(kQueryCounts.position) ? per_sequence(kQueryCounts)
                                                     : minimum(ends_, size_as(builder_, length()))),
        starts_(ends_ - added_) {
    require_all(
        (added_ >= 0) & (added_ <= size_as(builder_, length())) & (starts_ >= 0) &
            (starts_ <= size_as(builder_, room_)) & (ends_ <= size_as(builder_, total_)),
        "seqlens_k gives a length that does not fit the past, the new tokens and total_sequence_length");
  }

  Values outputs() const {
    const Expr query = positioned(normalized(heads_.query, {14, "q_norm_weight"}, "q_norm_epsilon"));
    const Expr keys =
        cache_with(kPastKey, positioned(normalized(heads_.key, {15, "k_norm_weight"}, "k_norm_epsilon")));
    const Expr values = cache_with(kPastValue, heads_.value);

    // A sink is one more key, with a score of its own and a value of 0.
    const int64_t sinks = node_.has_input(kSink.position) || node_.integer("smooth_softmax", 0) == 1 ? 1 : 0;
    const auto in_use = [&](const Expr& cache) { return extended(sliced(cache, 2, 0, total_), 2, sinks); };
    Expr scores = soft_capped(scaled_scores(node_, query, in_use(keys)), node_.real("softcap", 0));
    if (node_.has_input(kBias.position))
      scores = scores + builder_.broadcast(extended(bias(), 3, sinks).to(scores.dtype()), scores.shape());
    const Expr key = iota(builder_, total_ + sinks);
    scores = where(is_visible(key), scores, kMasked);
    if (sinks > 0) scores = where(key < size_as(builder_, total_), scores, sink_scores().to(scores.dtype()));
    return {merge_heads(weighted_values(attention_weights(scores), in_use(values))), keys, values};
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
    const Shape shape = with_size(query.shape(), 2, shared * heads.dim(3));
    return {heads, split_heads(shaped(node_, {1, "key"}, shape), shared),
            split_heads(shaped(node_, {2, "value"}, shape), shared)};
  }

  // Shapes bound it, so that reading it from data breaks no stage.
  Dim read_total() const {
    const Dim given = node_.input_dim(6);
    const Dim most = room_ + length();
    builder_.require(both(less_equal(length(), given), less_equal(given, most)),
                     "total_sequence_length is {}, but there are {} new tokens and room for {} past ones",
                     {given, length(), room_});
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
    return node_.flag("do_rotary")
               ? rotated_by_tables(node_, x, positions(), 7, node_.flag("rotary_interleaved"))
               : x;
  }

  // Each sequence's past, then its new rows, then zeros. A past with room to spare keeps its size.
  Expr cache_with(Slot past_slot, const Expr& rows) const {
    if (!node_.has_input(kPastKey.position)) return rows;
    const Expr past = shaped(node_, past_slot, with_size(rows.shape(), 2, room_));
    expect(past.dtype() == rows.dtype(), "the input '", past_slot.name, "' is ", past.dtype(),
           " and the query ", rows.dtype(), ", but a quantised cache is not supported");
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

  Expr is_visible(const Expr& key) const {
    const int64_t window = node_.integer("local_window_size", -1);
    const Expr ends = ends_.reshape({batch(), 1, 1, 1});
    if (!node_.flag("causal", true)) {
      expect(window == -1, "the attribute 'local_window_size' needs causal attention");
      return key < ends;
    }
    const Expr own = starts_.reshape({batch(), 1, 1, 1}) + iota(builder_, length()).reshape({length(), 1});
    const Expr is_earlier = key <= minimum(own, ends - 1);
    return window < 0 ? is_earlier : is_earlier & (key > own - size_as(builder_, window));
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
  refuse_unless(node, "qk_output", 0);
  refuse_unless(node, "kv_cache_bit_width", 0);
  node.choice("k_quant_type", {"NONE"});
  node.choice("v_quant_type", {"NONE"});
  refuse_input(node, {12, "k_scale"});
  refuse_input(node, {13, "v_scale"});
  return GroupedAttention(node).outputs();
}

}  // namespace

OperatorTable grouped_attention_operators() {
  return {{"com.microsoft.GroupQueryAttention", group_query_attention,
           Accepted{17,
                    "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
                    "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
                    "scale sliding_window_cache smooth_softmax softcap v_quant_type"}}};
}

}  // namespace dg::onnx
