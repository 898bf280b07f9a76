#include "plan.hpp"

#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "inputs.hpp"

namespace dg::driver {
namespace {

// The host's targets plan no memory, and a program that is built as it runs has no plan before that.
RunPlan measure_plan(const CommandLine& line, const Program& program) {
  RunPlan plan;
  for_each_data_set(line, program, [&](const DataSet& set) {
    set.call.run(&plan.stats);
    std::set<std::pair<std::string, std::string>> kinds;
    for (const StepInfo& step : set.call.program->executable().steps()) kinds.emplace(step.name, step.solver);
    plan.kernels = std::ssize(kinds);
  });
  return plan;
}

RunPlan find_plan(const CommandLine& line, const Program& program) {
  if (!program.executable().has_plan()) return measure_plan(line, program);
  const std::vector<Extents> extents = planned_extents(line, program);
  std::vector<Tensor> inputs;
  // The state of the random operators follows the model's inputs.
  for (const Value& parameter : program.executable().module().parameters) {
    const size_t i = inputs.size();
    inputs.emplace_back(parameter.dtype(),
                        i < extents.size() ? extents[i] : *static_extents(parameter.shape()), nullptr,
                        Memory::kDevice);
  }
  return program.executable().plan(inputs);
}

}  // namespace

void add_plan(const CommandLine& line, const Program& program, Report& report) {
  try {
    const RunPlan plan = find_plan(line, program);
    report.runs.push_back({.stats = plan.stats, .kernels = plan.kernels, .assumed_size = plan.assumed_size});
    if (plan.assumed_size && log_enabled(LogLevel::kWarn)) {
      trace(cat(
          "The plan depends on data: it takes each size that the host reads, and the trips of a loop, as ",
          *plan.assumed_size, " or as their bound if that is less."));
    }
  } catch (const InternalError&) {
    throw;
  } catch (const Error& obstacle) {
    log(LogLevel::kWarn, cat("the report has no plan: ", obstacle.what()));
  }
}

}  // namespace dg::driver
