// Folds padding, scales, biases and transposes into a convolution or a matrix product.

#include "ir/ops/contraction.hpp"
#include "base/threads.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "ir/known_values.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// A conv or a matmul, taken apart for editing.
struct Layer {
  const Instruction* original;
  Value x;
  Value weights;
  Value bias;

  Value build(Rewriter& rw) const {
    Values inputs = {x, weights, bias};
    std::erase(inputs, Value());
    const Origins fused = std::exchange(rw.origins, original->origins);
    merge_origins(rw.origins, fused);
    return rw.add(original->op.with_flag("bias", static_cast<bool>(bias)), inputs);
  }
};

// Empty unless it is a layer of floats whose result is read once.
std::optional<Layer> as_layer(const Rewriter& rw, Value value) {
  const Sums* sums = sums_of(value.instruction->op);
  if (sums == nullptr || !is_float(value.dtype()) || rw.graph.use_count(value) != 1) return std::nullopt;
  return Layer{value.instruction, value.input(0), value.input(1), sums->bias ? value.input(2) : Value()};
}

bool has_equal_rows(const Tensor& tensor) {
  const size_t row = tensor.extents().back() * size_of(tensor.dtype());
  return tensor.count() > 0 && std::memcmp(tensor.data(), tensor.data() + row, tensor.bytes() - row) == 0;
}

// The operand as one value for each of the last axis; null if it varies along another.
Value per_channel(Rewriter& rw, Value operand, const Dim& channels) {
  if (operand.as<op::Broadcast>() != nullptr) operand = operand.input(0);
  if (operand.rank() == 0 || operand.count() == operand.shape().back())
    return rw.broadcast(rw.flatten(operand), {channels});
  const auto* constant = operand.as<op::Constant>();
  if (constant == nullptr || !has_equal_rows(constant->value)) return {};
  return rw.broadcast(rw.slice(rw.flatten(operand), 0, 0, operand.shape().back()), {channels});
}

// Biases are combined in the wider of their types, and at least in f32.
Value combine_bias(Rewriter& rw, Fn fn, Value bias, Value other) {
  const DType dtype = std::max({DType::kF32, bias.dtype(), other.dtype()});
  return rw.apply(fn, {rw.convert(bias, dtype), rw.convert(other, dtype)});
}

// Empty if a product is not finite: a sum of such terms could turn an infinity into NaN.
std::optional<Tensor> scaled_filters(const Tensor& weights, const std::vector<double>& scales) {
  Tensor scaled(DType::kF32, weights.extents());
  const int64_t each = weights.count() / std::ssize(scales);
  std::atomic<bool> finite = true;
  parallel_for(std::ssize(scales), each, [&](int64_t first, int64_t end) {
    for (int64_t filter = first; filter < end; ++filter) {
      const std::span to(scaled.data<float>() + (filter * each), each);
      std::ranges::transform(
          std::span(weights.data<float>() + (filter * each), each), to.begin(),
          [scale = scales[filter]](float weight) { return static_cast<float>(weight * scale); });
      if (!std::ranges::all_of(to, [](float weight) { return std::isfinite(weight); })) finite = false;
    }
  });
  return finite ? std::optional(scaled) : std::nullopt;
}

Rule fold_scale(Fn fn) {
  const Capture sums, factor;
  return {"fold_scale", apply(fn, {sums, factor}), [=](Rewriter& rw, const Match& m) -> Rewrite {
            std::optional<Layer> layer = as_layer(rw, m[sums]);
            if (!layer) return decline();
            const auto* weights = layer->weights.as<op::Constant>();
            const auto* matmul = m[sums].as<op::MatMul>();
            if (weights == nullptr || weights->value.dtype() != DType::kF32 || weights->value.count() == 0 ||
                (matmul != nullptr && (!matmul->transposed_b || weights->value.rank() != 2))) {
              return decline("the weights are not constant f32 filters");
            }
            const Value channels = per_channel(rw, m[factor], m[sums].shape().back());
            const std::optional<Tensor> constant = channels ? constant_of(channels) : std::nullopt;
            if (!constant) return decline("the factor is not one constant for each channel");
            std::vector<double> scales = constant->floats();
            for (double& scale : scales) scale = fn == Fn::kDiv ? 1 / scale : scale;
            const std::optional<Tensor> scaled = scaled_filters(weights->value, scales);
            if (!scaled) return decline("the scaled weights would not be finite");
            layer->weights = rw.constant(*scaled);
            if (layer->bias) layer->bias = combine_bias(rw, fn, layer->bias, channels);
            return layer->build(rw);
          }};
}

