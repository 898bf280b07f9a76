#include "targets/gpu/solvers/registry.hpp"

#include <algorithm>
#include <mutex>

#include "base/error.hpp"
#include "targets/gpu/solvers/built_in.hpp"

namespace dg::gpu {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<Solver> solvers = simple_solvers();

  Registry() {
    std::ranges::copy(tiled_solvers(), std::back_inserter(solvers));
    solvers.insert(solvers.end(),
                   {bulk_solver(), packed_solver(), decode_solver(), cudnn_solver(), cublas_solver()});
  }
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

Machine machine_of(const Compiler& compiler, const Device* device, const CompileOptions& options) {
  const std::string backend = device != nullptr ? device->info().backend : "sim";
  return {compiler.architecture(),
          backend == "sim" ? compiler.architecture().compute_units : device->info().compute_units,
          backend == "cuda", options.tf32};
}

std::vector<Candidate> Solver::candidates(const Problem& problem, const Machine& machine) const {
  if (problem.row_groups && !takes_row_groups) return {};
  const Propose& own = problem.attention ? propose_attention : propose;
  std::vector<Candidate> all = own ? own(problem, machine) : std::vector<Candidate>();
  if (problem.packed == nullptr || reads_packed) return all;
  // The widened weights are written, and read again.
  constexpr double kLaunch = 2;
  const double bytes =
      2 * problem.typically(problem.filters * problem.channels) * static_cast<double>(size_of(problem.dtype));
  for (Candidate& candidate : all)
    candidate.microseconds += kLaunch + (bytes / machine.architecture.memory_gb_per_s / 1e3);
  return all;
}

std::vector<Solver> all_solvers() {
  const std::scoped_lock lock(registry().mutex);
  return registry().solvers;
}

ScopedSolver::ScopedSolver(Solver solver) : name_(solver.name) {
  const std::scoped_lock lock(registry().mutex);
  std::vector<Solver>& solvers = registry().solvers;
  if (std::ranges::find(solvers, name_, &Solver::name) != solvers.end()) {
    throw InputError() << "there already is a solver called '" << name_ << "'";
  }
  solvers.push_back(std::move(solver));
}

ScopedSolver::~ScopedSolver() {
  const std::scoped_lock lock(registry().mutex);
  std::erase_if(registry().solvers, [&](const Solver& solver) { return solver.name == name_; });
}

}  // namespace dg::gpu
