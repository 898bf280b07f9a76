#include "runtime/observers.hpp"

#include <algorithm>
#include <cmath>

#include "base/log.hpp"
#include "base/switches.hpp"
#include "base/text.hpp"

namespace dg {
namespace {

std::string statistics(const Tensor& tensor) {
  std::vector<double> values = tensor.floats();
  const size_t nans = std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) return cat(nans, " NaN");
  const auto [low, high] = std::ranges::minmax(values);
  return cat("min ", low, ", max ", high, ", ", nans, " NaN");
}

void print_step(const StepReport& report, int64_t level) {
  std::vector<std::string> nodes;
  for (const Origin& origin : report.step.origins) nodes.push_back(origin.name);
  trace(cat("Run instruction: ", report.step.name, report.step.solver.empty() ? "" : " by ",
            report.step.solver, nodes.empty() ? "" : "  # ", join(nodes), "\nTime: ", report.milliseconds,
            "ms"));
  if (level < 2) return;
  for (const Tensor& result : report.results()) {
    trace(cat("Output: ", to_string(result, level == 2 ? 10 : result.count()), "; ", statistics(result)));
  }
}

}  // namespace

RunOptions with_tracing(RunOptions options) {
  const int64_t level = switch_number("TRACE_EVAL");
  if (level <= 0) return options;
  options.observer = [level, own = std::move(options.observer)](const StepReport& report) {
    print_step(report, level);
    if (own) own(report);
  };
  return options;
}

}  // namespace dg
