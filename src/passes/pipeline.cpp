#include "passes/pipeline.hpp"

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/switches.hpp"
#include "base/threads.hpp"
#include "fusion/fusion.hpp"
#include "ir/edit.hpp"
#include "ir/text.hpp"
#include "ir/verifier.hpp"
#include "passes/extra_rule.hpp"
#include "passes/mixed_precision.hpp"
#include "passes/rules/rules.hpp"

namespace dg {
namespace {

struct Pass {
  std::string name;
  Rules rules;
  // Its rules stay on in the later passes, to clean up after those.
  bool lasting = false;
  // Work that is not a rule; it comes before the rules.
  void (*transform)(Module&, const PassOptions&) = nullptr;
  bool (*applies)(const PassOptions&) = nullptr;
};

Rules all_of(std::initializer_list<Rules> lists) {
  Rules all;
  for (const Rules& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

bool is_for_gpu(const PassOptions& options) { return options.for_gpu; }
bool has_float8(const PassOptions& options) { return options.float8_products; }
bool is_fast_gpu(const PassOptions& options) { return options.for_gpu && options.fast_math; }

const std::vector<Pass>& passes() {
  using namespace rules;
  static const std::vector<Pass> all = {
      {.name = "simplify",
       .rules = all_of({folding(), algebra(), movement(), indexing(), control(), loops()}),
       .lasting = true},
      {.name = "transformers", .rules = attention()},
      {.name = "layout", .rules = layout(), .lasting = true},
      {.name = "early_stop", .rules = limit()},
      {.name = "masks", .rules = masks()},
      {.name = "selection", .rules = selection()},
      {.name = "fewer_rows", .rules = all_of({gather_early(), threshold()})},
      {.name = "segments", .rules = siblings()},
      {.name = "epilogue", .rules = contraction()},
      {.name = "wider_products", .rules = merged_products()},
      {.name = "routing", .rules = experts(), .applies = is_for_gpu},
      {.name = "quantized", .rules = quantized()},
      {.name = "stored_codes", .rules = stored_codes()},
      {.name = "float8", .rules = float8_operands(), .applies = has_float8},
      {.name = "requantization", .rules = requantization(), .applies = is_fast_gpu},
      {.name = "packing", .rules = packed_weights(), .applies = is_for_gpu},
      {.name = "cells", .rules = cells(), .applies = is_for_gpu},
      {.name = "mixed_precision", .transform = use_mixed_precision},
      {.name = "wider_pixels", .rules = folded_strides(), .applies = is_for_gpu},
      {.name = "finish", .rules = unit_transposes()},
  };
  return all;
}

struct ExtraRules {
  std::mutex mutex;
  std::vector<const ExtraRule*> all;
};

ExtraRules& registry() {
  static ExtraRules instance;
  return instance;
}

bool contains(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

std::vector<std::string> disabled_names() {
  std::vector<std::string> disabled = switch_list("DISABLE_PASSES");
  if (disabled.empty()) return disabled;
  const std::vector<std::string> known = pass_names();
  for (const std::string& name : disabled) {
    if (!contains(known, name)) log(LogLevel::kWarn, unknown_pass_text(name));
  }
  return disabled;
}

// Rules count a value's uses, so unused instructions would hold them back.
void drop_unused(Module& module) {
  for (const auto& instruction : module.instructions)
    std::ranges::for_each(instruction->modules, drop_unused);
  tidy(module);
}

void run_pass(const Pass& pass, const Rules& rules, Module& module, const PassOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  try {
    if (pass.transform != nullptr) pass.transform(module, options);
    apply_rules(module, rules);
    verify(module);
  } catch (Error& error) {
    error.prepend(cat("in the pass '", pass.name, "'"));
    throw;
  }
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  if (switch_on("TIME_PASSES")) {
    trace(cat("pass ", pass.name, ": ", std::fixed, std::setprecision(1), taken.count(), " ms, ",
              module.instructions.size(), " instructions"));
  }
  if (switch_on("TRACE_PASSES")) {
    trace(cat("after the pass ", pass.name, ":\n", to_text(module, {.most_elements = 8})));
  }
}

}  // namespace

ExtraRule::ExtraRule(Rule rule, std::string pass) : rule_(std::move(rule)), pass_(std::move(pass)) {
  if (std::ranges::find(passes(), pass_, &Pass::name) == passes().end()) {
    throw InputError() << "cannot add the rule '" << rule_.name << "': there is no pass '" << pass_ << "'";
  }
  const std::scoped_lock lock(registry().mutex);
  registry().all.push_back(this);
}

ExtraRule::~ExtraRule() {
  const std::scoped_lock lock(registry().mutex);
  std::erase(registry().all, this);
}

Rules extra_rules(std::string_view pass) {
  const std::scoped_lock lock(registry().mutex);
  Rules rules;
  for (const ExtraRule* extra : registry().all) {
    if (extra->pass_ == pass) rules.push_back(extra->rule_);
  }
  return rules;
}

void optimize(Module& module, const PassOptions& options) {
  // Reordering and rounding the weights is much of a start. On the CPU, the threads are the user's to give.
  const ScopedThreads threads(options.for_gpu ? threads_for_memory() : 1);
  const std::vector<std::string> disabled = disabled_names();
  drop_unused(module);
  Rules lasting;
  for (const Pass& pass : passes()) {
    if (contains(disabled, pass.name) || (pass.applies != nullptr && !pass.applies(options))) continue;
    Rules rules = all_of({extra_rules(pass.name), lasting, pass.rules});
    std::erase_if(rules, [&](const Rule& rule) { return contains(disabled, rule.name); });
    run_pass(pass, rules, module, options);
    if (pass.lasting) lasting = all_of({lasting, pass.rules});
  }
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const Pass& pass : passes()) {
    names.push_back(pass.name);
    for (const Rule& rule : all_of({extra_rules(pass.name), pass.rules})) {
      if (!contains(names, rule.name)) names.push_back(rule.name);
    }
  }
  names.insert(names.end(), FusionOptions::kNames.begin(), FusionOptions::kNames.end());
  return names;
}

std::string unknown_pass_text(const std::string& name) {
  const std::vector<std::string> known = pass_names();
  const std::string nearest = nearest_word(name, known);
  return cat("DISABLE_PASSES: there is no pass or rule '", name, "'; ",
             nearest.empty() ? "the names are " + join(known) : "did you mean '" + nearest + "'?");
}

}  // namespace dg
