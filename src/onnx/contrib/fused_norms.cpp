#include "onnx/contrib/operands.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/activation.hpp"
#include "onnx/ops/normalization.hpp"
#include "onnx/ops/quantization.hpp"

// onnxruntime's norms with the work before and after them.
namespace dg::onnx {
namespace {

constexpr double kTinyEpsilon = 1e-12F;

Results skip_rms_normalization(const Node& node) {
  const Expr x = rows_of(node, {0, "input"});
  const Expr sum =
      plus_bias(node, x.widened() + node.builder().broadcast(node.expr(1).widened(), x.shape()), {3, "bias"});
  const Expr spread = root_mean_square(node, sum, {x.rank() - 1}, kTinyEpsilon);
  const Expr y = sum / spread * shaped(node, {2, "gamma"}, {x.shape().back()}).widened();
  return Values{y.to(x.dtype()), node.builder().filled({DType::kF32, spread.shape()}, 0),
                (1 / spread).to(DType::kF32), sum.to(x.dtype())};
}

// In the quantised form, the scale and the zero point of each table and of gamma and beta follow at a
// distance.
template <bool kQuantized>
Results embed_layer_normalization(const Node& node) {
  Builder& builder = node.builder();
  const auto real = [&](const Expr& x, size_t position) {
    if (!kQuantized) return x.widened();
    return dequantized(x, node.expr(as_scalar(builder, node.input(position + 6))),
                       as_scalar(builder, node.input(position + 11)));
  };
  const Shape tokens = ranked(node, {0, "input_ids"}, 2).shape();
  const Dim width = ranked(node, {2, "word_embedding"}, 2).dim(1);
  const auto rows = [&](Slot table, const Expr& indices) {
    return real(gathered(shaped(node, table, {ranked(node, table, 2).dim(0), width}), indices),
                table.position);
  };
  const Slot given = {8, "position_ids"};
  const Expr positions = !kQuantized && node.has_input(given.position)
                             ? whole_numbers(node, given, {ranked(node, given, 2).dim(0), tokens[1]})
                             : iota(builder, tokens[1]);
  Expr sum = rows({2, "word_embedding"}, whole_numbers(node, {0, "input_ids"}, tokens)) +
             builder.broadcast(rows({3, "position_embedding"}, positions), joined(tokens, {width}));
  if (node.has_input(1) || node.has_input(4))
    sum = sum + rows({4, "segment_embedding"}, whole_numbers(node, {1, "segment_ids"}, tokens));
  const Expr y = standardized(node, sum, {2}, kTinyEpsilon) * real(shaped(node, {5, "gamma"}, {width}), 5) +
                 real(shaped(node, {6, "beta"}, {width}), 6);
  const Value lengths = node.has_input(7)
                            ? summed(equals(whole_numbers(node, {7, "mask"}, tokens), 1).to(DType::kI32), 1)
                            : builder.filled({DType::kI32, {tokens[0]}}, 0);
  const DType dtype = node.input(kQuantized ? 8 : 2).dtype();
  return Values{y.to(dtype), lengths, sum.to(dtype)};
}

Results fused_group_normalization(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = ranked(node, {0, "X"}, 4);
  const bool channels_last = node.flag("channels_last", true);
  const int64_t axis = channels_last ? 3 : 1;
  const Dim& channels = x.dim(axis);
  const auto per_channel = [&](Slot slot) {
    return along_axis(builder, shaped(node, slot, {channels}).widened(), axis, 4);
  };
  Expr sum = x.widened();
  if (node.has_input(3)) {
    const Slot skip = {3, "skip"};
    const Expr added =
        node.input(3).rank() == 2
            ? shaped(node, skip, {x.dim(0), channels}).reshape(with_size({x.dim(0), 1, 1, 1}, axis, channels))
            : ranked(node, skip, 4);
    sum = sum + builder.broadcast(added.widened(), x.shape());
  }
  if (node.has_input(4)) sum = sum + per_channel({4, "bias"});

  const int64_t groups = positive(node, "groups");
  const Dim members = split_evenly(builder, channels, groups, "channels", "groups");
  const Expr grouped =
      channels_last
          ? standardized(node, sum.reshape({x.dim(0), x.dim(1) * x.dim(2), groups, members}), {1, 3})
          : standardized(node, sum.reshape({x.dim(0), groups, members * x.dim(2) * x.dim(3)}), {2});
  Expr y = grouped.reshape(x.shape()) * per_channel({1, "gamma"}) + per_channel({2, "beta"});
  if (node.integer("activation") == 1) {
    y = activation("Swish", y);
  } else {
    refuse_unless(node, "activation", 0);
  }
  return Values{y.to(x.dtype()), sum.to(x.dtype())};
}

Results gated_rms_normalization(const Node& node) {
  const Expr x = rows_of(node, {0, "X"});
  const Expr scale = ranked(node, {1, "scale"}, 1).widened();
  const Dim groups =
      split_evenly(node.builder(), x.shape().back(), scale.dim(0), "features", "features of a group");
  const Expr rows = x.widened().reshape(joined(with_size(x.shape(), x.rank() - 1, groups), {scale.dim(0)}));
  const Expr gate = shaped(node, {2, "gate"}, x.shape()).widened().reshape(rows.shape());
  const Expr opened =
      activation(node.choice("activation", {"silu", "swish", "sigmoid"}) == 2 ? "Sigmoid" : "Swish", gate);
  return (rows / root_mean_square(node, rows, {x.rank()}) * scale * opened).reshape(x.shape()).to(x.dtype());
}

}  // namespace

OperatorTable fused_norm_operators() {
  constexpr std::string_view kGroupAttributes = "activation channels_last epsilon groups";
  return {
      {"com.microsoft.EmbedLayerNormalization", embed_layer_normalization<false>,
       Accepted{9, "epsilon mask_index_type"}},
      {"com.microsoft.GatedRMSNorm", gated_rms_normalization, Accepted{3, "activation epsilon"}},
      {"com.microsoft.GroupNorm", fused_group_normalization, Accepted{3, kGroupAttributes}},
      {"com.microsoft.QEmbedLayerNormalization", embed_layer_normalization<true>, Accepted{18, "epsilon"}},
      {"com.microsoft.SkipGroupNorm", fused_group_normalization, Accepted{5, kGroupAttributes}},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_normalization, Accepted{4, "epsilon"}}};
}

}  // namespace dg::onnx
