#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/builder.hpp"
#include "ir/matcher.hpp"
#include "passes/graph.hpp"

namespace dg {

// What takes the place of an instruction, or why nothing does.
struct Rewrite {
  Rewrite() = default;
  Rewrite(Value result) : results{result} {}              // NOLINT(google-explicit-constructor)
  Rewrite(Values results, std::vector<Dim> symbols = {})  // NOLINT(google-explicit-constructor)
      : results(std::move(results)), symbols(std::move(symbols)) {}

  Values results;            // one for each result; it may be null if the rewrite leaves that result unused
  std::vector<Dim> symbols;  // the value of each symbol that the instruction defines
  bool declined = false;
  std::string_view reason;
};

// `reason` is a literal, for TRACE_MATCHES. Without one, the instruction is simply not what the rule is
// about.
inline Rewrite decline(std::string_view reason = {}) {
  Rewrite rewrite;
  rewrite.declined = true;
  rewrite.reason = reason;
  return rewrite;
}

// What an action builds with. New instructions get the origins of the matched one. If the action declines,
// all that it did is undone.
class Rewriter : public Builder {
 public:
  Rewriter(Graph& graph, const Instruction& root)
      : Builder(graph.module(), OnImpossible::kCheckAtRunTime), graph(graph) {
    origins = root.origins;
  }

  // New instructions also stand for the ONNX nodes of this one.
  void absorb(const Instruction& instruction) { merge_origins(origins, instruction.origins); }
  // An instruction like `original`, with its origins, that has another operator or other inputs.
  Value rebuild(const Instruction& original, const Op& op, Values inputs);
  // Replaces a further instruction, before the matched one.
  void replace(Instruction& instruction, Rewrite with) { others.emplace_back(&instruction, std::move(with)); }

  Graph& graph;
  std::vector<std::pair<Instruction*, Rewrite>> others;
};

struct Rule {
  std::string name;  // rules that do one job together share it
  match::Pattern pattern;
  std::function<Rewrite(Rewriter&, const match::Match&)> action;
};

using Rules = std::vector<Rule>;

// Applies the rules, the earlier first, to the module and its sub-modules until none fires. Throws
// InternalError, naming the rule, if they never come to rest.
void apply_rules(Module& module, const Rules& rules);

}  // namespace dg
