#pragma once

#include <optional>
#include <string>
#include <vector>

#include "command_line.hpp"
#include "profile.hpp"
#include "runtime/target.hpp"

// What the driver writes as JSON.
namespace dg::driver {

struct RunReport {
  std::string data_set;
  RunStats stats;
  std::optional<int64_t> kernels;
  std::optional<int64_t> assumed_size;
  std::optional<double> median_ms;
  std::optional<bool> passed;
  std::optional<bool> repeatable;
  std::optional<double> matched_share;
  std::optional<double> largest_error;
  std::optional<double> floor_matched_share;
  std::optional<double> floor;
  std::optional<int64_t> nan_outputs;
};

struct Report {
  std::string target;
  double compile_ms = 0;
  std::optional<bool> has_random_operators;
  std::vector<RunReport> runs;  // one for each data set
};

// Writes the file that --report names, if it does. The figures at the top are the worst among the runs.
void write_report(const CommandLine& line, const Report& report);

// In the Trace Event format, with the steps end to end.
void write_trace(const std::string& path, const std::vector<StepTime>& steps);

}  // namespace dg::driver
