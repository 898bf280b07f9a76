#pragma once

#include <string>
#include <vector>

#include "verify/debug/parts.hpp"

namespace dg {

// A change of settings, and what it did to a part that fails.
struct Remedy {
  std::string change;  // as "without the solver fma:64x64x16_s2"
  std::string how;     // the switch or flag that makes it
  std::string blames;  // as "the solver fma:64x64x16_s2"; empty if it is too broad to blame anything
  bool cures = false;
};

// Tries the part without each of its solvers, in fp32, and without each pass and rule. The first remedy that
// cures it and blames something is the likeliest cause.
std::vector<Remedy> try_remedies(const PartChecker& checker, const Part& part, const PartOutcome& outcome);

// Tries the part with these nodes exempt from half precision.
Remedy try_keeping_fp32(const PartChecker& checker, const Part& part, const std::vector<size_t>& nodes);

}  // namespace dg
