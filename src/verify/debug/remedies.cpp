#include "verify/debug/remedies.hpp"

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "base/switches.hpp"

namespace dg {
namespace {

// Tries the part with `added` appended to a switch's list.
Remedy try_disabling(const PartChecker& checker, const Part& part, std::string_view name,
                     const std::string& added, const std::string& what) {
  std::vector<std::string> list = switch_list(name);
  list.push_back(added);
  const ScopedSwitch disabled(name, join(list, ","));
  return {"without " + what, cat("DYNAGRAPH_", name, '=', join(list, ",")), what,
          !checker.check(part).failed};
}

std::optional<Remedy> try_fp32(const PartChecker& checker, const Part& part) {
  Recipe settings = checker.program().recipe();
  if (!settings.passes.half && !settings.compile.tf32) return std::nullopt;
  const std::string rounded = settings.passes.half ? cat(*settings.passes.half) : "tf32";
  settings.passes = {};
  settings.compile.tf32 = false;
  return Remedy{"in fp32", "", "rounding to " + rounded, !checker.check(part, settings).failed};
}

// A rule comes after its pass, and after those that prepare its pattern. So the last is the most likely.
std::vector<Remedy> try_passes(const PartChecker& checker, const Part& part) {
  std::vector<std::string> names = pass_names();
  const bool cures = try_disabling(checker, part, "DISABLE_PASSES", join(names, ","), "").cures;
  std::vector<Remedy> remedies = {{.change = "without any pass", .cures = cures}};
  if (!cures) return remedies;
  std::ranges::reverse(names);
  for (const std::string& name : names) {
    Remedy remedy = try_disabling(checker, part, "DISABLE_PASSES", name, "the rewrite " + name);
    if (remedy.cures) remedies.push_back(std::move(remedy));
  }
  return remedies;
}

// For a user to paste into a shell, whatever the model calls its nodes.
std::string quoted(const std::string& word) {
  return '\'' + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + '\'';
}

}  // namespace

std::vector<Remedy> try_remedies(const PartChecker& checker, const Part& part, const PartOutcome& outcome) {
  std::vector<Remedy> remedies;
  if (!checker.program().target().runs_passes()) return remedies;
  // Only targets with device memory have a choice of solvers.
  if (checker.program().target().holds) {
    for (const std::string& solver : solvers_of(outcome.steps))
      remedies.push_back(try_disabling(checker, part, "DISABLE_SOLVERS", solver, "the solver " + solver));
  }
  if (const std::optional<Remedy> remedy = try_fp32(checker, part)) remedies.push_back(*remedy);
  // Passes decide which solvers apply and what is rounded, so they would take the blame for those too.
  if (std::ranges::any_of(remedies, &Remedy::cures)) return remedies;
  std::ranges::move(try_passes(checker, part), std::back_inserter(remedies));
  return remedies;
}

Remedy try_keeping_fp32(const PartChecker& checker, const Part& part, const std::vector<size_t>& nodes) {
  Recipe settings = checker.program().recipe();
  for (const size_t node : nodes) settings.passes.keep_fp32.push_back(checker.nodes()[node].name);
  std::string flag = "--keep-fp32";
  for (const std::string& pattern : settings.passes.keep_fp32) flag += ' ' + quoted(pattern);
  return {cat("with ", nodes.size(), " nodes in fp32"), flag, "", !checker.check(part, settings).failed};
}

}  // namespace dg
