#pragma once

#include <chrono>
#include <vector>

#include "command_line.hpp"
#include "engine/program.hpp"

namespace dg::driver {

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Some times in milliseconds, sorted.
class Times {
 public:
  explicit Times(std::vector<double> milliseconds);

  double percentile(double percent) const;
  double median() const { return percentile(50); }
  double mean() const { return mean_between(0, sorted_.size()); }
  // Of the middle half.
  double typical() const { return mean_between(sorted_.size() / 4, sorted_.size() - (sorted_.size() / 4)); }

 private:
  double mean_between(size_t first, size_t end) const;

  std::vector<double> sorted_;
};

// Runs as `perf` and `time` do: inputs are already on the target and results stay there, unless
// --enable-offload-copy is given.
class TimedRuns {
 public:
  // Makes the first runs, which are not timed.
  TimedRuns(const CommandLine& line, Call call);

  int64_t iterations() const { return iterations_; }
  const RunStats& stats() const { return stats_; }
  // The milliseconds of a single run, to the end of its wait.
  double measure_one() const;
  Times measure() const;
  void observe(const std::function<void(const StepReport&)>& observer,
               const std::function<void(const std::string&)>& wait_observer) const;

 private:
  Call call_;
  int64_t iterations_;
  RunOptions options_;
  RunStats stats_;
};

}  // namespace dg::driver
