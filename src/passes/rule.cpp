#include "passes/rule.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/stop.hpp"
#include "base/switches.hpp"
#include "ir/edit.hpp"
#include "ir/ops/movement.hpp"

namespace dg {
namespace {

// Far beyond what rules that come to rest need.
constexpr int64_t kMostSweeps = 200;
constexpr int64_t kMostRewritesPerInstruction = 50;
constexpr int64_t kSpareRewrites = 5000;

int64_t instruction_count(const Module& module) {
  int64_t count = 0;
  for_each_instruction(module, [&](const Instruction& /*one*/) { ++count; });
  return count;
}

class Engine {
 public:
  Engine(const Rules& rules, int64_t instructions)
      : rules_(rules), most_rewrites_(kSpareRewrites + kMostRewritesPerInstruction * instructions) {}

  bool run(Module& module) {
    for (int64_t sweeps = 0; sweeps < kMostSweeps; ++sweeps) {
      const size_t declined_before = declines_.size();
      if (!sweep(module)) return sweeps > 0;
      declines_.resize(declined_before);
    }
    throw endless(*last_fired_);
  }

  // Only those of the last sweep: a rule often declines until another has done its part.
  const std::vector<std::string>& declines() const { return declines_; }

 private:
  // Visits the instructions in order, and a rewrite's new ones right after it, so one sweep can carry a
  // change through the whole module.
  bool sweep(Module& module) {
    const int64_t before = rewrites_;
    Graph graph(module, sizes_);
    std::vector<Instruction*> stack = graph.instructions();
    std::ranges::reverse(stack);
    while (!stack.empty()) {
      Instruction& instruction = *stack.back();
      stack.pop_back();
      if (!graph.is_live(instruction)) continue;
      const size_t first_new = module.instructions.size();
      visit(graph, instruction);
      for (size_t i = module.instructions.size(); i > first_new; --i) {
        stack.push_back(module.instructions[i - 1].get());
      }
    }
    if (rewrites_ == before) return false;
    graph.finish();
    return true;
  }

  void visit(Graph& graph, Instruction& instruction) {
    check_stop();
    graph.refresh(instruction);
    for (Module& inner : instruction.modules) {
      if (run(inner)) graph.refresh(instruction);
    }
    for (const Rule* rule : rules_for(instruction.op.kind())) {
      const auto attempt = [&](const match::Match& match) { return try_rule(graph, *rule, match); };
      if (match::find(rule->pattern, instruction, attempt)) return;
    }
  }

  const std::vector<const Rule*>& rules_for(const OpKind& kind) {
    const auto [entry, is_new] = by_root_.try_emplace(&kind);
    if (!is_new) return entry->second;
    for (const Rule& rule : rules_) {
      if (rule.pattern.kind == nullptr || rule.pattern.kind == &kind) entry->second.push_back(&rule);
    }
    return entry->second;
  }

  bool try_rule(Graph& graph, const Rule& rule, const match::Match& match) {
    auto& instructions = graph.module().instructions;
    const size_t first_new = instructions.size();
    Rewriter rewriter(graph, match.root);
    try {
      Rewrite rewrite = rule.action(rewriter, match);
      if (rewrite.declined) {
        instructions.resize(first_new);
        if (trace_level_ >= 2 && !rewrite.reason.empty()) {
          declines_.push_back(cat(describe(rule, match.root), ": declined, because ", rewrite.reason));
        }
        return false;
      }
      rewriter.replace(match.root, std::move(rewrite));
      commit(rewriter, first_new);
    } catch (const SizeOverflow& error) {
      throw ModelError() << match.root.place() << ": " << error.what();
    } catch (const InputError& error) {  // a tensor that it folds is too large to exist
      throw ModelError() << match.root.place() << ": " << error.what();
    } catch (const Error& error) {
      throw InternalError() << "the rule '" << rule.name << "' failed at " << match.root.place() << ": "
                            << error.what();
    }
    if (trace_level_ >= 1) trace(describe(rule, match.root) + ": rewritten");
    count(rule);
    return true;
  }

