#include "profile.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "verify/debug/steps.hpp"

namespace dg::driver {

std::vector<Total> totals_by(std::span<const StepTime> steps, std::string (*label_of)(const StepInfo&)) {
  std::vector<Total> totals;
  std::map<std::string, size_t> positions;
  for (const auto& [step, milliseconds, operations, bytes] : steps) {
    const auto [entry, added] = positions.emplace(label_of(step), totals.size());
    if (added) totals.push_back({entry->first});
    Total& total = totals[entry->second];
    total.milliseconds += milliseconds;
    ++total.count;
    total.operations += operations;
    total.bytes += bytes;
  }
  return totals;
}

std::vector<Total> costliest_first(std::vector<Total> totals) {
  std::ranges::stable_sort(totals, std::greater(), &Total::milliseconds);
  return totals;
}

double total_ms(std::span<const StepTime> steps) {
  double sum = 0;
  for (const StepTime& step : steps) sum += step.milliseconds;
  return sum;
}

std::string kind_label(const StepInfo& step) { return step.solver.empty() ? step.name : step.solver; }

std::string full_label(const StepInfo& step) {
  return cat(step.name, step.solver.empty() ? "" : cat(" [", step.solver, "]"), "  ",
             nodes_text(step.origins));
}

}  // namespace dg::driver
