#include "engine/trim.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "ir/edit.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

Module import_up_to_cut(const Recipe& recipe, onnx::ValueNames* value_names, onnx::NodeKeys* node_keys) {
  onnx::ImportOptions options = recipe.import;
  options.outputs = recipe.cut;
  return onnx::import_model(*recipe.model, options, value_names, node_keys);
}

// The position of the instruction that gives the outputs.
int64_t last_kept(const Module& module, int64_t dropped) {
  int64_t last = std::ssize(module.instructions) - dropped - 1;
  while (last >= 0 && module.instructions[last]->types.empty()) --last;
  if (last < 0) {
    throw InputError() << "cannot trim " << dropped << " instructions from a program of "
                       << module.instructions.size();
  }
  return last;
}

void drop_instructions(Module& module, int64_t count) {
  auto& instructions = module.instructions;
  const int64_t last = last_kept(module, count);
  module.outputs = instructions[last]->results();
  instructions.erase(
      std::remove_if(instructions.begin() + last + 1, instructions.end(),
                     [](const auto& dropped) { return !dropped->template as<op::Parameter>(); }),
      instructions.end());
  tidy(module);
}

}  // namespace

Module import_trimmed(const Recipe& recipe, onnx::NodeKeys* node_keys) {
  Module module = import_up_to_cut(recipe, nullptr, node_keys);
  if (recipe.trim > 0) drop_instructions(module, recipe.trim);
  module.output_names.clear();
  for (size_t i = 0; i < module.outputs.size(); ++i) module.output_names.push_back(cat("output_", i));
  return module;
}

Recipe with_named_cut(Recipe recipe) {
  if (recipe.trim == 0) return recipe;
  onnx::ValueNames names;
  const Module module = import_up_to_cut(recipe, &names, nullptr);
  const auto asked = module.instructions.begin() + last_kept(module, recipe.trim);
  recipe.trim = 0;
  recipe.cut.clear();
  auto next = asked;
  for (; next != module.instructions.end() && recipe.cut.empty(); ++next) {
    for (const Value result : (*next)->results()) {
      if (names.contains(result)) recipe.cut.push_back(names.at(result));
    }
  }
  if (recipe.cut.empty())
    throw InputError() << "the cut lies inside " << (*asked)->place()
                       << ", and no named tensor follows; trim more";
  if (next != asked + 1 || recipe.cut.size() != (*asked)->types.size()) {
    log(LogLevel::kWarn, cat("the cut lies inside ", (*asked)->place(),
                             ", where a value has no name; it moves to '", join(recipe.cut, "', '"), "'"));
  }
  return recipe;
}

}  // namespace dg
