#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/tensor.hpp"
#include "ir/dim.hpp"

namespace dg {

using DimSet = std::unordered_set<Dim>;

inline DimSet to_dim_set(const std::vector<Dim>& dims) { return {dims.begin(), dims.end()}; }

// The values of symbols in one run.
class SizeValues {
 public:
  void bind(const Dim& symbol, int64_t value);
  bool has(const Dim& symbol) const { return values_.contains(symbol); }

  // Throws InternalError for a symbol without a value, and RunError if the result overflows.
  int64_t evaluate(const Dim& dim) const;
  Extents evaluate(const std::vector<Dim>& shape) const;

 private:
  friend class SizeEvaluator;
  using Numbers = absl::flat_hash_map<Dim, int64_t>;

  Numbers values_;
};

// Evaluates many expressions at values that do not change meanwhile, and each part that they share once.
class SizeEvaluator {
 public:
  explicit SizeEvaluator(const SizeValues& values) : values_(&values) {}

  const SizeValues& values() const { return *values_; }
  // For when they have changed after all.
  void restart() { done_.erase(done_.begin(), done_.end()); }
  int64_t operator()(const Dim& dim);
  Extents operator()(const std::vector<Dim>& shape);

 private:
  int64_t compute(const Dim& dim);

  const SizeValues* values_;
  SizeValues::Numbers done_;
};

// Replaces symbols by expressions, and simplifies.
class Substitution {
 public:
  // `replacement` is itself rewritten by the other entries, so they must not form a cycle.
  void add(const Dim& symbol, const Dim& replacement);
  bool empty() const { return replacements_.empty(); }
  Dim operator()(const Dim& dim) const;
  // `symbol`, and those whose replacements may come to mention it.
  std::vector<Dim> with_forerunners(const Dim& symbol) const;

 private:
  std::unordered_map<Dim, Dim> replacements_;
  std::unordered_multimap<Dim, Dim> forerunners_;
  mutable std::unordered_map<Dim, Dim> done_;
};

// `dim` with `symbol` replaced once: `replacement` may itself mention `symbol`.
Dim substitute(const Dim& dim, const Dim& symbol, const Dim& replacement);

using IsKnown = std::function<bool(const Dim& symbol)>;
// Expressions that are taken not to exceed others, which are over known symbols.
using Limits = std::unordered_map<Dim, Dim>;

// An expression over the `known` symbols alone that is never below `dim`. The other symbols give way to
// their bounds; where they have none, the result's interval shows how little is known.
Dim upper_bound(const Dim& dim, const IsKnown& known, const Limits& limits = {});

}  // namespace dg
