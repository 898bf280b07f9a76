// Work that need not wait for a run, and work that is done twice.

#include <algorithm>

#include "base/error.hpp"
#include "ir/edit.hpp"
#include "ir/evaluate.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// The elements held for a constant, or for one that is only described, by a broadcast or an iota.
std::optional<int64_t> stored_elements(Value value) {
  for (; static_extents(value.shape()); value = value.input(0)) {
    if (const auto* constant = value.as<op::Constant>()) return constant->value.count();
    if (value.as<op::Iota>() != nullptr) return 0;
    if (value.as<op::Broadcast>() == nullptr) break;
  }
  return std::nullopt;
}

Rewrite fold_constants(Rewriter& rw, const Match& m) {
  const Instruction& root = m.root;
  if (root.inputs.empty() || !root.modules.empty() || is_one_of<op::Broadcast, op::Dequantize>(root))
    return decline();
  int64_t stored = 0;
  for (const Value input : root.inputs) {
    const std::optional<int64_t> elements = stored_elements(input);
    if (!elements) return decline();
    stored += *elements;
  }
  if (!used_symbols(root).empty()) return decline();
  const auto grows = [&](Value value) {
    return value.count().interval().max > std::max(stored, kSmallConstant);
  };
  if (std::ranges::any_of(root.inputs, grows) || std::ranges::any_of(root.results(), grows)) {
    return decline("the constant would be larger than what it is made from");
  }

  constexpr std::string_view kFaults = "it faults, which is an error only if a run gets there";
  if (!root.needs_no_check()) return decline(kFaults);
  std::vector<Tensor> inputs;
  for (const Value input : root.inputs) {
    std::optional<Tensor> known = constant_of(input, std::max(stored, kSmallConstant));
    if (!known) return decline(kFaults);
    inputs.push_back(std::move(*known));
  }
  SizeValues sizes;
  Rewrite folded;
  try {
    for (const Tensor& result : evaluate(root, inputs, sizes)) folded.results.push_back(rw.constant(result));
  } catch (const RunError&) {
    return decline(kFaults);
  }
  for (const Dim& symbol : root.symbols) folded.symbols.emplace_back(sizes.evaluate(symbol));
  return folded;
}

Rewrite fold_empty(Rewriter& rw, const Match& m) {
  const Instruction& root = m.root;
  if (root.inputs.empty() || root.types.size() != 1 || !root.symbols.empty() || !root.modules.empty())
    return decline();
  const TensorType& type = root.types[0];
  if (std::ranges::find(type.shape, Dim(0)) == type.shape.end()) return decline();
  const std::optional<Extents> extents = static_extents(type.shape);
  if (!extents || std::ranges::min(*extents) < 0 || can_fault(root)) return decline();
  return rw.constant(Tensor(type.dtype, *extents));
}

Rewrite fold_sizes(Rewriter& rw, const Match& m) {
  if (!std::ranges::all_of(m.root.as<op::Sizes>()->values, &Dim::is_constant)) return decline();
  SizeValues none;
  return rw.constant(evaluate(m.root, {}, none)[0]);
}

// Other rewrites can reveal that a small tensor is only arithmetic on sizes.
Rewrite track_sizes(Rewriter& rw, const Match& m) {
  const std::optional<op::Sizes> tracked = as_sizes(m.root);
  if (!tracked) return decline();
  return rw.add(*tracked);
}

Rewrite read_known_size(Rewriter& /*rw*/, const Match& m) {
  const auto& read = *m.root.as<op::ReadSize>();
  const std::optional<std::vector<Dim>> elements = tracked_elements(m.input(0));
  if (!elements) return decline();
  return {{}, {clamp(elements->front(), read.low, read.high)}};
}

Rewrite merge_duplicate(Rewriter& rw, const Match& m) {
  if (!m.root.modules.empty() || is_one_of<op::Parameter>(m.root)) return decline();
  Instruction& first = rw.graph.first_like(m.root);
  if (&first == &m.root) return decline();
  if (!first.inputs.empty()) merge_origins(first.origins, m.root.origins);
  return {first.results(), first.symbols};
}

// Rounding to f32 first changes nothing, since that is how it is computed.
Rewrite dequantize_as(Rewriter& rw, const Match& m) {
  op::Dequantize dequantize = *m.input(0).as<op::Dequantize>();
  if (dequantize.dtype != DType::kF32 || !is_half(m.result().dtype())) return decline();
  dequantize.dtype = m.result().dtype();
  return rw.rebuild(*m.input(0).instruction, dequantize, m.input(0).instruction->inputs);
}

}  // namespace

Rules folding() {
  return {{"cse", anything(), merge_duplicate},
          {"fold_constants", anything(), fold_constants},
          {"fold_constants", anything(), fold_empty},
          {"fold_constants", of<op::Sizes>(), fold_sizes},
          {"track_sizes", anything(), track_sizes},
          {"track_sizes", of<op::ReadSize>(), read_known_size},
          {"identities", of<op::Convert>({of<op::Dequantize>()}), dequantize_as}};
}

}  // namespace dg::rules