  static void commit(Rewriter& rewriter, size_t first_new) {
    Graph& graph = rewriter.graph;
    const auto& instructions = graph.module().instructions;
    for (auto& [old, with] : rewriter.others) replace_symbols(graph, *old, with);
    for (auto& [old, with] : rewriter.others) keep_types(rewriter, *old, with);
    for (size_t i = first_new; i < instructions.size(); ++i) graph.adopt(*instructions[i]);
    for (const auto& [old, with] : rewriter.others) {
      for (size_t i = 0; i < with.results.size(); ++i) {
        if (with.results[i]) graph.replace_uses(old->result(i), with.results[i]);
      }
    }
    remove_replaced(rewriter);
    for (size_t i = instructions.size(); i > first_new; --i) {
      if (graph.is_garbage(*instructions[i - 1])) graph.remove(*instructions[i - 1]);
    }
  }

  // One of them may be read, through others, until another has gone.
  static void remove_replaced(Rewriter& rewriter) {
    for (const auto& [old, with] : rewriter.others) {
      if (rewriter.graph.is_unused(*old)) rewriter.graph.remove(*old);
    }
    for (const auto& [old, with] : rewriter.others) rewriter.graph.remove(*old);
  }

  static void replace_symbols(Graph& graph, const Instruction& old, const Rewrite& with) {
    const std::vector<Dim> symbols = defined_symbols(old);
    if (with.symbols.size() != symbols.size() || with.results.size() != old.types.size()) {
      throw InternalError() << "it must replace each result and each symbol of " << old.place();
    }
    for (size_t i = 0; i < symbols.size(); ++i) graph.replace_symbol(symbols[i], with.symbols[i]);
  }

  // Sizes that are equal may be spelled differently, and the users' types depend on the spelling.
  static void keep_types(Rewriter& rewriter, const Instruction& old, Rewrite& with) {
    const auto spelled_alike = [&](const Dim& a, const Dim& b) {
      return a == b || rewriter.graph.current(a) == rewriter.graph.current(b);
    };
    for (size_t i = 0; i < with.results.size(); ++i) {
      Value& result = with.results[i];
      if (!result) continue;
      const TensorType& type = old.types[i];
      if (result.dtype() != type.dtype || result.rank() != type.rank()) {
        throw InternalError() << "it gives " << result.type() << " in place of " << type;
      }
      if (std::ranges::equal(result.shape(), type.shape, spelled_alike)) continue;
      result = rewriter.add_instruction(op::Reshape{type.shape}, {result}).result();
    }
  }

  static std::string describe(const Rule& rule, const Instruction& root) {
    return cat("rule ", rule.name, " at ", root.op.name(), " of ", root.place());
  }

  void count(const Rule& rule) {
    last_fired_ = &rule;
    if (++fired_[&rule] > fired_[busiest_]) busiest_ = &rule;
    if (++rewrites_ > most_rewrites_) throw endless(*busiest_);
  }

  static InternalError endless(const Rule& rule) {
    return InternalError() << "the rule '" << rule.name
                           << "' keeps firing; skip it with DYNAGRAPH_DISABLE_PASSES=" << rule.name;
  }

  const Rules& rules_;
  const int64_t most_rewrites_;
  const int64_t trace_level_ = switch_number("TRACE_MATCHES");
  std::unordered_map<const OpKind*, std::vector<const Rule*>> by_root_;
  Substitution sizes_;
  std::vector<std::string> declines_;
  int64_t rewrites_ = 0;
  std::map<const Rule*, int64_t> fired_;
  const Rule* last_fired_ = nullptr;
  const Rule* busiest_ = nullptr;
};

}  // namespace

Value Rewriter::rebuild(const Instruction& original, const Op& op, Values inputs) {
  Origins own = std::exchange(origins, original.origins);
  const Value result = add(op, std::move(inputs));
  origins = std::move(own);
  return result;
}

void apply_rules(Module& module, const Rules& rules) {
  Engine engine(rules, instruction_count(module));
  engine.run(module);
  std::ranges::for_each(engine.declines(), trace);
}

}  // namespace dg
