#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/target.hpp"

// What `perf` finds out about one data set.
namespace dg::driver {

// The time that one run spends in one step.
struct StepTime {
  StepInfo step;
  double milliseconds = 0;
  double operations = 0, bytes = 0;  // as in a StepReport
};

struct HostWait {
  size_t steps_before = 0;
  std::string cause;
};

struct Profile {
  std::string data_set;
  std::vector<std::string> inputs;  // their names and types
  double median_ms = 0;
  RunStats stats;
  std::vector<StepTime> steps;
  std::vector<HostWait> waits;
  std::vector<std::string> stage_breaks;
};

struct Total {
  std::string label;
  double milliseconds = 0;
  int64_t count = 0;
  double operations = 0, bytes = 0;
};

// Adds up the steps that have the same label, in the order of their first appearance.
std::vector<Total> totals_by(std::span<const StepTime> steps, std::string (*label_of)(const StepInfo&));
std::vector<Total> costliest_first(std::vector<Total> totals);
double total_ms(std::span<const StepTime> steps);

// Its solver, or else its name.
std::string kind_label(const StepInfo& step);
// Its name, solver and nodes.
std::string full_label(const StepInfo& step);

}  // namespace dg::driver
