#include "targets/gpu/execution/outcome.hpp"

#include <algorithm>

#include "ir/faults.hpp"

namespace dg::gpu {
namespace {

RunError fault_at(const FaultSite& site, int64_t distance, const SizeValues& sizes) {
  if (site.kind == FaultSite::Kind::kDivision) return division_fault(site.place);
  const auto index =
      static_cast<int64_t>(static_cast<uint64_t>(kUnbounded) - static_cast<uint64_t>(distance));
  return index_fault(site.place, index, sizes.evaluate(site.size), site.kind == FaultSite::Kind::kIndex);
}

}  // namespace

RunError failure_of(const SizeCheck& check, const SizeValues& sizes) {
  return RunError() << check.place << ": " << describe(check.requirement, &sizes);
}

// A kernel that a branch or a check skipped leaves its symbol 0.
Outcome::Outcome(const StagePlan& plan, const int64_t* words, SizeValues& sizes)
    : plan_(plan), words_(words), sizes_(sizes) {
  for (const DataSize& size : plan.sizes)
    sizes.bind(size.symbol,
               std::clamp(word(size.slot), size.symbol.interval().min, size.symbol.interval().max));
  interruption_ = find_interruption();
}

std::optional<size_t> Outcome::find_interruption() const {
  std::optional<size_t> first;
  for (const PlannedLoop& loop : plan_.loops) {
    if (!first && sizes_.evaluate(loop.is_open - loop.has_failed) != 0) first = loop.first_order;
  }
  for (const Capacity& capacity : plan_.capacities) {
    if (capacity.order < first.value_or(SIZE_MAX) &&
        sizes_.evaluate(capacity.size) > sizes_.evaluate(capacity.symbol))
      first = capacity.order;
  }
  return first;
}

bool Outcome::was_found_by(size_t order, const Dim& size) const {
  const std::vector<Dim> symbols = size.symbols();
  return std::ranges::none_of(plan_.sizes, [&](const DataSize& found) {
    return found.order > order && std::ranges::count(symbols, found.symbol) > 0;
  });
}

RunError Outcome::within_loops(RunError error, size_t order) const {
  for (auto loop = plan_.loops.rbegin(); loop != plan_.loops.rend(); ++loop) {
    if (loop->first_order <= order && order <= loop->last_order)
      error.append(in_iteration(loop->place, sizes_.evaluate(loop->trip)));
  }
  return error;
}

void Outcome::throw_failure() const {
  const size_t interrupted = interruption().value_or(SIZE_MAX);
  const FaultSite* fault = nullptr;
  for (const FaultSite& site : plan_.faults) {
    if (word(site.slot) != 0 && site.order < (fault != nullptr ? fault->order : interrupted)) fault = &site;
  }
  for (const SizeCheck& check : plan_.data_checks) {
    if (fault != nullptr && fault->order < check.order) break;
    // A size that is to be refused should not get memory first. Those after it were never found.
    if (check.order > interrupted && !was_found_by(interrupted, check.requirement.condition)) continue;
    if (sizes_.evaluate(check.requirement.condition) == 0)
      throw within_loops(failure_of(check, sizes_), check.order);
  }
  if (fault != nullptr) throw within_loops(fault_at(*fault, word(fault->slot + 1), sizes_), fault->order);
  for (const PlannedLoop& loop : plan_.loops) {
    if (interrupted == SIZE_MAX && sizes_.evaluate(loop.has_failed) != 0)
      throw InternalError() << loop.place << " has failed for no known cause";
  }
}

}  // namespace dg::gpu
