#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "runtime/target.hpp"

namespace dg {

struct SelftestSolver {
  std::string name;
  // Set for a vendor's library, which may be missing and may refuse a problem.
  std::function<std::string()> library_version;
};

struct SelftestPlan {
  std::vector<SelftestSolver> solvers;  // each is forced in turn
  bool tunes = false;                   // the solvers are also left to the tuner
  std::vector<std::string> only;        // the rows to run; all if empty
  CompileOptions options;
};

// Checks the target against the reference with the list of cases. It writes a Markdown table a row at a time,
// so that a crash shows how far it came, and then the failures. Returns whether there were none.
bool selftest(const Target& target, const SelftestPlan& plan, std::ostream& out);

}  // namespace dg
