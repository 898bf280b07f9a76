#include <cmath>

#include "ir/ops/indexing.hpp"
#include "ir/ops/selection.hpp"
#include "onnx/contrib/heads.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/matrix.hpp"
#include "onnx/ops/quantization.hpp"

// The attention that onnxruntime's transformer optimiser writes, on padded and on packed sequences.
namespace dg::onnx {
namespace {

// A vector has the end of each sequence. Then come their starts, or what only CUDA's kernels read.
Expr keys_within_ends(const Node& node, const Expr& mask, const Shape& scores) {
  Builder& builder = node.builder();
  const Dim& batch = scores[0];
  const Dim& count = mask.dim(0);
  const Dim has_starts = equal(count, 2 * batch);
  builder.require(either(either(equal(count, batch), has_starts), equal(count, 3 * batch + 2)),
                  "a mask of {} numbers does not suit a batch of {}", {count, batch});
  const Expr key = iota(builder, scores[3]);
  const Expr before_end = key < sliced(mask, 0, 0, batch).reshape({batch, 1, 1, 1});
  if (count == batch || has_starts == 0) return before_end;
  const Expr starts = sliced(mask, 0, count - batch, batch) * size_as(builder, has_starts);
  return before_end & (key >= starts.reshape({batch, 1, 1, 1}));
}

// The mask only lowers scores, so a query that may see no key still sees them all.
Expr with_padding_mask(const Node& node, const Expr& scores, Slot slot) {
  if (!node.has_input(slot.position)) return scores;
  Builder& builder = node.builder();
  const Expr mask = whole_numbers(node, slot, node.input(slot.position).shape());
  expect(mask.rank() >= 1 && mask.rank() <= 3, "the input '", slot.name, "' is ",
         node.input(slot.position).type(), ", but only ranks 1 to 3 are supported");
  const Expr shown = mask.rank() == 1
                         ? keys_within_ends(node, mask, scores.shape())
                         : node.expr(unsqueeze(builder, mask, axis_range(1, 5 - mask.rank()))) > 0;
  const Value lowered = builder.scalar(scores.dtype(), node.real("mask_filter_value", -10000));
  return scores + builder.broadcast(where(shown, 0, lowered), scores.shape());
}

Expr masked_scores(const Node& node, const Heads& heads, const Dim& past, Slot mask, size_t bias) {
  Builder& builder = node.builder();
  const Expr scores = with_padding_mask(
      node, with_attention_bias(node, scaled_scores(node, heads.query, heads.key), bias), mask);
  if (!node.flag("unidirectional")) return scores;
  const Dim& queries = scores.dim(2);
  const Dim& keys = scores.dim(3);
  const Expr query = iota(builder, queries).reshape({queries, 1});
  Expr last = query + size_as(builder, past);
  // The last query sees every key, even where they come from a longer sequence.
  if (keys != past + queries)
    last = where(query < size_as(builder, queries - 1), last, size_as(builder, keys));
  return where(iota(builder, keys) <= last, scores, kMasked);
}

Expr attended(const Expr& scores, const Expr& value) {
  return merge_heads(weighted_values(attention_weights(scores), value));
}

// From [batch, length, the features of all three].
Heads split_projection(const Node& node, const Expr& projected) {
  Builder& builder = node.builder();
  const int64_t heads = positive(node, "num_heads");
  Shape widths = shape_of(node.integers("qkv_hidden_sizes", {}));
  if (widths.empty()) widths.assign(3, split_evenly(builder, projected.dim(2), 3, "features", "parts"));
  expect(widths.size() == 3, "the attribute 'qkv_hidden_sizes' has ", widths.size(), " sizes, not 3");
  const Values parts = split(builder, projected, 2, widths);
  return {split_heads(node.expr(parts[0]), heads), split_heads(node.expr(parts[1]), heads),
          split_heads(node.expr(parts[2]), heads)};
}

Expr projected_input(const Node& node, int64_t rank) {
  const Expr weights = ranked(node, {1, "weights"}, 2);
  return matrix_product(ranked(node, {0, "input"}, rank), weights,
                        {.bias = optionally_shaped(node, {2, "bias"}, {weights.dim(1)})});
}

// As in GPT-NeoX.
Expr rotated_from(const Node& node, const Expr& x, const Dim& first_position) {
  Builder& builder = node.builder();
  const Dim turned =
      node.integer("rotary_embedding_dim", 0) == 0 ? x.dim(3) : positive(node, "rotary_embedding_dim");
  const Dim angles = split_evenly(builder, turned, 2, "features", "halves");
  const Expr share = iota(builder, angles).to(DType::kF64) / size_as(builder, angles, DType::kF64);
  const Expr frequency = (share * -std::log(10000)).apply(Fn::kExp).to(DType::kF32);
  const Expr position = (iota(builder, x.dim(2)) + size_as(builder, first_position)).to(DType::kF32);
  const Expr angle = position.reshape({x.dim(2), 1}) * frequency;
  return rotated(x, angle.apply(Fn::kCos), angle.apply(Fn::kSin), false);
}

// Its past and present hold the keys and the values in one tensor.
Results self_attention(const Node& node, const Expr& projected, Slot mask, size_t past_position,
                       size_t bias) {
  Builder& builder = node.builder();
  refuse_unless(node, "past_present_share_buffer", 0);
  Heads heads = split_projection(node, projected);
  const Slot past_slot = {past_position, "past"};
  const Dim earlier = node.has_input(past_position) ? ranked(node, past_slot, 5).dim(3) : 0;
  if (node.flag("do_rotary")) {
    heads.query = rotated_from(node, heads.query, earlier);
    heads.key = rotated_from(node, heads.key, earlier);
  }
  if (node.has_input(past_position)) {
    const Shape shape = with_size(heads.key.shape(), 2, earlier);
    const Expr past = shaped(node, past_slot, joined({2}, shape));
    heads.key = node.expr(builder.concat({sliced(past, 0, 0, 1).reshape(shape), heads.key}, 2));
    heads.value = node.expr(builder.concat({sliced(past, 0, 1, 1).reshape(shape), heads.value}, 2));
  }
  return Values{attended(masked_scores(node, heads, earlier, mask, bias), heads.value),
                node.wants_output(1) ? stack(builder, {heads.key, heads.value}, 0) : Value()};
}

Results fused_attention(const Node& node) {
  refuse_input(node, {6, "past_sequence_length"});
  return self_attention(node, projected_input(node, 3), {3, "mask_index"}, 4, 5);
}

Results quantized_attention(const Node& node) {
  const Expr weights = ranked(node, {1, "weight"}, 2);
  const Expr bias = shaped(node, {2, "bias"}, {weights.dim(1)});
  const Expr sums = matrix_product(centered(ranked(node, {0, "input"}, 3), quantization_parameter(node, 6)),
                                   centered(weights, quantization_parameter(node, 7)));
  const Expr scale = node.expr(as_scalar(node.builder(), node.input(3))).widened() *
                     node.expr(node.builder().flatten(node.input(4))).widened();
  const Expr projected = sums.to(DType::kF32) * scale + bias.widened();
  return self_attention(node, projected.to(bias.dtype()), {5, "mask_index"}, 8, node.input_count());
}

// One of the parts of [batch, length, heads, parts, size], as [batch, length, heads * size].
Expr interleaved_part(const Node& node, const Expr& x, int64_t part, int64_t parts) {
  node.builder().require(both(equal(x.dim(2), positive(node, "num_heads")), equal(x.dim(3), parts)),
                         "a packed input has {} heads of {} parts, but {} of {} are needed",
                         {x.dim(2), x.dim(3), positive(node, "num_heads"), parts});
  return sliced(x, 3, part, 1).reshape({x.dim(0), x.dim(1), x.dim(2) * x.dim(4)});
}

// Query, key and value are apart, or interleaved in the first or the second. Those left out are null.
Heads separate_heads(const Node& node, const Values& given) {
  const int64_t count = positive(node, "num_heads");
  std::vector<Expr> parts;
  for (size_t position = 0; parts.size() < 3; ++position) {
    expect(static_cast<bool>(given[position]), "the input '", position == 1 ? "key" : "value",
           "' is missing");
    const Expr x = node.expr(given[position]);
    const int64_t inside = x.rank() == 5 ? 3 - static_cast<int64_t>(position) : 0;
    expect(x.rank() == 3 || (x.rank() == 4 && position > 0) || inside > 1, "input ", position, " is ",
           node.input(position).type(), ", which is not a supported layout");
    expect(inside == 0 || !given[position + 1], "input ", position,
           " is packed, so no key or value may follow it");
    if (inside == 0) parts.push_back(x);
    for (int64_t part = 0; part < inside; ++part) parts.push_back(interleaved_part(node, x, part, inside));
  }
  Shape widths;
  for (const Expr& part : parts) widths.push_back(part.rank() == 4 ? part.dim(1) * part.dim(3) : part.dim(2));
  const Value bias = optionally_shaped(node, {3, "bias"}, {total_of(widths)});
  const Values biases = bias ? split(node.builder(), node.expr(bias).widened(), 0, widths) : Values(3);
  const auto heads_of = [&](size_t which) {
    const Expr& x = parts[which];
    // One that is already split comes from a cache, and has its bias in it.
    if (x.rank() == 4) return x;
    return split_heads(biases[which] ? (x.widened() + biases[which]).to(x.dtype()) : x, count);
  };
  return {heads_of(0), heads_of(1), heads_of(2)};
}

// The rows of a cache that a beam search has not moved: the table says in which beam each one lies.
Expr rows_of_beams(const Node& node, const Expr& past, Slot slot) {
  Builder& builder = node.builder();
  const Expr table = whole_numbers(node, slot, ranked(node, slot, 3).shape());
  const Shape beams = {table.dim(0), table.dim(1), past.dim(1), past.dim(2), past.dim(3)};
  const Value sources =
      builder.broadcast(unsqueeze(builder, sliced(table, 2, 0, past.dim(2)), {2, 4}), beams);
  return node.expr(gather_elements(builder, past.reshape(beams), sources, 1)).reshape(past.shape());
}

// With past_sequence_length, the past has room to spare, and the present keeps its size.
Results multi_head_attention(const Node& node) {
  Builder& builder = node.builder();
  Heads heads = separate_heads(node, {node.input(0), node.optional_input(1), node.optional_input(2)});
  Values present = {heads.key, heads.value};
  Dim earlier = 0;
  if (node.has_input(6) || node.has_input(7)) {
    const Dim room = ranked(node, {6, "past_key"}, 4).dim(2);
    const bool has_room = node.has_input(8);
    earlier = room;
    if (has_room) {
      const Dim given = node.input_dim(8);
      const Dim& added = heads.key.dim(2);
      builder.require(both(less_equal(0, given), less_equal(given + added, room)),
                      "{} past and {} new tokens do not fit a cache of {}", {given, added, room});
      earlier = clamp(given, 0, room);
    }
    const auto append = [&](Slot slot, Expr& rows, Value& cache) {
      const Expr past = shaped(node, slot, with_size(rows.shape(), 2, room));
      const Expr used = sliced(past, 2, 0, earlier);
      const Dim end = min(earlier + rows.dim(2), room);
      cache = has_room ? builder.reshape(builder.concat({used, rows, sliced(past, 2, end, room - end)}, 2),
                                         past.shape())
                       : builder.concat({used, rows}, 2);
      const Expr seen = node.has_input(9) ? rows_of_beams(node, used, {9, "cache_indirection"}) : used;
      rows = node.expr(builder.concat({seen, rows}, 2));
    };
    append({6, "past_key"}, heads.key, present[0]);
    append({7, "past_value"}, heads.value, present[1]);
  }
  const Expr scores = masked_scores(node, heads, earlier, {4, "key_padding_mask"}, 5);
  return Values{attended(scores, heads.value), present[0], present[1],
                node.wants_output(3) ? scores.to(heads.query.dtype()).value() : Value()};
}

// Sequences without their padding, one after another.
class Packing {
 public:
  Packing(const Node& node, size_t offsets_position)
      : node_(node),
        offsets_(whole_numbers(node, {offsets_position, "token_offset"},
                               ranked(node, {offsets_position, "token_offset"}, 2).shape())),
        bounds_(whole_numbers(node, {offsets_position + 1, "cumulative_sequence_length"},
                              {offsets_.dim(0) + 1})) {}

