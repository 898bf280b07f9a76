#include "engine/recipe.hpp"

#include "engine/specialization.hpp"
#include "engine/trim.hpp"

namespace dg {

Imported import_recipe(const Recipe& recipe) {
  if (!inputs_without_rank(recipe).empty()) return {};
  try {
    if (recipe.is_trimmed() && recipe.import.outputs.empty()) return {.module = import_trimmed(recipe)};
    return {.module = onnx::import_model(*recipe.model, recipe.import)};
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
