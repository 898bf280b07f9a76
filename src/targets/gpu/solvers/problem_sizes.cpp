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
  int64_t most;
  int64_t tried_at;
};
constexpr std::array<SizeClass, 4> kProductClasses = {
    {{16, 4}, {512, 192}, {3072, 1536}, {kUnbounded, 6144}}};
constexpr std::array<SizeClass, 3> kImageClasses = {{{1, 1}, {16, 4}, {kUnbounded, 128}}};
constexpr std::array<SizeClass, 2> kAttentionClasses = {{{16384, 2304}, {kUnbounded, 73728}}};
constexpr std::array<SizeClass, 2> kQueryClasses = {{{8, 4}, {kUnbounded, 128}}};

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

// The problem once for each class that `size` can reach. `limit` tells a problem the most that `size` is.
std::vector<Problem> in_classes(const Problem& problem, const Dim& size, std::span<const SizeClass> classes,
                                const DimSet& host_sizes,
                                const std::function<void(Problem&, int64_t)>& limit) {
  const Dim bound = upper_bound(size, [&](const Dim& symbol) { return host_sizes.contains(symbol); });
  if (bound.is_constant()) return {problem};
  std::vector<Problem> all;
  int64_t fewest = 0;
  for (const auto [most, tried_at] : classes) {
    Problem own = problem;
    own.size_class = both(problem.size_class, both(fewest == 0 ? Dim(1) : less_equal(fewest, bound),
                                                   most == kUnbounded ? Dim(1) : less_equal(bound, most)));
    // The intervals then tell kernels that offsets are small, and how many tiles there can be.
    if (limit && most != kUnbounded) limit(own, most);
    const int64_t usual = value_of(size, problem.typical);
    if (usual < fewest || usual > most) aim(size, tried_at, own.typical);
    if (own.size_class != 0) all.push_back(std::move(own));
    fewest = most == kUnbounded ? most : most + 1;
  }
  return all;
}

void limit_batch(Problem& problem, int64_t most) { problem.batch = min(problem.batch, most); }

std::vector<Problem> by_size(const Problem& problem, const DimSet& host_sizes) {
  if (problem.attention) {
    std::vector<Problem> all = in_classes(problem, problem.batch, kQueryClasses, host_sizes, limit_batch);
    if (all.back().batch.interval().max <= kQueryClasses[0].most) return all;
    const Problem many = all.back();
    all.pop_back();
    std::ranges::move(in_classes(many, many.instances * many.batch, kAttentionClasses, host_sizes, nullptr),
                      std::back_inserter(all));
    return all;
  }
  if (problem.instruction->as<op::Conv>() != nullptr) {
    const Dim images = problem.instruction->inputs[0].dim(0);
    const Dim rows_of_image = problem.axes.empty() ? element_count(problem.image_sizes()) : 1;
    return in_classes(problem, images, kImageClasses, host_sizes,
                      [&](Problem& own, int64_t most) { own.batch = min(images, most) * rows_of_image; });
  }
  if (problem.instances != 1 || !problem.filters.is_constant() || !problem.channels.is_constant())
    return {problem};
  return in_classes(problem, problem.batch, kProductClasses, host_sizes, limit_batch);
}

}  // namespace

std::vector<Problem> at_typical_sizes(const Problem& problem, const DimSet& host_sizes, bool size_classes) {
  Problem usual = problem;
  for (const Dim& symbol : used_symbols(*problem.fusion)) usual.typical.bind(symbol, typical(symbol));
  std::vector<Problem> all = size_classes ? by_size(usual, host_sizes) : std::vector{usual};
  std::ranges::transform(all, all.begin(), moderated);
  return all;
}

}  // namespace dg::gpu
