#include "timing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dg::driver {

Times::Times(std::vector<double> milliseconds) : sorted_(std::move(milliseconds)) {
  std::ranges::sort(sorted_);
}

double Times::percentile(double percent) const {
  const double place = percent / 100 * static_cast<double>(sorted_.size() - 1);
  return std::lerp(sorted_[std::floor(place)], sorted_[std::ceil(place)], place - std::floor(place));
}

double Times::mean_between(size_t first, size_t end) const {
  return std::accumulate(sorted_.data() + first, sorted_.data() + end, 0.0) /
         static_cast<double>(end - first);
}

TimedRuns::TimedRuns(const CommandLine& line, Call call)
    : call_(std::move(call)), iterations_(line.integer("--iterations", 1).value_or(100)) {
  if (!line.has("--enable-offload-copy")) {
    for (Tensor& input : call_.inputs) input = call_.program->target().target->to_target(input);
    options_.results = Memory::kDevice;
  }
  // The first runs may wait while they learn capacities, and how many trips loops make.
  constexpr int kMostFirstRuns = 3;
  for (int run = 0; run < kMostFirstRuns && (run == 0 || stats_.host_syncs > 0); ++run)
    call_.program->run(call_.inputs, options_, &stats_);
}

double TimedRuns::measure_one() const {
  const Stopwatch watch;
  const std::vector<Tensor> results = call_.program->run(call_.inputs, options_);
  return watch.milliseconds();
}

Times TimedRuns::measure() const {
  std::vector<double> times(iterations_);
  for (double& time : times) time = measure_one();
  return Times(std::move(times));
}

void TimedRuns::observe(const std::function<void(const StepReport&)>& observer,
                        const std::function<void(const std::string&)>& wait_observer) const {
  call_.program->run(call_.inputs, {.results = options_.results,
                                    .observer = observer,
                                    .observes_times_only = true,
                                    .wait_observer = wait_observer});
}

}  // namespace dg::driver
