#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "targets/gpu/solvers/options.hpp"

// Runs a candidate by itself, on seeded inputs at the problem's typical sizes.
namespace dg::gpu {

// A problem whose constants are seeded, so that no fault can hide behind a model's zeros.
class SeededProblem {
 public:
  SeededProblem(Problem problem, bool tf32);

  const Problem& problem() const { return problem_; }
  // Values for a parameter or a constant of the region. Each sum is then about 1, and exact in any order, so
  // an epilogue that compares or rounds gives the same for every right kernel.
  Tensor values_for(Value source) const;
  // The steps of that option alone. Its first buffers are the fusion's inputs and result.
  StagePlan plan(const Option& option, const Architecture& architecture);

 private:
  Problem problem_;
  bool tf32_;
  RepackedConstants repacked_;
};

// What the trials of one problem share on the device.
struct Bench {
  Bench(const SeededProblem& seeded, Device& device);

  const Problem& problem;
  Device& device;
  std::unique_ptr<Queue> queue;
  std::vector<Allocation> operands;  // the inputs, then the result
};

class Trial {
 public:
  // `code` starts with that of the plan's kernels. Throws DeviceError if a library refuses the problem.
  Trial(Bench& bench, const StagePlan& plan, std::span<const std::string> code);

  // Of one run, in which the result starts as NaN and scratch space as `scratch_byte`.
  Tensor result(uint8_t scratch_byte);
  // Of one run among `repeats` that are replayed in turn.
  double microseconds(int repeats);

 private:
  Allocation allocate(const Buffer& buffer);

  Bench& bench_;
  Allocation table_;
  std::vector<Allocation> buffers_;
  std::vector<DeviceSpan> scratch_;
  std::vector<Issue> steps_;
};

}  // namespace dg::gpu
