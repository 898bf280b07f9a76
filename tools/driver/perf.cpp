#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "base/file.hpp"
#include "commands.hpp"
#include "inputs.hpp"
#include "ir/ops/sources.hpp"
#include "load.hpp"
#include "profile_page.hpp"
#include "timing.hpp"

namespace dg::driver {
namespace {

constexpr int64_t kMostObservedRuns = 11;

// The median time of each step, and the waits. A step is known by its place in the run.
void time_steps(const TimedRuns& runs, Profile& profile) {
  std::vector<std::vector<double>> samples;
  for (int64_t run = 0; run < std::min(runs.iterations(), kMostObservedRuns); ++run) {
    size_t position = 0;
    const auto on_step = [&](const StepReport& report) {
      if (position == samples.size()) {
        profile.steps.push_back({report.step, 0, report.operations, report.bytes});
        samples.emplace_back();
      }
      samples[position++].push_back(report.milliseconds);
    };
    runs.observe(on_step, [&](const std::string& cause) {
      if (run == 0) profile.waits.push_back({position, cause});
    });
  }
  for (size_t i = 0; i < samples.size(); ++i) profile.steps[i].milliseconds = Times(samples[i]).median();
}

std::string rate(double value, std::string_view unit) {
  const std::string text = absl::StrFormat(" %6.1f %s", std::isfinite(value) ? value : 0, unit);
  return value > 0 && std::isfinite(value) ? text : std::string(text.size(), ' ');
}

void print_steps(const std::vector<StepTime>& steps) {
  const bool has_rates = std::ranges::any_of(steps, [](const StepTime& step) { return step.bytes > 0; });
  const double sum = total_ms(steps);
  const auto print = [&](const char* title, const std::vector<Total>& totals) {
    std::cout << title << ":\n";
    for (const auto& [label, milliseconds, count, operations, bytes] : totals) {
      const std::string rates =
          rate(operations / milliseconds / 1e9, "TFLOP/s") + rate(bytes / milliseconds / 1e6, "GB/s");
      std::cout << absl::StrFormat("%10.4fms %5.1f%% %4dx%s  %s\n", milliseconds,
                                   sum > 0 ? 100 * milliseconds / sum : 0, count, has_rates ? rates : "",
                                   label);
    }
    std::cout << '\n';
  };
  print("Steps", totals_by(steps, full_label));
  print("Summary", costliest_first(totals_by(steps, kind_label)));
}

void print_run_facts(const Profile& profile) {
  const RunStats& stats = profile.stats;
  if (!stats.sizes.empty()) std::cout << "Sizes found at run time, and their capacities:\n";
  for (const auto& [place, value, bound] : stats.sizes) {
    std::cout << absl::StrFormat("%12d of %-12s %s\n", value, bound >= op::kLargestSize ? "any" : cat(bound),
                                 place);
  }
  const std::vector<std::string>& breaks = profile.stage_breaks;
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
  std::vector<Profile> profiles;
  for_each_data_set(line, program, [&](const DataSet& set) {
    const TimedRuns runs(line, set.call);
    const Times times = runs.measure();
    Profile& profile =
        profiles.emplace_back(Profile{.data_set = set.name,
                                      .inputs = input_types(program.signature(), set),
                                      .median_ms = times.median(),
                                      .stats = runs.stats(),
                                      .stage_breaks = set.call.program->executable().stage_breaks()});
    time_steps(runs, profile);
    print_steps(profile.steps);
    print_run_facts(profile);
    print_times(times, line.integer("--batch", 0).value_or(1), total_ms(profile.steps));
    timeline.insert(timeline.end(), profile.steps.begin(), profile.steps.end());
    report.runs.push_back({.data_set = set.name, .stats = runs.stats(), .median_ms = times.median()});
  });
  if (const auto path = line.text("--trace")) write_trace(*path, timeline);
  if (const auto path = line.text("--html"))
    write_file(*path,
               profile_page(line.has("--test") ? "The built-in test" : line.file(), report.target, profiles));
  write_report(line, report);
  return kDone;
}

}  // namespace dg::driver
