#include "verify/debug/steps.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "runtime/statistics.hpp"

namespace dg {
namespace {

constexpr double kLargestF16 = 65504;

struct Fingerprint {
  StepInfo step;
  uint64_t hash = 0;
};

// The steps before a fault are still of use.
void observe(const Program& program, const std::vector<Tensor>& inputs,
             const std::function<void(const StepReport&)>& observer) try {
  program.run(inputs, {.observer = observer});
} catch (const RunError& fault) {
  log(LogLevel::kInfo, cat("a run step by step failed: ", fault.what()));
}

std::vector<Fingerprint> fingerprints(const Program& program, const std::vector<Tensor>& inputs) {
  std::vector<Fingerprint> all;
  observe(program, inputs, [&](const StepReport& report) {
    uint64_t hash = 0;
    for (const Tensor& result : report.results())
      hash = hash_combine(hash, hash_bytes(result.data(), result.bytes()));
    all.push_back({report.step, hash});
  });
  return all;
}

// A later step may vary in one run and an earlier one only in the next, so all the runs are made.
std::optional<StepInfo> first_varying_step(const Program& program, const std::vector<Tensor>& inputs,
                                           int64_t runs) {
  const std::vector<Fingerprint> first = fingerprints(program, inputs);
  auto earliest = first.end();
  for (int64_t run = 2; run <= runs; ++run) {
    const std::vector<Fingerprint> other = fingerprints(program, inputs);
    earliest = std::ranges::mismatch(first.begin(), earliest, other.begin(), other.end(), {},
                                     &Fingerprint::hash, &Fingerprint::hash)
                   .in1;
  }
  return earliest == first.end() ? std::nullopt : std::optional(earliest->step);
}

// 0 for a tensor that is meant to hold infinities, as a mask may be.
double magnitude_of(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return 0;
  const Statistics found = statistics_of(tensor);
  return found.infinities > 0 ? 0 : std::fmax(-found.min, found.max);
}

bool overflows(const PartChecker& checker, const std::string& name) {
  return magnitude_of(checker.expected(name)) > kLargestF16;
}

// Only what a step stores is rounded, so of its nodes' values the last that is too large is the one.
std::optional<NodeList::Result> too_large_in(const PartChecker& checker, const StepInfo& step) {
  std::optional<NodeList::Result> found;
  for (const NodeList::Result& result : checker.nodes().results()) {
    const bool is_involved = std::ranges::any_of(step.origins, [&](const Origin& origin) {
      return origin == checker.nodes().origin(result.node) ||
             (result.last_reader < checker.nodes().size() &&
              origin == checker.nodes().origin(result.last_reader));
    });
    if (is_involved && overflows(checker, result.name)) found = result;
  }
  return found;
}

// From the first node that leads up to `result` through values that are too large, to the last reader of any.
std::vector<size_t> nodes_out_of_range(const PartChecker& checker, const NodeList::Result& result) {
  const NodeList& nodes = checker.nodes();
  std::set<std::string_view> large;
  for (const NodeList::Result& other : nodes.results()) {
    if (overflows(checker, other.name)) large.insert(other.name);
  }
  std::set<std::string_view> reached = {result.name};
  std::set<size_t> found;
  const auto visit = [&](size_t position) {
    std::vector<std::string_view> names = nodes[position].uses();
    names.insert(names.end(), nodes[position].outputs.begin(), nodes[position].outputs.end());
    std::erase_if(names, [&](std::string_view name) { return !large.contains(name); });
    if (std::ranges::find_first_of(names, reached) == names.end()) return;
    reached.insert(names.begin(), names.end());
    found.insert(position);
  };
  for (size_t position = result.node + 1; position-- > 0;) visit(position);
  for (size_t position = *found.begin(); position < nodes.size(); ++position) visit(position);
  return {found.begin(), found.end()};
}

}  // namespace

std::string nodes_text(const Origins& nodes) {
  constexpr size_t kMostShown = 4;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(nodes.size(), kMostShown); ++i)
    shown.push_back(cat(nodes[i].type, " '", nodes[i].name, "'"));
  return cat(join(shown),
             nodes.size() > shown.size() ? cat(" and ", nodes.size() - shown.size(), " more") : "");
}

std::string describe(const StepInfo& step) {
  return cat(step.name, step.solver.empty() ? "" : " by the solver ", step.solver,
             step.origins.empty() ? "" : ", for ", nodes_text(step.origins));
}

std::optional<Variation> find_variation(const Program& program, std::vector<Tensor> inputs, int64_t runs) {
  constexpr int64_t kFewestStepwise = 4;
  for (Tensor& input : inputs) input = program.target().target->to_target(input);
  const std::vector<Tensor> first = program.run(inputs);
  for (int64_t run = 2; run <= runs; ++run) {
    if (std::ranges::equal(program.run(inputs), first, identical)) continue;
    // The longer it took to show, the rarer it is.
    return Variation{run, first_varying_step(program, inputs, std::max(2 * run, kFewestStepwise))};
  }
  return std::nullopt;
}

std::optional<Overflow> first_overflow(const PartChecker& checker) {
  std::optional<NodeList::Result> found;
  observe(checker.program(), checker.inputs(), [&](const StepReport& report) {
    const auto has_infinity = [](const Tensor& result) { return statistics_of(result).infinities > 0; };
    if (!found && std::ranges::any_of(report.results(), has_infinity))
      found = too_large_in(checker, report.step);
  });
  if (!found) return std::nullopt;
  return Overflow{*found, magnitude_of(checker.expected(found->name)), nodes_out_of_range(checker, *found)};
}

}  // namespace dg
