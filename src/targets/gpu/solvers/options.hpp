#pragma once

#include <string>
#include <vector>

#include "targets/gpu/solvers/registry.hpp"

namespace dg::gpu {

// A candidate, and the solver that proposed it.
struct Option {
  const Solver* solver = nullptr;
  Candidate candidate;

  bool vendor() const { return solver->library_version != nullptr; }
  // As mma:128x64x32_s3.
  std::string name() const;
  void lower(PlanBuilder& plan, const Problem& problem, const Contraction& buffers,
             RepackedConstants& repacked) const;
};

using Options = std::vector<Option>;

// The solvers as the switches leave them. It outlives its options.
class SolverMenu {
 public:
  // Throws InputError if a switch names an unknown solver.
  explicit SolverMenu(Machine machine);

  // Never empty; by rising estimate. If a forced solver takes the problem, its best candidate is the only
  // one.
  Options options(const Problem& problem) const;
  Option plain(const Problem& problem) const;

 private:
  std::vector<std::string> read_names(std::string_view switch_name) const;

  Machine machine_;
  std::vector<Solver> solvers_ = all_solvers();
  std::vector<std::string> forced_ = read_names("FORCE_SOLVERS");
  std::vector<std::string> disabled_ = read_names("DISABLE_SOLVERS");
};

}  // namespace dg::gpu
