#include "passes/size_assumptions.hpp"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>

#include "base/stop.hpp"
#include "ir/edit.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/pooling.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

using Choices = std::set<Dim, DimOrder>;

// That an input size has this value: a symbol of a narrower range, or a sum of other input sizes.
struct Assumption {
  Dim size;
  Dim value;
  Dim condition;
};
using Assumptions = std::vector<Assumption>;

void for_each_nested(const Module& module, const std::function<void(const Instruction&)>& visit) {
  for (const auto& instruction : module.instructions) {
    visit(*instruction);
    for (const Module& inner : instruction->modules) for_each_nested(inner, visit);
  }
}

size_t count_attention(const Module& module) {
  size_t count = 0;
  for_each_nested(module, [&](const Instruction& one) { count += one.as<op::Attention>() != nullptr; });
  return count;
}

// Of the products of two activations, as those of attention are.
Shape sizes_of_products(const Module& module) {
  Shape sizes;
  for_each_nested(module, [&](const Instruction& one) {
    if (one.as<op::MatMul>() != nullptr && !static_extents(one.inputs[1].shape()))
      for_each_dim(one, [&](const Dim& size) { sizes.push_back(size); });
  });
  return sizes;
}

Substitution substitution_of(const Assumptions& assumptions) {
  Substitution substitution;
  for (const Assumption& one : assumptions) substitution.add(one.size, one.value);
  return substitution;
}

// The selects that are left in `sizes`.
Choices open_choices(Shape sizes, const Assumptions& assumptions) {
  check_stop();
  const Substitution substitution = substitution_of(assumptions);
  std::ranges::transform(sizes, sizes.begin(), std::cref(substitution));
  Choices choices;
  for (DimSet seen; !sizes.empty();) {
    const Dim next = sizes.back();
    sizes.pop_back();
    if (next.depth() == 0 || !seen.insert(next).second) continue;
    if (next.kind() == Dim::Kind::kSelect) choices.insert(next);
    sizes.insert(sizes.end(), next.operands().begin(), next.operands().end());
  }
  return choices;
}

// Makes `difference` 0 by taking one size as the sum of others, as a mask is as long as the old tokens and
// the new ones.
std::optional<Assumption> solve_for_zero(const Dim& difference, const DimSet& input_sizes) {
  constexpr size_t kMostSymbols = 4;
  const std::vector<Dim> symbols = difference.symbols();
  if (symbols.size() > kMostSymbols ||
      !std::ranges::all_of(symbols, [&](const Dim& symbol) { return input_sizes.contains(symbol); })) {
    return std::nullopt;
  }
  for (const Dim& size : std::views::reverse(symbols)) {
    const Dim others = total_of(symbols) - size;
    const Dim rest = substitute(difference, size, others);
    if (others == 0 || !rest.is_constant()) continue;
    const Dim value = others + max(rest, -rest);
    if (substitute(difference, size, value) == 0) return Assumption{size, value, equal(size, value)};
  }
  return std::nullopt;
}

// What the checks require to be 0, and then the differences of sizes that meet in a broadcast.
Shape usual_zeros(const Module& module, const Shape& sizes, const Assumptions& assumptions) {
  const Substitution substitution = substitution_of(assumptions);
  Shape zeros;
  for (const auto& instruction : module.instructions) {
    const auto* check = instruction->as<op::Check>();
    const Dim condition = check != nullptr ? substitution(check->condition) : 1;
    if (condition.kind() == Dim::Kind::kZero) zeros.push_back(condition.operands()[0]);
  }
  for (const Dim& choice : open_choices(sizes, assumptions)) {
    const std::span<const Dim> parts = choice.operands();
    if (parts[0] == equal(parts[2], 1)) zeros.push_back(parts[1] - parts[2]);
  }
  return zeros;
}

Assumptions usual_equalities(const Module& module, const Shape& sizes) {
  const DimSet input_sizes = to_dim_set(module.input_sizes);
  Assumptions found;
  const auto solves = [&](const Dim& zero) {
    const std::optional<Assumption> solution = solve_for_zero(zero, input_sizes);
    if (solution) found.push_back(*solution);
    return solution.has_value();
  };
  while (std::ranges::any_of(usual_zeros(module, sizes, found), solves)) {
  }
  return found;
}

// The least size, above 0, at which the windows that slide along it have a result.
int64_t least_usual(const Dim& size, const Module& module) {
  constexpr int64_t kWidestWindow = 1 << 16;
  Shape results;
  for_each_nested(module, [&](const Instruction& one) {
    if (one.as<op::Conv>() == nullptr && one.as<op::Pool>() == nullptr) return;
    std::ranges::copy_if(one.types[0].shape, std::back_inserter(results),
                         [&](const Dim& result) { return result.symbols() == std::vector{size}; });
  });
  const auto candidates = std::views::iota(int64_t{1}, kWidestWindow);
  const auto least = std::ranges::partition_point(candidates, [&](int64_t value) {
    return std::ranges::any_of(results, [&](const Dim& one) { return substitute(one, size, value) == 0; });
  });
  return least == candidates.end() ? 1 : *least;
}

Assumptions needed_assumptions(const Module& module) {
  const Shape sizes = sizes_of_products(module);
  if (open_choices(sizes, {}).empty()) return {};
  Assumptions all = usual_equalities(module, sizes);
  for (const Dim& size : module.input_sizes) {
    const Interval range = {least_usual(size, module), size.interval().max};
    if (range.min <= size.interval().min || range.min > range.max ||
        std::ranges::count(all, size, &Assumption::size) > 0) {
      continue;
    }
    all.push_back({size, Dim::symbol(size.name(), range, std::nullopt, std::max(typical(size), range.min)),
                   less_equal(range.min, size)});
  }
  // Ranges are given up first: a cache is empty in every decoder's first run.
  const size_t fewest = open_choices(sizes, all).size();
  for (size_t i = all.size(); i-- > 0;) {
    Assumptions fewer = all;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i));
    if (open_choices(sizes, fewer).size() <= fewest) all = std::move(fewer);
  }
  return all;
}

}  // namespace

std::optional<NarrowedModule> optimize_for_usual_sizes(const Module& imported, const Module& optimized,
                                                       const PassOptions& options) try {
  const Assumptions assumptions = needed_assumptions(optimized);
  if (assumptions.empty()) return std::nullopt;
  NarrowedModule narrowed = {imported.clone(), 1};
  std::vector<Dim>& input_sizes = narrowed.module.input_sizes;
  for (const auto& [size, value, condition] : assumptions) {
    narrowed.condition = both(narrowed.condition, condition);
    if (std::ranges::count(imported.input_sizes, value) == 0 && value.is_symbol())
      std::ranges::replace(input_sizes, size, value);
    std::erase(input_sizes, size);
  }
  Substitution substitution = substitution_of(assumptions);
  tidy(narrowed.module, substitution);
  optimize(narrowed.module, options);
  if (count_attention(narrowed.module) <= count_attention(optimized)) return std::nullopt;
  return narrowed;
} catch (const ModelError&) {
  return std::nullopt;  // the model cannot run at those sizes, so they are not its usual ones
}

}  // namespace dg
