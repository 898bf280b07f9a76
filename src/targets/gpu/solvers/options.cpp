#include "targets/gpu/solvers/options.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/switches.hpp"

namespace dg::gpu {
namespace {

constexpr std::string_view kVendor = "vendor";

bool is_named(const Option& option, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return name == option.solver->name || name == option.name() || (name == kVendor && option.vendor());
  });
}

}  // namespace

std::string Option::name() const {
  return candidate.variant.empty() ? solver->name : solver->name + ':' + candidate.variant;
}

void Option::lower(PlanBuilder& plan, const Problem& problem, const Contraction& buffers,
                   RepackedConstants& repacked) const {
  candidate.lower({plan,
                   problem,
                   buffers,
                   {std::string(problem.instruction->op.name()), name(), buffers.fusion.origins},
                   repacked});
  plan.set_multiplications(problem.multiplication_factors());
}

SolverMenu::SolverMenu(Machine machine) : machine_(std::move(machine)) {}

Options SolverMenu::options(const Problem& problem) const {
  Options options;
  for (const Solver& solver : solvers_) {
    for (Candidate& candidate : solver.candidates(problem, machine_)) {
      Option option = {&solver, std::move(candidate)};
      if (!is_named(option, disabled_)) options.push_back(std::move(option));
    }
  }
  std::ranges::stable_sort(options, {}, [](const Option& option) { return option.candidate.microseconds; });
  const auto forced =
      std::ranges::find_if(options, [&](const Option& option) { return is_named(option, forced_); });
  if (forced != options.end()) return {*forced};
  if (std::ranges::all_of(options, &Option::vendor)) options.push_back(plain(problem));
  return options;
}

Option SolverMenu::plain(const Problem& problem) const {
  return {solvers_.data(), solvers_.front().candidates(problem, machine_).front()};
}

std::vector<std::string> SolverMenu::read_names(std::string_view switch_name) const {
  std::vector<std::string> known = {std::string(kVendor)};
  for (const Solver& solver : solvers_) known.push_back(solver.name);
  std::vector<std::string> names = switch_list(switch_name);
  for (const std::string& name : names) {
    if (std::ranges::find(known, name.substr(0, name.find(':'))) == known.end()) {
      throw InputError() << "DYNAGRAPH_" << switch_name << " names the unknown solver '" << name
                         << "'; the known ones are " << join(known);
    }
  }
  return names;
}

}  // namespace dg::gpu
