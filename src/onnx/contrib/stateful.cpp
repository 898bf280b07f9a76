#include "onnx/contrib/operands.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/activation.hpp"
#include "onnx/ops/repeat.hpp"

// Layers of hybrid decoders that carry a state of fixed size in place of a cache.
namespace dg::onnx {
namespace {

Results causal_conv_with_state(const Node& node) {
  Builder& builder = node.builder();
  refuse_unless(node, "ndim", 1);
  refuse_unless(node, "state_channels_last", -1);
  for (const char* name :
       {"input_channel_offset", "input_channels", "state_length", "state_update_capacity", "state_window"})
    refuse_unless(node, name, 0);
  const Expr x = ranked(node, {0, "input"}, 3);
  const int64_t time = node.flag("channels_last") ? 1 : 2;
  const Dim& channels = x.dim(3 - time);
  const int64_t taps = node.static_size(ranked(node, {1, "weight"}, 3).dim(2), "number of taps");
  expect(taps > 0, "the input 'weight' has no taps");
  node.count_nodes(taps);
  const Expr weights = shaped(node, {1, "weight"}, {channels, 1, taps}).widened();
  const Dim dilation = positive(node, "dilation", 1);
  const Shape state = with_size(x.shape(), time, (taps - 1) * dilation);
  const Value past = optionally_shaped(node, {3, "past_state"}, state);
  const Expr all = node.expr(builder.concat({past ? past : builder.filled({x.dtype(), state}, 0), x}, time));

  const auto per_channel = [&](const Expr& values) { return along_axis(builder, values, 3 - time, 3); };
  const auto term = [&](int64_t tap) {
    return sliced(all, time, tap * dilation, x.dim(time)).widened() * per_channel(sliced(weights, 2, tap, 1));
  };
  Expr y = term(0);
  for (int64_t tap = 1; tap < taps; ++tap) y = y + term(tap);
  if (node.has_input(2)) y = y + per_channel(shaped(node, {2, "bias"}, {channels}).widened());
  if (node.choice("activation", {"none", "silu", "swish"}) != 0) y = activation("Swish", y);
  return Values{y.to(x.dtype()), sliced(all, time, x.dim(time), state[time])};
}

// One token of linear attention, on (state [batch, heads, key size, value size], and for all tokens: queries,
// keys, values, decay factors, update rates). The last two are there only for the rules that have them.
Values update_memory(const Expr& time, const Values& given, bool decays, bool corrects) {
  Builder& builder = time.builder();
  const auto now = [&](size_t position) { return gathered({builder, given[position]}, time, 1); };
  Expr state(builder, given[0]);
  if (decays) state = state * with_trailing_axes(now(4), 1);
  const Expr key = with_trailing_axes(now(2), 1);
  Expr value(builder, unsqueeze(builder, now(3), {2}));
  if (corrects)
    value =
        (value - (state * key).reduce(Reduction::kSum, {2})) * with_trailing_axes(now(given.size() - 1), 2);
  state = state + key * value;
  return {state, summed(with_trailing_axes(now(1), 1) * unsqueeze(builder, state, {2}), 3)};
}

// [batch, length, heads * size] as [batch, length, wanted, size], with each head repeated as often as that
// takes.
Expr repeated_heads(const Expr& x, const Dim& size, const Dim& wanted) {
  Builder& builder = x.builder();
  const Dim heads = split_evenly(builder, x.dim(2), size, "features", "features of a head");
  const Dim repeats = split_evenly(builder, wanted, heads, "heads", "groups");
  const Value spread = builder.broadcast(x.widened().reshape({x.dim(0), x.dim(1), heads, 1, size}),
                                         {x.dim(0), x.dim(1), heads, repeats, size});
  return Expr(builder, spread).reshape({x.dim(0), x.dim(1), wanted, size});
}

Results linear_attention(const Node& node) {
  Builder& builder = node.builder();
  refuse_unless(node, "state_window", 0);
  const size_t rule = node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool decays = rule < 2;
  const bool corrects = rule % 2 == 0;
  const int64_t heads = positive(node, "kv_num_heads");
  const int64_t readers = std::max(positive(node, "q_num_heads"), heads);
  const Expr query = ranked(node, {0, "query"}, 3);
  const Dim& batch = query.dim(0);
  const Dim& length = query.dim(1);
  const auto tokens = [&](Slot slot) {
    return shaped(node, slot, {batch, length, ranked(node, slot, 3).dim(2)}).widened();
  };
  const auto by_heads = [&](const Expr& x) {
    return x.reshape({batch, length, heads, split_evenly(builder, x.dim(2), heads, "features", "heads")});
  };
  const Dim size = split_evenly(builder, query.dim(2), positive(node, "q_num_heads"), "features", "heads");
  const Dim sharing = split_evenly(builder, readers, heads, "query heads", "key heads");
  const Expr values = by_heads(tokens({2, "value"}));
  Values invariant = {repeated_heads(query, size, readers).reshape({batch, length, heads, sharing, size}),
                      repeated_heads(tokens({1, "key"}), size, heads), values};
  if (decays) invariant.push_back(by_heads(tokens({4, "decay"})).apply(Fn::kExp));
  if (corrects) invariant.push_back(tokens({5, "beta"}));

  const Shape state = {batch, heads, size, values.dim(3)};
  const Value past = optionally_shaped(node, {3, "past_state"}, state);
  const Value start = past ? node.expr(past).widened() : builder.filled({values.dtype(), state}, 0);
  const Values results = repeat(
      builder, length, {start}, invariant,
      [&](const Expr& time, const Values& given) { return update_memory(time, given, decays, corrects); });
  const Expr sums =
      node.expr(move_axis(builder, results[1], 0, 1)).reshape({batch, length, readers * values.dim(3)});
  const double scale = node.real("scale", 0);
  const Expr y = scale != 0 ? sums * scale : sums / size_as(builder, size, sums.dtype()).apply(Fn::kSqrt);
  return Values{y.to(query.dtype()), builder.convert(results[0], past ? past.dtype() : query.dtype())};
}

}  // namespace

OperatorTable stateful_operators() {
  return {{"com.microsoft.CausalConvWithState", causal_conv_with_state,
           Accepted{4,
                    "activation channels_last dilation input_channel_offset input_channels ndim "
                    "state_channels_last state_length state_update_capacity state_window"}},
          {"com.microsoft.LinearAttention", linear_attention,
           Accepted{6, "chunk_size kv_num_heads q_num_heads scale state_window update_rule"}}};
}

}  // namespace dg::onnx
