#include "engine/recipe.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "engine/specialization.hpp"
#include "ir/edit.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

void trim(Module& module, int64_t count) {
  auto& instructions = module.instructions;
  int64_t kept = std::ssize(instructions) - count;
  while (kept > 0 && instructions[kept - 1]->types.empty()) --kept;
  if (kept <= 0) {
    throw InputError() << "cannot trim " << count << " instructions from a program of "
                       << instructions.size();
  }
  module.outputs = instructions[kept - 1]->results();
  module.output_names.clear();
  for (const Value& output : module.outputs) module.output_names.push_back(cat("output_", output.index));
  instructions.erase(
      std::remove_if(instructions.begin() + kept, instructions.end(),
                     [](const auto& dropped) { return !dropped->template as<op::Parameter>(); }),
      instructions.end());
  tidy(module);
}

}  // namespace

Imported import_recipe(const Recipe& recipe) {
  if (!inputs_without_rank(recipe).empty()) return {};
  try {
    Module module = onnx::import_model(*recipe.model, recipe.import);
    if (recipe.trim > 0) trim(module, recipe.trim);
    return {.module = std::move(module)};
  } catch (const onnx::NeedsValue& need) {
    // Neither case could make progress.
    if (recipe.import.known_values.contains(need.value)) throw;
    if (recipe.import.outputs == std::vector{need.value} && !is_input(recipe, need.value)) throw;
    return {.needed_value = need.value};
  }
}

std::shared_ptr<const Executable> compile_module(Module module, const Recipe& recipe,
                                                 const ChosenTarget& target) {
  if (target.runs_passes()) optimize(module, recipe.passes);
  return target.target->compile(std::move(module), recipe.compile);
}

std::shared_ptr<const Executable> compile_recipe(const Recipe& recipe, const ChosenTarget& target) {
  return compile_imported(import_recipe(recipe), recipe, target);
}

std::shared_ptr<const Executable> compile_imported(Imported imported, const Recipe& recipe,
                                                   const ChosenTarget& target) {
  if (imported.module) return compile_module(std::move(*imported.module), recipe, target);
  return specialize_at_run_time(recipe, imported.needed_value, target);
}

}  // namespace dg
