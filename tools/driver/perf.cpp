#include <absl/strings/str_format.h>

#include <algorithm>
#include <iostream>

#include "commands.hpp"
#include "inputs.hpp"
#include "load.hpp"
#include "timing.hpp"
#include "verify/debug/steps.hpp"

namespace dg::driver {
namespace {

constexpr int64_t kMostObservedRuns = 11;

// The median time of each step. The same inputs take the same steps in every run.
std::vector<StepTime> time_steps(const TimedRuns& runs) {
  std::vector<StepTime> steps;
  std::vector<std::vector<double>> samples;
  for (int64_t run = 0; run < std::min(runs.iterations(), kMostObservedRuns); ++run) {
    size_t position = 0;
    runs.observe([&](const StepReport& report) {
      if (position == steps.size()) {
        steps.push_back({report.step});
        samples.emplace_back();
      }
      samples[position++].push_back(report.milliseconds);
    });
  }
  for (size_t i = 0; i < steps.size(); ++i) steps[i].milliseconds = Times(samples[i]).median();
  return steps;
}

struct Total {
  std::string label;
  double milliseconds = 0;
  int64_t count = 0;
};

// Adds up the steps that have the same label, in the order of their first appearance.
std::vector<Total> totals_by(const std::vector<StepTime>& steps, std::string (*label_of)(const StepInfo&)) {
  std::vector<Total> totals;
  std::map<std::string, size_t> positions;
  for (const auto& [step, milliseconds] : steps) {
    const auto [entry, added] = positions.emplace(label_of(step), totals.size());
    if (added) totals.push_back({entry->first});
    totals[entry->second].milliseconds += milliseconds;
    ++totals[entry->second].count;
  }
  return totals;
}

std::string kind_label(const StepInfo& step) { return step.solver.empty() ? step.name : step.solver; }

std::string full_label(const StepInfo& step) {
  return cat(step.name, step.solver.empty() ? "" : cat(" [", step.solver, "]"), "  ",
             nodes_text(step.origins));
}

// Returns their total time.
double print_steps(const std::vector<StepTime>& steps) {
  double sum = 0;
  for (const StepTime& step : steps) sum += step.milliseconds;
  const auto print = [&](const char* title, const std::vector<Total>& totals) {
    std::cout << title << ":\n";
    for (const auto& [label, milliseconds, count] : totals) {
      std::cout << absl::StrFormat("%10.4fms %5.1f%% %4dx  %s\n", milliseconds,
                                   sum > 0 ? 100 * milliseconds / sum : 0, count, label);
    }
    std::cout << '\n';
  };
  print("Steps, each timed alone", totals_by(steps, full_label));
  std::vector<Total> kinds = totals_by(steps, kind_label);
  std::ranges::stable_sort(kinds, std::greater(), &Total::milliseconds);
  print("Summary", kinds);
  return sum;
}

void print_run_facts(const Program& program, const RunStats& stats) {
  if (!stats.sizes.empty()) std::cout << "Sizes found at run time, and their bounds:\n";
  for (const auto& [place, value, bound] : stats.sizes) {
    std::cout << absl::StrFormat("%12d of %-12s %s\n", value, bound == kUnbounded ? "any" : cat(bound),
                                 place);
  }
  const std::vector<std::string> breaks = program.executable().stage_breaks();
  std::cout << "Stage breaks:" << (breaks.empty() ? " none\n" : "\n");
  for (const std::string& cause : breaks) std::cout << "  " << cause << '\n';
  std::cout << absl::StrFormat("Kernel launches: %d, host waits: %d, stages: %d, device memory: %.1f MiB\n\n",
                               stats.kernel_launches, stats.host_syncs, stats.stages,
                               static_cast<double>(stats.device_bytes) / (1 << 20));
}

// Scripts written for MIGraphX read these lines.
void print_times(const Times& times, int64_t batch, double steps_ms) {
  std::cout << "Batch size: " << batch << "\nRate: " << 1000 * static_cast<double>(batch) / times.typical()
            << " inferences/sec\nTotal time: " << times.typical() << "ms (Min: " << times.percentile(0)
            << "ms, Max: " << times.percentile(100) << "ms, Mean: " << times.mean()
            << "ms, Median: " << times.median() << "ms)\nPercentiles (90%, 95%, 99%): ("
            << times.percentile(90) << "ms, " << times.percentile(95) << "ms, " << times.percentile(99)
            << "ms)\nTotal instructions time: " << steps_ms << "ms\n";
}

}  // namespace

ExitStatus perf_command(const CommandLine& line) {
  Report report;
  const Program program = load_and_compile(line, report);
  std::vector<StepTime> timeline;
  for_each_data_set(line, program, [&](const DataSet& set) {
    const TimedRuns runs(line, set.call);
    const Times times = runs.measure();
    const std::vector<StepTime> steps = time_steps(runs);
    const double steps_ms = print_steps(steps);
    print_run_facts(*set.call.program, runs.stats());
    print_times(times, line.integer("--batch", 0).value_or(1), steps_ms);
    timeline.insert(timeline.end(), steps.begin(), steps.end());
    report.runs.push_back({.data_set = set.name, .stats = runs.stats(), .median_ms = times.median()});
  });
  if (const auto path = line.text("--trace")) write_trace(*path, timeline);
  write_report(line, report);
  return kDone;
}

}  // namespace dg::driver
