#include "targets/gpu/execution/capacities.hpp"

#include <algorithm>

#include "targets/gpu/execution/footprint.hpp"

namespace dg::gpu {
namespace {

// Small sizes then need no second run.
constexpr int64_t kSpareElements = 64;

int64_t within_range(const Capacity& capacity, int64_t value) {
  return std::clamp(value, capacity.symbol.interval().min, capacity.symbol.interval().max);
}

}  // namespace

Capacities::Capacities(const CompiledStage& stage) : stage_(stage) { forget(false); }

void Capacities::forget(bool tightly) {
  is_tight_ = tightly;
  values_.clear();
  for (const Capacity& capacity : stage_.plan.capacities)
    values_.push_back(
        within_range(capacity, capacity.kind == Capacity::Kind::kBranch || tightly ? 0 : kSpareElements));
}

bool Capacities::bounds_waste_little(SizeValues sizes) const try {
  constexpr size_t kLittleBytes = 16 << 20;
  const auto bytes_at = [&](int64_t value) {
    for (const Capacity& capacity : stage_.plan.capacities)
      sizes.bind(capacity.symbol, within_range(capacity, value));
    return reserved_bytes(stage_, sizes);
  };
  const size_t rest = bytes_at(0);
  return bytes_at(kUnbounded) <= rest + std::max(kLittleBytes, rest / 4);
} catch (const Error&) {  // they overflow
  return false;
}

bool Capacities::bind(SizeValues& sizes) {
  constexpr size_t kMostRemembered = 512;
  if (values_.empty()) return false;
  if (uses_bounds_.size() > kMostRemembered) uses_bounds_.clear();
  const auto [known, added] = uses_bounds_.try_emplace(sizes.evaluate(stage_.host_sizes));
  if (added) known->second = bounds_waste_little(sizes);
  const bool uses_bounds = known->second && !is_tight_;
  for (size_t i = 0; i < values_.size(); ++i) {
    const Dim& symbol = stage_.plan.capacities[i].symbol;
    sizes.bind(symbol, uses_bounds ? symbol.interval().max : values_[i]);
  }
  return !uses_bounds;
}

// By a quarter at least, so that a size which creeps up causes few second runs. A loop stops at the first
// trip that does not fit, and later ones may need more.
void Capacities::grow(const SizeValues& sizes, size_t stopped_at) {
  const auto was_found = [&](const Dim& symbol) { return sizes.evaluate(symbol) != 0; };
  for (size_t i = 0; i < values_.size(); ++i) {
    const Capacity& capacity = stage_.plan.capacities[i];
    if (capacity.order > stopped_at && !std::ranges::all_of(capacity.size.symbols(), was_found)) continue;
    const int64_t found = sizes.evaluate(capacity.size);
    if (found <= values_[i]) continue;
    const bool is_in_loop = capacity.kind == Capacity::Kind::kSizeInLoop;
    const int64_t usual = (is_in_loop ? found : found / 4) + kSpareElements,
                  scarce = is_in_loop ? found / 8 : 0;
    const int64_t spare = std::min(is_tight_ ? scarce : usual, capacity.symbol.interval().max - found);
    values_[i] = found + spare;
  }
}

}  // namespace dg::gpu
