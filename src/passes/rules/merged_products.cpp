// Products of one input with several matrices of weights become one: q, k and v, or a gate and its values.

#include <algorithm>
#include <unordered_set>

#include "ir/ops/contraction.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "passes/mixed_precision.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

using Products = std::vector<Instruction*>;

const Tensor& constant_input(const Instruction& product, size_t position) {
  return product.inputs[position].as<op::Constant>()->value;
}

// The constants that its weights are, or are packed in.
Values weights_of(const Instruction& product) {
  const Value weights = product.inputs[1];
  return weights.as<op::Dequantize>() != nullptr ? weights.instruction->inputs : Values{weights};
}

// Its share of the merged result must start where whole vectors can be read.
bool can_merge(const Instruction& product) {
  constexpr int64_t kAlignment = 8;
  const auto* matmul = product.as<op::MatMul>();
  const auto is_constant = [](Value input) { return input.as<op::Constant>() != nullptr; };
  if (matmul == nullptr || !matmul->transposed_b || matmul->sums.exact ||
      !std::ranges::all_of(weights_of(product), is_constant) ||
      !std::ranges::all_of(std::span(product.inputs).subspan(2), is_constant)) {
    return false;
  }
  const Value weights = product.inputs[1];
  return is_float(weights.dtype()) && weights.rank() == 2 && weights.count() != 0 &&
         weights.dim(0).constant() % kAlignment == 0;
}

bool are_stored_alike(const Instruction& a, const Instruction& b) {
  const Value first = a.inputs[1], second = b.inputs[1];
  return std::ranges::equal(weights_of(a), weights_of(b),
                            [](Value x, Value y) {
                              return x.dtype() == y.dtype() && (x.rank() > 0 ? y.rank() > 0 : x == y);
                            }) &&
         (first.as<op::Constant>() != nullptr || first.instruction->op == second.instruction->op);
}

// The elementwise instructions that follow from a result and from nothing but elementwise work on it.
std::unordered_set<const Instruction*> elementwise_followers(const Graph& graph, Value result) {
  constexpr size_t kMost = 16;
  std::unordered_set<const Instruction*> found;
  for (Values open = {result}; !open.empty() && found.size() < kMost;) {
    const Value next = open.back();
    open.pop_back();
    for (const Instruction* user : graph.users(next)) {
      if (user != nullptr && is_elementwise(*user) && found.insert(user).second)
        open.push_back(user->result());
    }
  }
  return found;
}

// A slice between them would keep that work out of the product's kernel.
bool has_epilogue(const Graph& graph, const Instruction& product) {
  return std::ranges::all_of(graph.users(product.result()), [](const Instruction* user) {
    return user != nullptr && is_elementwise(*user);
  });
}

bool form_gate(const Graph& graph, const Instruction& a, const Instruction& b) {
  if (a.types != b.types || !has_epilogue(graph, a) || !has_epilogue(graph, b)) return false;
  const auto followers = elementwise_followers(graph, a.result());
  return std::ranges::any_of(elementwise_followers(graph, b.result()),
                             [&](const Instruction* follower) { return followers.contains(follower); });
}

// The rows of the parts, one part after another or in turn.
Tensor joined_rows(const std::vector<Tensor>& parts, bool in_turn) {
  Extents extents = parts[0].extents();
  extents[0] = 0;
  for (const Tensor& part : parts) extents[0] += part.extent(0);
  Tensor whole(parts[0].dtype(), extents);
  std::byte* to = whole.data();
  const int64_t turns = in_turn ? parts[0].extent(0) : 1;
  for (int64_t turn = 0; turn < turns; ++turn) {
    for (const Tensor& part : parts) {
      const size_t bytes = part.bytes() / turns;
      to = std::copy_n(part.data() + (turn * bytes), bytes, to);
    }
  }
  return whole;
}

Value merged_weights(Rewriter& rw, const Products& products, bool in_turn) {
  Values merged = weights_of(*products[0]);
  for (size_t i = 0; i < merged.size(); ++i) {
    if (merged[i].rank() == 0) continue;
    std::vector<Tensor> parts;
    for (const Instruction* product : products)
      parts.push_back(weights_of(*product)[i].as<op::Constant>()->value);
    merged[i] = rw.constant(joined_rows(parts, in_turn));
  }
  return merged.size() == 1 ? merged[0] : rw.add(products[0]->inputs[1].instruction->op, merged);
}

Value merged_product(Rewriter& rw, const Products& products, bool in_turn) {
  op::MatMul matmul = *products[0]->as<op::MatMul>();
  const DType sum_type = std::max(DType::kF32, products[0]->types[0].dtype);
  std::vector<Tensor> biases;
  for (const Instruction* product : products) {
    rw.absorb(*product);
    const bool has_bias = product->inputs.size() == 3;
    matmul.sums.bias |= has_bias;
    biases.push_back(has_bias ? constant_input(*product, 2).converted(sum_type)
                              : Tensor::zeros(sum_type, {product->inputs[1].dim(0).constant()}));
  }
  Values inputs = {products[0]->inputs[0], merged_weights(rw, products, in_turn)};
  if (matmul.sums.bias) inputs.push_back(rw.constant(joined_rows(biases, in_turn)));
  return rw.add(matmul, inputs);
}

Rewrite merge_products(Rewriter& rw, const Match& m) {
  if (rw.graph.use_count(m.input(0)) < 2 || !can_merge(m.root)) return decline();
  const bool is_plain = !has_epilogue(rw.graph, m.root);
  Products products = {&m.root};
  for (Instruction* other : rw.graph.users(m.input(0))) {
    if (other == nullptr || other == &m.root || other->inputs[0] != m.input(0) || !can_merge(*other) ||
        other->types[0].dtype != m.result().dtype() || !are_stored_alike(m.root, *other)) {
      continue;
    }
    if (is_plain ? !has_epilogue(rw.graph, *other)
                 : products.size() == 1 && form_gate(rw.graph, m.root, *other))
      products.push_back(other);
  }
  if (products.size() == 1) return decline();
  if (!std::ranges::all_of(products, [](const Instruction* product) {
        const auto* weights = product->inputs[1].as<op::Constant>();
        return weights == nullptr || weights->value.dtype() != DType::kF32 ||
               can_hold(DType::kF16, weights->value);
      })) {
    return decline("mixed precision might treat them differently");
  }

  // A gate's columns alternate with those of its values, so that one thread has both.
  Value merged = merged_product(rw, products, !is_plain);
  if (!is_plain) merged = rw.reshape(merged, joined(m.result().shape(), {2}));
  Values parts;
  Dim start = 0;
  for (const Instruction* product : products) {
    const Shape& shape = product->types[0].shape;
    const Dim count = is_plain ? shape.back() : 1;
    parts.push_back(rw.reshape(rw.slice(merged, merged.rank() - 1, start, count), shape));
    start = start + count;
  }
  for (size_t i = 1; i < products.size(); ++i) rw.replace(*products[i], parts[i]);
  return parts[0];
}

}  // namespace

Rules merged_products() { return {{"merge_products", of<op::MatMul>(), merge_products}}; }

}  // namespace dg::rules
