// A step of a recurrent cell on a few rows is all latency. As sums along rows, its product shares one kernel
// with the gates that follow, which a contraction's epilogue cannot.

#include <algorithm>

#include "ir/ops/contraction.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// Each row reads all the weights, which must therefore stay in the cache.
constexpr int64_t kMostCellRows = 4, kMostCellWeights = 1 << 22;
constexpr size_t kFewestGates = 3, kMostGates = 6;

bool is_small_layer(const Instruction& product) {
  const op::MatMul& matmul = *product.as<op::MatMul>();
  const Value x = product.inputs[0], weights = product.inputs[1];
  return matmul.transposed_b && x.rank() == 2 && x.dtype() == DType::kF32 &&
         x.dim(0).interval().max <= kMostCellRows && weights.as<op::Constant>() != nullptr &&
         weights.count().constant() <= kMostCellWeights;
}

// The slices of equal width that alone read the value, if they share out its columns.
std::vector<Instruction*> gates_of(const Graph& graph, Value sums) {
  const std::vector<Instruction*> users = graph.users(sums);
  const auto is_gate = [&](const Instruction* user) {
    const auto* slice = user != nullptr ? user->as<op::Slice>() : nullptr;
    return slice != nullptr && slice->axis == 1 && slice->step == 1 && slice->start.is_constant() &&
           slice->count * std::ssize(users) == sums.dim(1);
  };
  const bool are_gates =
      users.size() >= kFewestGates && users.size() <= kMostGates && std::ranges::all_of(users, is_gate);
  return are_gates ? users : std::vector<Instruction*>();
}

Value sums_of_gate(Rewriter& rw, const Instruction& product, const op::Slice& gate) {
  const Value x = product.inputs[0];
  const Value weights = rw.slice(product.inputs[1], 0, gate.start, gate.count);
  const Value terms = rw.apply(Fn::kMul, {rw.reshape(x, {x.dim(0), 1, x.dim(1)}), weights});
  const Value sums = rw.reshape(rw.reduce(Reduction::kSum, terms, {2}), {x.dim(0), gate.count});
  if (!product.as<op::MatMul>()->sums.bias) return sums;
  return rw.apply(Fn::kAdd,
                  {sums, rw.slice(rw.convert(product.inputs[2], x.dtype()), 0, gate.start, gate.count)});
}

Rewrite gates_as_rows(Rewriter& rw, const Match& m) {
  // Only a loop's body has a first parameter like this.
  const Values& parameters = rw.module().parameters;
  if (!rw.module().output_names.empty() || parameters.empty() ||
      parameters[0].type() != TensorType{DType::kI64} || !is_small_layer(m.root))
    return decline();
  Value sums = m.root.result(), added;
  if (const std::vector<Instruction*> users = rw.graph.users(sums);
      rw.graph.use_count(sums) == 1 && users[0] != nullptr && is_function(users[0]->result(), Fn::kAdd)) {
    added = users[0]->inputs[users[0]->inputs[0] == sums ? 1 : 0];
    sums = users[0]->result();
  }
  const std::vector<Instruction*> gates = gates_of(rw.graph, sums);
  if (gates.empty() || (added && added.rank() == 0))
    return decline("its columns are not shared out among gates");
  for (Instruction* gate : gates) {
    const Value own = sums_of_gate(rw, m.root, *gate->as<op::Slice>());
    rw.replace(*gate, added ? rw.apply(Fn::kAdd, {own, rw.add(gate->op, {added})}) : own);
  }
  return Value();
}

}  // namespace

Rules cells() { return {{"gates_as_rows", of<op::MatMul>(), gates_as_rows}}; }

}  // namespace dg::rules