  // From [tokens, ...] to [batch, length, ...].
  Expr padded(const Expr& x) const {
    return gathered(extended(x, 0, 1),
                    where(is_token(), bound(0) + step(), size_as(node_.builder(), x.dim(0))));
  }

  Expr attend(const Heads& heads, size_t bias) const {
    const Expr scores = with_attention_bias(node_, scaled_scores(node_, heads.query, heads.key), bias);
    const Expr shown = is_token().reshape({offsets_.dim(0), 1, 1, offsets_.dim(1)});
    const Expr y = attended(where(shown, scores, kMasked), heads.value);
    const Dim places = offsets_.value().count();
    return gathered(y.reshape({places, y.dim(2)}),
                    sliced(offsets_.reshape({places}), 0, 0, node_.input(0).dim(0)));
  }

 private:
  Expr step() const { return iota(node_.builder(), offsets_.dim(1)); }
  Expr bound(int64_t which) const {
    return sliced(bounds_, 0, which, offsets_.dim(0)).reshape({offsets_.dim(0), 1});
  }
  Expr is_token() const { return step() < bound(1) - bound(0); }

  const Node& node_;
  Expr offsets_;
  Expr bounds_;
};

Results packed_attention(const Node& node) {
  const Packing packing(node, 3);
  return packing.attend(split_projection(node, packing.padded(projected_input(node, 2))), 5);
}

Results packed_multi_head_attention(const Node& node) {
  const Packing packing(node, 4);
  Values given = {packing.padded(ranked(node, {0, "query"}, node.has_input(1) ? 2 : 4)), {}, {}};
  if (node.has_input(1)) given[1] = packing.padded(ranked(node, {1, "key"}, 2));
  if (node.has_input(2)) given[2] = packing.padded(ranked(node, {2, "value"}, 2));
  return packing.attend(separate_heads(node, given), 6);
}

Results remove_padding(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = ranked(node, {0, "input"}, 3);
  const Dim places = x.dim(0) * x.dim(1);
  const Expr lengths = whole_numbers(node, {1, "sequence_token_count"}, {x.dim(0)});
  require_all((lengths >= 0) & (lengths <= size_as(builder, x.dim(1))),
              "a count of tokens does not fit its sequence");
  const Expr is_token = (iota(builder, x.dim(1)) < lengths.reshape({x.dim(0), 1})).reshape({places});
  const Value tokens = builder.add(op::NonZero{}, {is_token});
  const Value offsets = builder.concat({tokens, builder.add(op::NonZero{}, {!is_token})}, 0);
  const Expr counts = extended(lengths.to(DType::kI32), 0, 1);
  return Values{gathered(x.reshape({places, x.dim(2)}), tokens),
                node.expr(offsets).to(DType::kI32).reshape({x.dim(0), x.dim(1)}),
                builder.add(op::Cumulate{.exclusive = true}, {counts}), counts.reduce(Reduction::kMax, {0})};
}

Results restore_padding(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = ranked(node, {0, "input"}, 2);
  const Slot slot = {1, "token_offset"};
  const Expr offsets = whole_numbers(node, slot, ranked(node, slot, 2).shape());
  const Dim places = offsets.value().count();
  const Value zeros = builder.filled({x.dtype(), {places, x.dim(1)}}, 0);
  const Value y = builder.add(op::Scatter{}, {zeros, sliced(offsets.reshape({places}), 0, 0, x.dim(0)), x});
  return builder.reshape(y, joined(offsets.shape(), {x.dim(1)}));
}

}  // namespace

OperatorTable fused_attention_operators() {
  return {
      {"com.microsoft.Attention", fused_attention,
       Accepted{7,
                "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
                "rotary_embedding_dim scale unidirectional"}},
      {"com.microsoft.MultiHeadAttention", multi_head_attention,
       Accepted{10, "mask_filter_value num_heads scale unidirectional"}},
      {"com.microsoft.PackedAttention", packed_attention, Accepted{6, "num_heads qkv_hidden_sizes scale"}},
      {"com.microsoft.PackedMultiHeadAttention", packed_multi_head_attention,
       Accepted{7, "mask_filter_value num_heads scale"}},
      {"com.microsoft.QAttention", quantized_attention,
       Accepted{9, "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"}},
      {"com.microsoft.RemovePadding", remove_padding, Accepted{2}},
      {"com.microsoft.RestorePadding", restore_padding, Accepted{2}}};
}

}  // namespace dg::onnx
