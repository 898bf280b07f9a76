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
#include "passes/rules/queries.hpp"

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

size_t count_attention(const Module& module) {
  size_t count = 0;
  for_each_instruction(module, [&](const Instruction& one) { count += one.as<op::Attention>() != nullptr; });
  return count;
}

// Of the products of two activations, as those of attention are.
Shape sizes_of_products(const Module& module) {
  Shape sizes;
  for_each_instruction(module, [&](const Instruction& one) {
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

// As a batch and a length do, which are equal only by chance.
bool share_an_input(const Dim& size, const Dim& others, const Module& module) {
  return std::ranges::any_of(module.parameters, [&](const Value& input) {
    const auto has = [&](const Dim& symbol) { return std::ranges::count(input.shape(), symbol) > 0; };
    return has(size) && std::ranges::any_of(others.symbols(), has);
  });
}

// Makes `difference` 0 by taking one input size as the sum of others, as a mask is as long as the old tokens
// and the new ones. One with a select is left alone, since it may be 0 for another reason.
std::optional<Assumption> solve_for_zero(const Dim& difference, const Module& module) {
  const std::vector<Dim> symbols = difference.symbols();
  const auto is_input_size = [&](const Dim& one) { return std::ranges::count(module.input_sizes, one) > 0; };
  if (!std::ranges::all_of(symbols, is_input_size) || !open_choices({difference}, {}).empty())
    return std::nullopt;
  for (const Dim& size : std::views::reverse(symbols)) {
    const Dim others = total_of(symbols) - size;
    if (others == 0 || share_an_input(size, others, module)) continue;
    const Dim rest = substitute(difference, size, others);
    if (!rest.is_constant()) continue;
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
    if (is_broadcast_choice(choice)) zeros.push_back(choice.operands()[1] - choice.operands()[2]);
  }
  return zeros;
}

Assumptions usual_equalities(const Module& module, const Shape& sizes) {
  Assumptions found;
  const auto solves = [&](const Dim& zero) {
    const std::optional<Assumption> solution = solve_for_zero(zero, module);
    if (solution) found.push_back(*solution);
    return solution.has_value();
  };
  while (std::ranges::any_of(usual_zeros(module, sizes, found), solves)) {
  }
  return found;
}

// Nothing if its range says so already, or leaves no room.
std::optional<Assumption> at_least(const Dim& size, int64_t least) {
  const Interval range = {least, size.interval().max};
  if (least <= size.interval().min || least > range.max) return std::nullopt;
  return Assumption{size, Dim::symbol(size.name(), range, std::nullopt, std::max(typical(size), least)),
                    less_equal(least, size)};
}

// The least size at which the windows that shrink it have a result.
int64_t least_for_windows(const Dim& size, const Module& module) {
  constexpr int64_t kWidestWindow = 1 << 16;
  DimSet results;
  for (const auto& instruction : module.instructions) {
    if (!rules::is_one_of<op::Conv, op::Pool>(*instruction)) continue;
    const Shape& shape = instruction->types[0].shape;
    for (size_t axis = 1; axis + 1 < shape.size(); ++axis) {
      if (shape[axis] != instruction->inputs[0].shape()[axis] && shape[axis].symbols() == std::vector{size})
        results.insert(shape[axis]);
    }
  }
  const auto candidates = std::views::iota(int64_t{0}, kWidestWindow);
  const auto least = std::ranges::partition_point(candidates, [&](int64_t value) {
    return std::ranges::any_of(results, [&](const Dim& one) { return substitute(one, size, value) == 0; });
  });
  return least == candidates.end() ? 0 : *least;
}

Assumptions assumptions_for_attention(const Module& module) {
  const Shape sizes = sizes_of_products(module);
  if (open_choices(sizes, {}).empty()) return {};
  Assumptions all = usual_equalities(module, sizes);
  for (const Dim& size : module.input_sizes) {
    const std::optional<Assumption> is_filled = at_least(size, 1);
    if (is_filled && std::ranges::count(all, size, &Assumption::size) == 0) all.push_back(*is_filled);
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

std::optional<NarrowedModule> narrow(const Module& module, const Assumptions& assumptions) try {
  if (assumptions.empty()) return std::nullopt;
  NarrowedModule narrowed = {module.clone(), 1};
  std::vector<Dim>& input_sizes = narrowed.module.input_sizes;
  for (const auto& [size, value, condition] : assumptions) {
    narrowed.condition = both(narrowed.condition, condition);
    if (value.is_symbol() && std::ranges::count(module.input_sizes, value) == 0)
      std::ranges::replace(input_sizes, size, value);
    std::erase(input_sizes, size);
  }
  Substitution substitution = substitution_of(assumptions);
  tidy(narrowed.module, substitution);
  return narrowed;
} catch (const ModelError&) {
  return std::nullopt;  // the model cannot run at those sizes, so they are not its usual ones
}

}  // namespace

std::optional<NarrowedModule> narrow_to_windows(const Module& module) {
  Assumptions assumptions;
  for (const Dim& size : module.input_sizes) {
    if (const auto fits = at_least(size, least_for_windows(size, module))) assumptions.push_back(*fits);
  }
  if (assumptions.empty()) return std::nullopt;
  Shape sizes;
  for (const auto& instruction : module.instructions) {
    for (const TensorType& type : instruction->types) sizes = joined(std::move(sizes), type.shape);
  }
  DimSet tested;
  for (const Dim& choice : open_choices(std::move(sizes), {})) tested.merge(to_dim_set(choice.symbols()));
  std::erase_if(assumptions, [&](const Assumption& one) { return !tested.contains(one.size); });
  return narrow(module, assumptions);
}

std::optional<NarrowedModule> optimize_for_attention(const Module& imported, const Module& optimized,
                                                     const PassOptions& options) {
  std::optional<NarrowedModule> narrowed = narrow(imported, assumptions_for_attention(optimized));
  if (!narrowed) return std::nullopt;
  optimize(narrowed->module, options);
  if (count_attention(narrowed->module) <= count_attention(optimized)) return std::nullopt;
  return narrowed;
}

}  // namespace dg
