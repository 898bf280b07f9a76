#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "targets/gpu/codegen/element_writer.hpp"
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

// A contraction fusion whose parameters have their buffers.
struct Contraction {
  const Instruction& fusion;
  const Bindings& bindings;
  BufferId result;
};

// An operand in its buffer.
struct Stored {
  BufferId buffer;
  Matrices at;
};

// Where a candidate adds its steps.
struct Site {
  PlanBuilder& plan;
  const Problem& problem;
  const Contraction& buffers;
  StepInfo info;
  RepackedConstants& repacked;

  BufferId buffer_of(Value source) const;
  Stored stored(const Operand& operand) const { return {buffer_of(operand.source), operand.at}; }
  // The weights as [filters, depth], or as [depth, filters]. This adds a step if they must be copied for
  // that.
  Stored weights(bool filters_last) const;
  BufferId bias() const;
  // The buffer, or a copy if its address varies, for a step that needs its address before the run.
  BufferId at_fixed_address(BufferId buffer) const;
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

using Propose = std::function<std::vector<Candidate>(const Problem&, const Machine&)>;

struct Solver {
  std::string name;
  // For a convolution or a matrix product. Gives nothing for a problem that it does not take.
  Propose propose;
  // Set if it calls a vendor's library: loads that, and gives its version or throws DeviceError. A library
  // may refuse a problem, so only the tuner or a switch chooses such a solver.
  std::function<std::string()> library_version;
  // Set if it also takes attention.
  Propose propose_attention;
  bool takes_row_groups = false;
  bool reads_packed = false;
  bool compiles_slowly = false;

  std::vector<Candidate> candidates(const Problem& problem, const Machine& machine) const;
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
