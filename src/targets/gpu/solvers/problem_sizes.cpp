#include "targets/gpu/solvers/problem_sizes.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "ir/edit.hpp"
#include "ir/infer_context.hpp"
#include "ir/ops/contraction.hpp"

namespace dg::gpu {
namespace {

// What is best for a few rows, for a part of the GPU and for all of it differs severalfold.
struct SizeClass {
  int64_t most_rows;
  int64_t tried_at;
};
constexpr std::array<SizeClass, 4> kProductClasses = {
    {{16, 4}, {512, 192}, {3072, 1536}, {kUnbounded, 6144}}};
constexpr std::array<SizeClass, 2> kAttentionClasses = {{{16384, 2304}, {kUnbounded, 73728}}};

int64_t value_of(const Dim& size, const SizeValues& values) try {
  return values.evaluate(size);
} catch (const RunError&) {
  return kUnbounded;
}

// Moves the symbols of `size`, the oldest first, until it is as near below `wanted` as they let it be.
void aim(const Dim& size, int64_t wanted, SizeValues& values) {
  const int64_t most_value = std::min<int64_t>(16 * wanted, 1 << 24);
  const bool grows = value_of(size, values) < wanted;
  for (const Dim& symbol : size.symbols()) {
    const int64_t now = values.evaluate(symbol);
    int64_t low = grows ? now : std::min(now, std::max<int64_t>(symbol.interval().min, 1));
    int64_t high = grows ? std::max(now, std::min(symbol.interval().max, most_value)) : now;
    while (low < high) {
      const int64_t middle = high - ((high - low) / 2);
      values.bind(symbol, middle);
      std::tie(low, high) =
          value_of(size, values) <= wanted ? std::pair(middle, high) : std::pair(low, middle - 1);
    }
    values.bind(symbol, low);
    const int64_t reached = value_of(size, values);
    if (reached <= wanted && 2 * reached > wanted) return;
  }
}

// The checks that guard a kernel in a program do not guard it in a trial.
bool suits_sizes(const Module& region, const SizeValues& values) {
  return std::ranges::all_of(region.instructions, [&](const auto& instruction) {
    InferContext context(*instruction);
    instruction->op.infer(context);
    const auto is_moderate = [&](const TensorType& type) {
      return std::ranges::all_of(type.shape, [&](const Dim& size) { return value_of(size, values) >= 0; }) &&
             value_of(type.count(), values) < kUnbounded;
    };
    return std::ranges::all_of(
               context.requirements,
               [&](const Requirement& needed) { return value_of(needed.condition, values) == 1; }) &&
           std::ranges::all_of(instruction->types, is_moderate) &&
           std::ranges::all_of(instruction->modules,
                               [&](const Module& inner) { return suits_sizes(inner, values); });
  });
}

// A trial must stay quick, whatever the bounds allow.
Problem moderated(Problem problem) {
  constexpr int64_t kMostElements = 1 << 26;
  for (const Value& tensor : {problem.x.source, problem.epilogue.result}) {
    if (value_of(tensor.count(), problem.typical) > kMostElements)
      aim(tensor.count(), kMostElements, problem.typical);
  }
  if (problem.attention) {
    constexpr int64_t kMostKeys = 4096;
    if (value_of(problem.attention->keys, problem.typical) > kMostKeys)
      aim(problem.attention->keys, kMostKeys, problem.typical);
  }
  problem.can_be_tried = suits_sizes(problem.fusion->modules[0], problem.typical);
  return problem;
}

}  // namespace

std::vector<Problem> at_typical_sizes(const Problem& problem, const DimSet& host_sizes, bool size_classes) {
  Problem usual = problem;
  for (const Dim& symbol : used_symbols(*problem.fusion)) usual.typical.bind(symbol, typical(symbol));
  const bool has_fixed_weights = (problem.instruction->as<op::MatMul>() != nullptr || problem.row_groups) &&
                                 problem.instances == 1 && problem.filters.is_constant() &&
                                 problem.channels.is_constant();
  const Dim rows = problem.instances * problem.batch;
  const Dim bound = upper_bound(rows, [&](const Dim& symbol) { return host_sizes.contains(symbol); });
  if (!size_classes || bound.is_constant() || !(has_fixed_weights || problem.attention))
    return {moderated(usual)};

  std::vector<Problem> all;
  int64_t fewest = 0;
  for (const auto [most, tried_at] :
       problem.attention ? std::span<const SizeClass>(kAttentionClasses) : kProductClasses) {
    Problem own = usual;
    own.size_class = both(fewest == 0 ? Dim(1) : less_equal(fewest, bound),
                          most == kUnbounded ? Dim(1) : less_equal(bound, most));
    // Its interval then tells kernels that offsets are small, and how many tiles there can be.
    if (!problem.attention) own.batch = min(problem.batch, most);
    const int64_t usual_rows = value_of(rows, usual.typical);
    if (usual_rows < fewest || usual_rows > most) aim(rows, tried_at, own.typical);
    if (own.size_class != 0) all.push_back(moderated(std::move(own)));
    fewest = most == kUnbounded ? most : most + 1;
  }
  return all;
}

}  // namespace dg::gpu
