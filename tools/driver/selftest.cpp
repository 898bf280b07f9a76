#include "verify/selftest.hpp"

#include <sys/utsname.h>

#include <iostream>

#include "base/switches.hpp"
#include "commands.hpp"
#include "engine/version.hpp"
#include "load.hpp"
#include "speed_table.hpp"
#include "targets/gpu/device/device.hpp"
#include "targets/gpu/solvers/registry.hpp"

namespace dg::driver {
namespace {

void print_versions(const ChosenTarget& chosen) {
  utsname system{};
  uname(&system);
  std::cout << "dynagraph " << version() << " on " << system.sysname << ' ' << system.release << ", "
            << system.machine << "\nTarget: " << chosen.target->description() << '\n';
  if (chosen.device) std::cout << "Versions: " << chosen.device->info().versions << '\n';
  if (!code_switches().empty()) std::cout << "Switches: " << code_switches() << '\n';
  std::cout << '\n';
}

}  // namespace

ExitStatus selftest_command(const CommandLine& line) {
  const std::string name = target_name(line);
  const ChosenTarget chosen = open_target(name.empty() ? "auto" : name);
  SelftestPlan plan{.only = line.words("--only")};
  plan.options.threads = thread_count(line).value_or(0);
  plan.tunes = chosen.backend == "cuda" || chosen.backend == "hip";
  if (plan.tunes || chosen.backend == "sim") {
    for (const gpu::Solver& solver : gpu::all_solvers())
      plan.solvers.push_back({solver.name, solver.library_version});
  }
  print_versions(chosen);
  const bool passed = selftest(*chosen.target, plan, std::cout);
  if (line.has("--bench")) write_speed_table(chosen, plan.options, std::cout);
  return passed ? kDone : kResultsDiffer;
}

}  // namespace dg::driver
