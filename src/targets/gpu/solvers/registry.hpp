#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "targets/gpu/plan/plan_builder.hpp"
#include "targets/gpu/solvers/problem.hpp"

// What a solver is, and the list of them. See docs/solvers.md.
namespace dg::gpu {

// What is being compiled for.
struct Machine {
  Architecture architecture;
  int compute_units = 1;
  bool has_nvidia_gpu = false;
  bool tf32 = false;
};

// `device` is null for a GPU that is absent.
Machine machine_of(const Compiler& compiler, const Device* device, const CompileOptions& options);

// Constants in the forms that solvers asked for, by the original's address and the form's name.
using RepackedConstants = std::map<std::pair<const std::byte*, std::string>, Tensor>;

// A `conv` or `matmul`, with its inputs and result stored in arena or weight buffers.
struct Contraction {
  const Instruction& instruction;
  std::vector<BufferId> inputs;
  BufferId result;
};

// Where a candidate adds its steps.
struct Site {
  PlanBuilder& plan;
  const Problem& problem;
  const Contraction& buffers;
  StepInfo info;
  RepackedConstants& repacked;

  // The weights as [filters, depth], or as [depth, filters]. This adds a step if they are not constant.
  BufferId weights(bool filters_last) const;
  // A weight buffer that holds `repack(constant)`, which is worked out once for each constant and form.
  BufferId repack(const Tensor& constant, const std::string& form,
                  const std::function<Tensor(const Tensor&)>& repack) const;
};

// One way of computing a problem.
struct Candidate {
  std::string variant;  // tells it from the solver's others
  // A rough guess, which picks the untuned choice and the few that the tuner tries. Infinity leaves it to
  // exhaustive tuning.
  double microseconds = 0;
  std::function<void(const Site&)> lower;
};

struct Solver {
  std::string name;
  // Gives nothing for a problem that it does not take.
  std::function<std::vector<Candidate>(const Problem&, const Machine&)> propose;
  // Set if it calls a vendor's library: loads that, and gives its version or throws DeviceError. A library
  // may refuse a problem, so only the tuner or a switch chooses such a solver.
  std::function<std::string()> library_version;
};

inline constexpr std::string_view kPlainSolver = "direct";

// The built-in ones, the plain one first, and then those that were added.
std::vector<Solver> all_solvers();

// Adds a solver for the whole process while it lives. Throws InputError if the name is taken.
class ScopedSolver {
 public:
  explicit ScopedSolver(Solver solver);
  ScopedSolver(const ScopedSolver&) = delete;
  ScopedSolver& operator=(const ScopedSolver&) = delete;
  ~ScopedSolver();

 private:
  std::string name_;
};

}  // namespace dg::gpu
