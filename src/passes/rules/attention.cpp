// Finds softmax(scores(q k^T)) v, however its scale, masks and biases are spelled.

#include "ir/ops/attention.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ir/edit.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/movement.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

using Zeroed = op::Attention::Zeroed;
using Steps = std::vector<const Instruction*>;

// A softmax along the last axis, read backwards from its weights. Each step notes what it has passed.
class SoftmaxReader {
 public:
  explicit SoftmaxReader(Value weights) {
    weights = without_nan_guard(skip_casts(weights));
    if (!takes(weights, Fn::kDiv) || weights.dtype() != DType::kF32) return;
    const Value powers = weights.input(0);
    Value total = of_each_row(weights.input(1));
    const bool has_floor = takes(total, Fn::kMax) && uniform_value(total.input(1)) == 1;
    if (has_floor) total = total.input(0);
    if (!reduces(total, Reduction::kSum, powers) || !takes(powers, Fn::kExp) ||
        !takes(powers.input(0), Fn::kSub))
      return;
    const Value shifted = powers.input(0);
    Value largest = of_each_row(shifted.input(1));
    if (has_floor) {
      if (zeroed != Zeroed::kNone || !takes(largest, Fn::kWhere) || uniform_value(largest.input(1)) != 0)
        return;
      const Value is_masked = largest.input(0);
      largest = largest.input(2);
      if (!takes(is_masked, Fn::kEqual) || is_masked.input(0) != largest ||
          uniform_value(is_masked.input(1)) != -HUGE_VAL) {
        return;
      }
      zeroed = Zeroed::kMasked;
    }
    if (reduces(largest, Reduction::kMax, shifted.input(0))) scores = shifted.input(0);
  }

  Value scores;  // null if it is no softmax
  Zeroed zeroed = Zeroed::kNone;
  Steps steps;

 private:
  bool takes(Value value, Fn fn) {
    if (!is_function(value, fn)) return false;
    steps.push_back(value.instruction);
    return true;
  }

  bool reduces(Value value, Reduction kind, Value x) {
    const auto* reduce = value.as<op::Reduce>();
    steps.push_back(value.instruction);
    return reduce != nullptr && reduce->kind == kind && reduce->axes == Extents{x.rank() - 1} &&
           value.input(0) == x;
  }

  Value skip_casts(Value value) {
    while (value.as<op::Reshape>() != nullptr ||
           (value.as<op::Convert>() && is_float(value.input(0).dtype()))) {
      steps.push_back(value.instruction);
      value = value.input(0);
    }
    return value;
  }

  Value of_each_row(Value spread) {
    if (spread.as<op::Broadcast>() == nullptr && (spread.rank() > 0 || spread.as<op::Reshape>() == nullptr))
      return spread;
    steps.push_back(spread.instruction);
    return spread.input(0);
  }

  // where(isnan(weights), 0, weights)
  Value without_nan_guard(Value guarded) {
    if (!takes(guarded, Fn::kWhere) || uniform_value(guarded.input(1)) != 0) return guarded;
    const Value is_nan = guarded.input(0);
    const Value weights = guarded.input(2);
    if (!takes(is_nan, Fn::kNot) || !takes(is_nan.input(0), Fn::kEqual) ||
        is_nan.input(0).instruction->inputs != Values{weights, weights}) {
      return guarded;
    }
    zeroed = Zeroed::kUndefined;
    return skip_casts(weights);
  }
};

bool is_head_width(const Dim& size) {
  return size.is_constant() && size.interval().within({1, op::Attention::kMostWidth});
}

// Finds the product from which each score is computed, and the steps between them in order.
class ScoreReader {
 public:
  ScoreReader(Value scores, DType dtype) : scores_(scores), dtype_(dtype) { follows(scores, 0); }

  const Instruction* product = nullptr;
  Steps steps;

 private:
  bool follows(Value value, int depth) {
    const Instruction& maker = *value.instruction;
    if (&maker == product || std::ranges::count(steps, &maker) > 0) return true;
    if (depth > kFarthestBack || !seen_.insert(&maker).second) return false;
    if (const auto* matmul = maker.as<op::MatMul>()) {
      const Value keys = maker.inputs[1];
      if (product != nullptr || matmul->sums.bias || matmul->sums.exact ||
          maker.inputs[0].dtype() != dtype_ || !is_head_width(maker.inputs[0].shape().back()) ||
          !is_head_width(keys.dim(keys.rank() - (matmul->transposed_b ? 1 : 2))) ||
          value.shape().back() != scores_.shape().back()) {
        return false;
      }
      product = &maker;
      return true;
    }
    if ((!is_elementwise(maker) && maker.as<op::Reshape>() == nullptr) || can_fault(maker)) return false;
    bool found = false;
    for (const Value& input : maker.inputs) found |= input.rank() > 0 && follows(input, depth + 1);
    if (found) steps.push_back(&maker);
    return found;
  }

  Value scores_;
  DType dtype_;
  std::unordered_set<const Instruction*> seen_;
};

