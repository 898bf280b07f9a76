#include <iostream>

#include "commands.hpp"
#include "inputs.hpp"
#include "load.hpp"
#include "timing.hpp"

namespace dg::driver {
namespace {

RunReport print_times(const std::string& data_set, const TimedRuns& runs, const Times& times) {
  std::cout << "Total time: " << times.mean() << "ms\nMedian: " << times.median() << "ms\n";
  return {.data_set = data_set, .stats = runs.stats(), .median_ms = times.median()};
}

std::vector<RunReport> time_mixed(const CommandLine& line, const Program& program) {
  std::vector<std::string> names;
  std::vector<TimedRuns> sets;
  for_each_data_set(line, program, [&](const DataSet& set) {
    names.push_back(set.name);
    sets.emplace_back(line, set.call);
  });
  std::vector<std::vector<double>> samples(sets.size());
  for (int64_t iteration = 0; iteration < sets[0].iterations(); ++iteration) {
    for (size_t i = 0; i < sets.size(); ++i) samples[i].push_back(sets[i].measure_one());
  }
  std::vector<RunReport> reports;
  for (size_t i = 0; i < sets.size(); ++i) {
    if (!names[i].empty()) std::cout << names[i] << ":\n";
    reports.push_back(print_times(names[i], sets[i], Times(samples[i])));
  }
  return reports;
}

}  // namespace

ExitStatus time_command(const CommandLine& line) {
  line.require_for("--mixed", line.has("--data"), "--data");
  Report report;
  const Program program = load_and_compile(line, report);
  if (line.has("--mixed")) {
    report.runs = time_mixed(line, program);
  } else {
    for_each_data_set(line, program, [&](const DataSet& set) {
      const TimedRuns runs(line, set.call);
      report.runs.push_back(print_times(set.name, runs, runs.measure()));
    });
  }
  write_report(line, report);
  return kDone;
}

}  // namespace dg::driver
