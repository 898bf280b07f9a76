// Branches that need not be decided at run time, and constants that belong inside.

#include "ir/ops/control.hpp"

#include <algorithm>

#include "ir/edit.hpp"
#include "ir/ops/sources.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// Replaces an `if` by one of its branches.
Rewrite take_branch(Rewriter& rw, const Instruction& root, size_t taken) {
  const Module& branch = root.modules[taken];
  const DimSet kept = to_dim_set(defined_symbols(branch));
  Rewrite rewrite = inline_module(rw.module(), branch, root.inputs);
  for (const Dim& symbol : defined_symbols(root)) {
    const Interval range = symbol.interval();
    rewrite.symbols.push_back(kept.contains(symbol) ? symbol : std::clamp<int64_t>(0, range.min, range.max));
  }
  return rewrite;
}

Rewrite constant_if(Rewriter& rw, const Match& m) {
  const Dim& condition = m.root.as<op::If>()->condition;
  if (!condition.is_constant()) return decline();
  return take_branch(rw, m.root, condition != 0 ? 0 : 1);
}

// The counts that must be 0 for the condition to hold.
Substitution zeros_under(const Dim& condition) {
  Substitution zeros;
  for (const Dim& symbol : condition.symbols()) {
    const Interval range = symbol.interval();
    if (range.min != 0 || range.max == 0) continue;
    if (substitute(condition, symbol, Dim::symbol("positive", {1, range.max})) == 0) zeros.add(symbol, 0);
  }
  return zeros;
}

Module specialised(const Module& branch, Substitution sizes) {
  Module copy = branch.clone();
  for (const auto& instruction : copy.instructions) update_sizes(*instruction, sizes);
  return copy;
}

bool same_size(const Dim& a, const Dim& b) { return (a - b).interval() == Interval{0, 0}; }

bool same_result(Value a, Value b) {
  if (!std::ranges::equal(a.shape(), b.shape(), same_size)) return false;
  if (same_size(a.count(), 0)) return true;
  return is_one_of<op::Constant, op::Sizes>(*a.instruction) && a.instruction->op == b.instruction->op;
}

bool same_results(const Module& a, const Module& b) {
  for (size_t i = 0; i < a.outputs.size(); ++i) {
    const auto passed_on = [&](const Module& branch) {
      return std::ranges::find(branch.parameters, branch.outputs[i]) - branch.parameters.begin();
    };
    if (passed_on(a) < std::ssize(a.parameters) && passed_on(a) == passed_on(b)) continue;
    if (!same_result(a.outputs[i], b.outputs[i])) return false;
  }
  return true;
}

// `if (n == 0) nothing else work` guards against runtimes that cannot take empty tensors. Ours can.
Rewrite empty_guard(Rewriter& rw, const Match& m) {
  const Dim& condition = m.root.as<op::If>()->condition;
  const size_t guard = zeros_under(condition).empty() ? 1 : 0;
  const Substitution zeros = zeros_under(guard == 0 ? condition : negated(condition));
  if (zeros.empty()) return decline("neither branch is only for a count of 0");
  const Module shortcut = specialised(m.root.modules[guard], zeros);
  const Module body = specialised(m.root.modules[1 - guard], zeros);
  if (!same_results(shortcut, body))
    return decline("with a count of 0 the branches may give different results");
  if (any_can_fault(shortcut) || any_can_fault(body)) return decline("with a count of 0 a branch may fail");
  return take_branch(rw, m.root, 1 - guard);
}

// Weights that a sub-module takes as inputs could not be folded or laid out there.
Rewrite constants_inward(Rewriter& rw, const Match& m) {
  const auto* loop = m.root.as<op::Loop>();
  const int64_t first_parameter = loop != nullptr ? 1 : 0;
  const int64_t first_invariant = loop != nullptr ? loop->carried : 0;
  Extents moved;
  for (int64_t i = std::ssize(m.root.inputs) - 1; i >= first_invariant; --i) {
    const auto fits = [&](const Module& inner) {
      return inner.parameters[first_parameter + i].type() == m.input(i).type();
    };
    if (m.input(i).as<op::Constant>() != nullptr && std::ranges::all_of(m.root.modules, fits))
      moved.push_back(i);
  }
  if (moved.empty()) return decline();

  Values inputs = m.root.inputs;
  std::vector<Module> modules;
  for (const Module& inner : m.root.modules) modules.push_back(inner.clone());
  for (const int64_t i : moved) {
    for (Module& inner : modules) {
      inner.parameters[first_parameter + i].instruction->op = inputs[i].instruction->op;
      inner.parameters.erase(inner.parameters.begin() + first_parameter + i);
    }
    inputs.erase(inputs.begin() + i);
  }
  for (Module& inner : modules) tidy(inner);
  const Instruction& rebuilt = rw.add_instruction(m.root.op, inputs, std::move(modules));
  return {rebuilt.results(), defined_symbols(rebuilt)};
}

}  // namespace

Rules control() {
  return {{"constant_if", of<op::If>(), constant_if},
          {"empty_guard", of<op::If>(), empty_guard},
          {"constants_inward", of<op::If>(), constants_inward},
          {"constants_inward", of<op::Loop>(), constants_inward}};
}

}  // namespace dg::rules