// The operand without a constant factor, which is multiplied into `scale`.
Value unscaled(Rewriter& rw, Value operand, double& scale, int depth = 0) {
  constexpr int kFarthest = 8;
  const Instruction& maker = *operand.instruction;
  if (op::is_view(maker.op) && depth < kFarthest) {
    const Value source = unscaled(rw, maker.inputs[0], scale, depth + 1);
    return source == maker.inputs[0] ? operand : rw.rebuild(maker, maker.op, {source});
  }
  const bool divides = is_function(operand, Fn::kDiv);
  if (!divides && !is_function(operand, Fn::kMul)) return operand;
  for (size_t side = divides ? 1 : 0; side < 2; ++side) {
    const double factor = uniform_value(maker.inputs[side]).value_or(0);
    const double total = divides ? scale / factor : scale * factor;
    if (!std::isnormal(static_cast<float>(total)) || maker.inputs[1 - side].rank() == 0) continue;
    scale = total;
    rw.absorb(maker);
    return maker.inputs[1 - side];
  }
  return operand;
}

// The sub-module for the scores. What it reads besides the products is added to `inputs`.
Module score_module(const ScoreReader& reader, Value scores, double scale, Values& inputs) {
  const Value products = reader.product->result();
  Module module;
  Builder builder(module, Builder::OnImpossible::kCheckAtRunTime);
  builder.origins = reader.product->origins;
  const Value sums = module.add_parameter("", {DType::kF32, products.shape()});
  const Value scaled =
      scale == 1 ? sums : builder.apply(Fn::kMul, {sums, builder.scalar(DType::kF32, scale)});
  std::unordered_map<Value, Value> copies = {{products, builder.convert(scaled, products.dtype())}};
  // A broadcast goes inside, so that no tensor outside has the size of the scores.
  const std::function<Value(Value)> inside = [&](Value value) {
    if (const auto found = copies.find(value); found != copies.end()) return found->second;
    if (value.as<op::Broadcast>() != nullptr)
      return copies[value] = append_copy(module, *value.instruction, {inside(value.input(0))}).result();
    if (value.as<op::Constant>() != nullptr && value.count() == 1)
      return copies[value] = append_copy(module, *value.instruction, {}).result();
    inputs.push_back(value);
    return copies[value] = module.add_parameter("", value.type());
  };
  for (const Instruction* step : reader.steps) {
    Values operands;
    for (const Value& input : step->inputs) operands.push_back(inside(input));
    copies[step->result()] = append_copy(module, *step, operands).result();
  }
  Value result = copies.at(scores);
  if (result.shape() != products.shape()) {
    result =
        module.append({op::Reshape{products.shape()}, {result}, {}, builder.origins, {sums.type()}}).result();
  }
  module.outputs = {result};
  tidy(module);
  return module;
}

// The second operand of a product as [batch..., rows, columns], with its last two axes swapped or not.
Value as_matrices(Rewriter& rw, Value operand, const Shape& batch, bool swaps) {
  const int64_t rank = operand.rank();
  if (swaps) operand = rw.transpose(operand, with_last_two_swapped(rank));
  const Shape shape = joined(batch, axes_of(operand.shape(), rank - 2, rank));
  return rank == 2 ? rw.broadcast(operand, shape) : rw.reshape(operand, shape);
}

Rewrite fuse_attention(Rewriter& rw, const Match& m) {
  const op::MatMul& second = *m.root.as<op::MatMul>();
  const Value weights = m.input(0);
  SoftmaxReader softmax(weights);
  if (!softmax.scores) return decline();
  if (second.sums.bias || second.sums.exact ||
      (!is_half(weights.dtype()) && weights.dtype() != DType::kF32) ||
      !is_head_width(m.result().shape().back())) {
    return decline("the values are not heads of a fixed width up to 256, in a half type or f32");
  }
  const ScoreReader scores(softmax.scores, weights.dtype());
  if (scores.product == nullptr) return decline("the scores do not come from a product of heads");
  const Value products = scores.product->result();
  const int64_t rank = products.rank();
  if (!provably_equal(axes_of(products.shape(), rank - 2, rank),
                      axes_of(weights.shape(), weights.rank() - 2, weights.rank()))) {
    return decline("the two products do not have the same rows");
  }
  Steps steps = {scores.product};
  steps.insert(steps.end(), scores.steps.begin(), scores.steps.end());
  steps.insert(steps.end(), softmax.steps.rbegin(), softmax.steps.rend());
  for (const Instruction* step : steps) {
    for (const Instruction* user : rw.graph.users(step->result())) {
      if (user != &m.root && std::ranges::count(steps, user) == 0)
        return decline("the scores or the weights have other users");
    }
    rw.absorb(*step);
  }

  const Shape batch = axes_of(products.shape(), 0, rank - 2);
  double scale = 1;
  Values inputs = {unscaled(rw, products.input(0), scale)};
  inputs.push_back(as_matrices(rw, unscaled(rw, products.input(1), scale), batch,
                               !scores.product->as<op::MatMul>()->transposed_b));
  inputs.push_back(as_matrices(rw, m.input(1), batch, second.transposed_b));
  std::vector<Module> modules;
  modules.push_back(score_module(scores, softmax.scores, scale, inputs));
  const Instruction& attention =
      rw.add_instruction(op::Attention{softmax.zeroed, second.sums.widen}, inputs, std::move(modules));
  return rw.reshape(attention.result(), m.result().shape());
}

}  // namespace

Rules attention() { return {{"attention", of<op::MatMul>(), fuse_attention}}; }

}  // namespace dg::rules
