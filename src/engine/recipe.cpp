#include "engine/recipe.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.hpp"
#include "engine/quantizer.hpp"
#include "engine/range_probes.hpp"
#include "engine/specialization.hpp"
#include "engine/speculation.hpp"
#include "engine/trim.hpp"

namespace dg {

bool matches_node(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool Recipe::keeps_fp32(const Instruction& instruction) const {
  return std::ranges::any_of(instruction.origins, [&](const Origin& origin) {
    return std::ranges::any_of(
        passes.keep_fp32, [&](const std::string& pattern) { return matches_node(pattern, origin.name); });
  });
}

void set_switch(Switches& switches, std::string_view name, const std::string& value) {
  Switches added;
  add_switch(added, name, value);
  const SwitchScope scope(added);
  const std::vector<std::string> known = pass_names();
  for (const std::string& pass : switch_list("DISABLE_PASSES")) {
    if (std::ranges::count(known, pass) == 0) throw InputError() << unknown_pass_text(pass);
  }
  add_switch(switches, name, value);
}

Switches switches_of(const Recipe& recipe) {
  Switches own = recipe.compile.switches;
  own.insert(recipe.switches.begin(), recipe.switches.end());
  return current_switches(std::move(own));
}

Imported import_recipe(const Recipe& recipe) {
  if (!inputs_without_rank(recipe).empty()) return {};
  try {
    Imported imported;
    onnx::NodeKeys* keys = recipe.quantization ? &imported.node_keys : nullptr;
    imported.module = recipe.is_trimmed() && recipe.import.outputs.empty()
                          ? import_trimmed(recipe, keys)
                          : onnx::import_model(*recipe.model, recipe.import, nullptr, keys);
    return imported;
  } catch (const onnx::NeedsValue& need) {
    // Neither case could make progress.
    if (recipe.import.known_values.contains(need.value)) throw;
    if (recipe.import.outputs == std::vector{need.value} && !is_input(recipe, need.value)) throw;
    return {.needed_value = need.value};
  }
}

std::shared_ptr<const Executable> compile_module(Module module, const Recipe& recipe,
                                                 const ChosenTarget& target) {
  PassOptions passes = recipe.passes;
  passes.fast_math = recipe.compile.fast_math;
  passes.for_gpu = target.backend != "cpu";
  passes.float8_products = target.target->multiplies_float8();
  if (target.runs_passes()) return optimize_and_compile(std::move(module), passes, recipe.compile, target);
  return target.target->compile(std::move(module), recipe.compile);
}

std::shared_ptr<const Executable> compile_recipe(const Recipe& recipe, const ChosenTarget& target) {
  return compile_imported(import_recipe(recipe), recipe, target);
}

std::shared_ptr<const Executable> compile_imported(Imported imported, const Recipe& recipe,
                                                   const ChosenTarget& target) {
  if (!imported.module) return specialize_at_run_time(recipe, imported.needed_value, target);
  if (recipe.quantization) {
    const auto rewrite = recipe.quantization->is_measuring ? add_probes : quantize_layers;
    rewrite(*imported.module, imported.node_keys, recipe);
  }
  return compile_module(std::move(*imported.module), recipe, target);
}

}  // namespace dg
