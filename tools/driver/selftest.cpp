#include "verify/selftest.hpp"

#include <sys/utsname.h>

#include <iostream>

#include "base/switches.hpp"
#include "commands.hpp"
#include "engine/version.hpp"
#include "load.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/solvers/registry.hpp"

namespace dg::driver {
namespace {

void print_versions(const ChosenTarget& chosen) {
  utsname system{};
  uname(&system);
  std::cout << "dynagraph " << version() << " on " << system.sysname << ' ' << system.release << ", "
            << system.machine << "\nTarget: " << chosen.target->description() << '\n';
  for (const gpu::BackendStatus& status : gpu::survey_backends()) {
    for (const gpu::DeviceInfo& device : status.devices) {
      if (device.backend == chosen.backend && device.ordinal == chosen.ordinal) {
        std::cout << "Versions: " << device.versions << '\n';
      }
    }
  }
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
  return selftest(*chosen.target, plan, std::cout) ? kDone : kResultsDiffer;
}

}  // namespace dg::driver
