#include "engine/size_conditions.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "ir/edit.hpp"
#include "ir/evaluate.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/pooling.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

// The last of a range of positions, such as those that index a table of position embeddings.
std::optional<Dim> last_position(Value value) {
  constexpr int kMostSteps = 16;
  constexpr double kLargestOffset = 1024;
  int64_t offset = 0;
  for (int step = 0; step < kMostSteps; ++step, value = value.input(0)) {
    if (const auto* iota = value.as<op::Iota>()) return iota->count - 1 + offset;
    if (value.as<op::Reshape>() || value.as<op::Broadcast>() || value.as<op::Convert>()) continue;
    const auto* pointwise = value.as<op::Pointwise>();
    if (pointwise == nullptr || (pointwise->fn != Fn::kAdd && pointwise->fn != Fn::kMul)) break;
    const std::optional<double> operand = uniform_value(value.input(1));
    if (!operand || !(std::fabs(*operand) <= kLargestOffset)) break;
    if (pointwise->fn == Fn::kMul && *operand != 1) break;
    if (pointwise->fn == Fn::kAdd) offset += static_cast<int64_t>(*operand);
  }
  return std::nullopt;
}

std::vector<Dim> conditions_of(const Instruction& instruction, bool usual_only) {
  if (const auto* check = instruction.as<op::Check>()) return {check->condition};
  if (const auto* gather = instruction.as<op::Gather>()) {
    if (const std::optional<Dim> last = last_position(instruction.inputs[1]))
      return {less_equal(*last + 1, instruction.inputs[0].dim(gather->axis))};
  }
  std::vector<Dim> conditions;
  if (usual_only && (instruction.as<op::Conv>() || instruction.as<op::Pool>())) {
    const Shape& shape = instruction.types[0].shape;
    for (size_t axis = 1; axis + 1 < shape.size(); ++axis) conditions.push_back(less_equal(2, shape[axis]));
  }
  if (usual_only && instruction.as<op::Broadcast>()) {
    const Value from = instruction.inputs[0];
    for (int64_t axis = 0; axis < from.rank(); ++axis) {
      if (from.dim(axis) != 1) conditions.push_back(equal(from.dim(axis), instruction.result().dim(axis)));
    }
  }
  return conditions;
}

bool is_small_arithmetic(const Instruction& instruction) {
  return !instruction.as<op::Parameter>() && !instruction.as<op::Check>() && instruction.modules.empty() &&
         std::ranges::all_of(instruction.types, [](const TensorType& type) {
           return static_extents(type.shape) && type.count().constant() <= kMostTrackedElements;
         });
}

// For each symbol and small tensor that follows from the input sizes alone, which of them it follows from.
class SizeSources {
 public:
  explicit SizeSources(const Module& module) {
    for (const Dim& size : module.input_sizes) of_symbols_[size] = {size};
  }

  std::optional<DimSet> of(std::span<const Dim> symbols) const {
    DimSet all;
    for (const Dim& symbol : symbols) {
      const auto found = of_symbols_.find(symbol);
      if (found == of_symbols_.end()) return std::nullopt;
      all.insert(found->second.begin(), found->second.end());
    }
    return all;
  }

  // False if it depends on data.
  bool add(const Instruction& instruction) {
    std::optional<DimSet> all = of(used_symbols(instruction));
    if (!all) return false;
    for (const Value& input : instruction.inputs) {
      const auto found = of_results_.find(input.instruction);
      if (found == of_results_.end()) return false;
      all->insert(found->second.begin(), found->second.end());
    }
    for (const Dim& symbol : instruction.symbols) of_symbols_[symbol] = *all;
    of_results_[&instruction] = *std::move(all);
    return true;
  }

 private:
  std::unordered_map<Dim, DimSet> of_symbols_;
  std::unordered_map<const Instruction*, DimSet> of_results_;
};

// The instructions that lead to a symbol.
std::unordered_set<const Instruction*> behind_symbols(const Module& module) {
  std::unordered_set<const Instruction*> found;
  for (size_t i = module.instructions.size(); i-- > 0;) {
    const Instruction& instruction = *module.instructions[i];
    if (!instruction.symbols.empty()) found.insert(&instruction);
    if (!found.contains(&instruction)) continue;
    for (const Value& input : instruction.inputs) found.insert(input.instruction);
  }
  return found;
}

}  // namespace

SizeConditions::SizeConditions(const Module& module, bool usual_only) {
  const std::unordered_set<const Instruction*> needed = behind_symbols(module);
  SizeSources sources(module);
  DimSet seen;
  for (const auto& instruction : module.instructions) {
    if (needed.contains(instruction.get()) && is_small_arithmetic(*instruction) && sources.add(*instruction))
      arithmetic_.push_back(instruction.get());
    for (const Dim& condition : conditions_of(*instruction, usual_only)) {
      std::optional<DimSet> from = sources.of(condition.symbols());
      if (from && !from->empty() && seen.insert(condition).second)
        conditions_.push_back({condition, *std::move(from), arithmetic_.size()});
    }
  }
}

size_t SizeConditions::count_met(SizeValues sizes) const {
  std::unordered_map<const Instruction*, std::vector<Tensor>> results;
  size_t met = 0;
  try {
    for (; met < conditions_.size(); ++met) {
      while (results.size() < conditions_[met].arithmetic) {
        const Instruction& next = *arithmetic_[results.size()];
        std::vector<Tensor> inputs;
        for (const Value& input : next.inputs) inputs.push_back(results.at(input.instruction)[input.index]);
        results.emplace(&next, evaluate(next, inputs, sizes));
      }
      if (sizes.evaluate(conditions_[met].holds) == 0) break;
    }
  } catch (const RunError&) {  // NOLINT(bugprone-empty-catch): a run would fail here too
  }
  return met;
}

}  // namespace dg
