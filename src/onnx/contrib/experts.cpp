#include "ir/ops/selection.hpp"
#include "onnx/contrib/fused_gates.hpp"
#include "onnx/contrib/packed_weights.hpp"
#include "onnx/contrib/routing.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/activation.hpp"
#include "onnx/ops/blocks.hpp"
#include "onnx/ops/matrix.hpp"
#include "onnx/ops/softmax.hpp"

// Mixtures of experts. Each expert multiplies only the tokens that chose it.
namespace dg::onnx {
namespace {

// One layer of all experts.
struct ExpertLayer {
  // The sums are f32.
  Expr apply(int64_t expert, const Expr& x) const {
    const auto own = [&](Value all) {
      return squeeze(x.builder(), x.builder().slice(all, 0, expert, 1), {0});
    };
    return matrix_product(x, own(weights),
                          {.transposed_b = true, .unrounded = true, .bias = biases ? own(biases) : Value()});
  }

  Value weights;  // [experts, outputs, inputs]
  Value biases;   // may be null
};

// As in Phi-3.5-MoE: each of the two choices competes only with the experts that are left and nearly as good.
Expr sparse_mixer_shares(const Expr& logits, const Expr& chosen) {
  constexpr double kNearly = 0.02;
  Builder& builder = logits.builder();
  const Expr best = with_trailing_axes(gathered(logits, chosen, 1, 1), 1);
  const Expr rivals(builder, unsqueeze(builder, logits, {1}));
  const Expr is_first = equals(iota(builder, logits.dim(1)), with_trailing_axes(sliced(chosen, 1, 0, 1), 1));
  const Expr is_taken = is_first & (iota(builder, 2).reshape({2, 1}) > 0);
  const Expr is_far = best - rivals > maximum(rivals.apply(Fn::kAbs), best) * kNearly;
  return 1 / summed(where(is_taken | is_far, 0, (rivals - best).apply(Fn::kExp)), 2);
}

class Mixture {
 public:
  Mixture(const Node& node, bool quantized)
      : node_(node),
        builder_(node.builder()),
        quantized_(quantized),
        x_(rows_of(node, {0, "input"})),
        tokens_(element_count(axes_of(x_.shape(), 0, x_.rank() - 1))),
        experts_(node.static_size(ranked(node, kRouter, 2).dim(1), "number of experts")),
        kind_(static_cast<Kind>(node.choice(
            "activation_type", {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"}))),
        fusion_(kind_ >= Kind::kSwiGlu ? node.integer("swiglu_fusion", 0) : 0) {
    refuse_unless(node, "swiglu_limit_after_activation", 0);
    expect(fusion_ >= 0 && fusion_ <= 2, "the attribute 'swiglu_fusion' is ", fusion_, ", not 0, 1 or 2");
    expect(kind_ < Kind::kSwiGlu || has_third_layer() == (fusion_ == 0),
           "a gated activation needs either 'fc3_experts_weights' or a 'swiglu_fusion' of 1 or 2");
  }

  Expr output() const {
    const Dim hidden = x_.shape().back();
    const Dim first_width = ranked(node_, {2, "fc1_experts_weights"}, 3).dim(1);
    const Dim inner = split_evenly(builder_, first_width, fusion_ == 0 ? 1 : 2, "features", "halves");
    std::vector<ExpertLayer> layers = {layer(0, first_width, hidden), layer(1, hidden, inner)};
    if (has_third_layer()) layers.push_back(layer(2, inner, hidden));

    const Expr rows = x_.reshape({tokens_, hidden});
    const auto [chosen, shares] = choices();
    const Expr results = routed(node_, chosen, experts_, [&](int64_t expert, Value members) {
      const Expr own = gathered(rows, members);
      const Expr sums = layers[0].apply(expert, own);
      const Expr inside = activated(sums, has_third_layer() ? layers[2].apply(expert, own).value() : Value());
      return layers[1].apply(expert, inside.to(x_.dtype()));
    });
    return summed(results * with_trailing_axes(shares, 1), 1).reshape(x_.shape()).to(x_.dtype());
  }

 private:
  enum class Kind : uint8_t { kRelu, kGelu, kSilu, kIdentity, kSquaredRelu, kSwiGlu, kGeGlu };
  static constexpr Slot kRouter = {1, "router_probs"};
  static constexpr Slot kRouterWeights = {14, "router_weights"};

  size_t first_input_of(size_t layer) const { return 2 + layer * (quantized_ ? 3 : 2); }
  bool has_third_layer() const { return node_.has_input(first_input_of(2)); }

  ExpertLayer layer(size_t number, const Dim& outputs, const Dim& inputs) const {
    const size_t first = first_input_of(number);
    const std::string name = cat("fc", number + 1);
    const Shape shape = {experts_, outputs, inputs};
    return {quantized_ ? widened_weights(number, name, shape)
                       : shaped(node_, {first, name + "_experts_weights"}, shape),
            optionally_shaped(node_, {first_input_of(number + 1) - 1, name + "_experts_bias"},
                              {experts_, outputs})};
  }

  Expr widened_weights(size_t number, const std::string& name, const Shape& shape) const {
    const size_t first = first_input_of(number);
    const int64_t bits =
        code_width(node_, name + "_expert_weight_bits", code_width(node_, "expert_weight_bits"));
    const Expr codes = unpacked_input(node_, {first, name + "_experts_weights"}, shape, bits);
    const std::string scales_name = name + "_scales";
    const Slot scales = {first + 1, scales_name};
    const bool is_blocked = rows_of(node_, scales).rank() == 3;
    const int64_t block = is_blocked ? positive(node_, "block_size") : kWholeAxis;
    const Shape steps = is_blocked ? with_size(shape, 2, ceil_div(shape[2], block)) : axes_of(shape, 0, 2);
    const bool has_zeros = node_.has_input(11 + number);
    const Expr zeros = has_zeros ? unpacked_input(node_, {11 + number, name + "_zero_points"}, steps, bits)
                                 : node_.expr(middle_code(builder_, bits));
    const Expr scale = shaped(node_, scales, steps);
    const auto ranked_alike = [&](const Expr& x) {
      return is_blocked || x.rank() == 0 ? x : with_trailing_axes(x, 1);
    };
    return Blocks{ranked_alike(scale), ranked_alike(zeros), 2, block}.dequantize(codes, x_.dtype());
  }

  // Each token's experts, and their shares in its result.
  std::pair<Expr, Expr> choices() const {
    const int64_t k = positive(node_, "k", 1);
    expect(k <= experts_, "k is ", k, ", but there are ", experts_, " experts");
    const Expr logits = shaped(node_, kRouter, {tokens_, experts_}).widened();
    const Expr chosen = node_.expr(builder_.add_instruction(op::TopK{1, k}, {logits}).result(1));
    if (node_.flag("use_sparse_mixer")) {
      expect(k == 2, "the attribute 'use_sparse_mixer' needs a k of 2, not ", k);
      if (quantized_) refuse_input(node_, kRouterWeights);
      return {chosen, sparse_mixer_shares(logits, chosen)};
    }
    const bool has_weights = quantized_ && node_.has_input(kRouterWeights.position);
    const Expr all =
        has_weights ? shaped(node_, kRouterWeights, logits.shape()).widened() : softmax(logits, {1});
    const Expr shares = gathered(all, chosen, 1, 1);
    return {chosen,
            node_.flag("normalize_routing_weights") ? shares / shares.reduce(Reduction::kSum, {1}) : shares};
  }

  // `linear`, which may be null, is what the activation gates.
  Expr activated(Expr sums, Value linear) const {
    if (fusion_ != 0) {
      const Dim half = floor_div(sums.dim(1), 2);
      const int64_t step = fusion_ == 1 ? 2 : 1;
      linear = sliced(sums, 1, fusion_ == 1 ? 1 : half, half, step);
      sums = sliced(sums, 1, 0, half, step);
    }
    if (kind_ == Kind::kSwiGlu) {
      return swish_gated(
          node_, sums, node_.expr(linear),
          node_.has("swiglu_limit") ? std::optional(node_.real("swiglu_limit")) : std::nullopt);
    }
    if (kind_ == Kind::kRelu || kind_ == Kind::kSquaredRelu) sums = activation("Relu", sums);
    if (kind_ == Kind::kSquaredRelu) sums = sums * sums;
    if (kind_ == Kind::kGelu || kind_ == Kind::kGeGlu) sums = activation("FastGelu", sums);
    if (kind_ == Kind::kSilu) sums = activation("Swish", sums);
    return linear ? sums * linear : sums;
  }

  const Node& node_;
  Builder& builder_;
  bool quantized_;
  Expr x_;
  Dim tokens_;
  int64_t experts_;
  Kind kind_;
  int64_t fusion_;  // the first layer also gives what is gated: 1 interleaved, 2 as its second half
};

Results mixture(const Node& node) { return Mixture(node, false).output(); }

Results quantized_mixture(const Node& node) {
  node.choice("quant_type", {"int"});
  if (node.integer("weights_prepacked", -1) != -1) refuse_unless(node, "weights_prepacked", 0);
  return Mixture(node, true).output();
}

}  // namespace

OperatorTable expert_operators() {
  return {
      {"com.microsoft.MoE", mixture,
       Accepted{8,
                "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion "
                "swiglu_limit swiglu_limit_after_activation use_sparse_mixer"}},
      {"com.microsoft.QMoE", quantized_mixture,
       Accepted{15,
                "accuracy_level activation_alpha activation_beta activation_type block_size "
                "expert_weight_bits fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits k "
                "normalize_routing_weights quant_type swiglu_fusion swiglu_limit "
                "swiglu_limit_after_activation use_sparse_mixer weights_prepacked"}}};
}

}  // namespace dg::onnx