Rule fuse_bias(Fn fn) {
  const Capture sums, term;
  return {"fuse_bias", apply(fn, {sums, term}), [=](Rewriter& rw, const Match& m) -> Rewrite {
            std::optional<Layer> layer = as_layer(rw, m[sums]);
            if (!layer) return decline();
            Value shift = per_channel(rw, m[term], m[sums].shape().back());
            if (!shift) return decline();
            if (layer->bias && !constant_of(shift))
              return decline("the layer has a bias, and this term is not constant");
            if (fn == Fn::kSub) shift = rw.apply(Fn::kNeg, {shift});
            layer->bias = layer->bias ? combine_bias(rw, Fn::kAdd, layer->bias, shift) : shift;
            return layer->build(rw);
          }};
}

// Zeros around a convolution's input are what it reads beyond the input anyway.
Rewrite fold_padding(Rewriter& rw, const Match& m) {
  op::Conv conv = *m.root.as<op::Conv>();
  const auto* transpose = m.input(0).as<op::Transpose>();
  const Value padded = transpose != nullptr ? m.input(0).input(0) : m.input(0);
  const auto* concat = padded.as<op::Concat>();
  if (concat == nullptr || conv.transposed) return decline();
  const int64_t spatial =
      (transpose != nullptr ? inverse_of(transpose->permutation)[concat->axis] : concat->axis) - 1;
  if (spatial < 0 || spatial >= conv.window.rank()) return decline();

  Values parts = padded.instruction->inputs;
  while (parts.size() > 1 && uniform_value(parts.back()) == 0) parts.pop_back();
  for (; parts.size() > 1 && uniform_value(parts.front()) == 0; parts.erase(parts.begin())) {
    conv.window.pads[spatial] = conv.window.pads[spatial] + parts.front().dim(concat->axis);
  }
  if (parts.size() == padded.instruction->inputs.size()) return decline();
  rw.absorb(*padded.instruction);
  Values inputs = m.root.inputs;
  inputs[0] = rw.concat(parts, concat->axis);
  if (transpose != nullptr) inputs[0] = rw.transpose(inputs[0], transpose->permutation);
  return rw.add(conv, inputs);
}

// Kernels read both operands fastest along the summed axis. A transpose of b is likewise left to the product.
Rewrite transpose_b(Rewriter& rw, const Match& m) {
  op::MatMul matmul = *m.root.as<op::MatMul>();
  Values inputs = m.root.inputs;
  const Extents swap = with_last_two_swapped(inputs[1].rank());
  const auto* transpose = inputs[1].as<op::Transpose>();
  if (transpose != nullptr && transpose->permutation == swap) {
    inputs[1] = inputs[1].input(0);
  } else if (inputs[1].as<op::Constant>() != nullptr && !matmul.transposed_b) {
    inputs[1] = rw.transpose(inputs[1], swap);
  } else {
    return decline();
  }
  matmul.transposed_b = !matmul.transposed_b;
  return rw.add(matmul, inputs);
}

// A fully connected layer can read its features in any order, if its weights are in the same.
Rule permute_weights() {
  const Capture features, transposed, weights;
  return {"permute_weights",
          of<op::MatMul>({of<op::Reshape>({transposed.is(of<op::Transpose>({features}))}),
                          weights.is(of<op::Constant>())}),
          [=](Rewriter& rw, const Match& m) -> Rewrite {
            const Extents& permutation = m[transposed].as<op::Transpose>()->permutation;
            const Shape item = axes_of(m[transposed].shape(), 1, m[transposed].rank());
            if (!m.root.as<op::MatMul>()->transposed_b || m[weights].rank() != 2 || permutation[0] != 0 ||
                !static_extents(item) || element_count(item) != m[weights].dim(1)) {
              return decline("the product does not sum over exactly the transposed axes");
            }
            const Value filters = rw.reshape(m[weights], joined({m[weights].dim(0)}, item));
            Values inputs = m.root.inputs;
            inputs[0] = rw.reshape(m[features], m.input(0).shape());
            inputs[1] = rw.reshape(rw.transpose(filters, inverse_of(permutation)), m[weights].shape());
            return rw.add(m.root.op, inputs);
          }};
}

}  // namespace

Rules contraction() {
  return {{"fold_padding", of<op::Conv>(), fold_padding},
          {"transpose_b", of<op::MatMul>(), transpose_b},
          permute_weights(),
          fold_scale(Fn::kMul),
          fold_scale(Fn::kDiv),
          fuse_bias(Fn::kAdd),
          fuse_bias(Fn::kSub)};
}

}  // namespace dg::rules
