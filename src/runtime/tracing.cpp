#include "runtime/tracing.hpp"

#include "base/log.hpp"
#include "base/switches.hpp"
#include "base/text.hpp"
#include "runtime/statistics.hpp"

namespace dg {
namespace {

void print_step(const StepReport& report, int64_t level) {
  std::vector<std::string> nodes;
  for (const Origin& origin : report.step.origins) nodes.push_back(origin.name);
  trace(cat("Run instruction: ", report.step.name, report.step.solver.empty() ? "" : " by ",
            report.step.solver, nodes.empty() ? "" : "  # ", join(nodes), "\nTime: ", report.milliseconds,
            "ms"));
  if (level < 2) return;
  for (const Tensor& result : report.results()) {
    const Statistics found = statistics_of(result);
    trace(cat("Output: ", to_string(result, level == 2 ? 10 : result.count()), "; min ", found.min, ", max ",
              found.max, ", ", found.nans, " NaN, ", found.infinities, " infinite"));
  }
}

}  // namespace

Tracing::Tracing() : level_(switch_number("TRACE_EVAL")) {}

RunOptions Tracing::added_to(RunOptions options) const {
  if (level_ <= 0) return options;
  options.observes_times_only &= level_ < 2;
  options.observer = [level = level_, own = std::move(options.observer)](const StepReport& report) {
    print_step(report, level);
    if (own) own(report);
  };
  return options;
}

}  // namespace dg
