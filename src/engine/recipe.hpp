#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/quantization.hpp"
#include "engine/targets.hpp"
#include "onnx/import.hpp"
#include "passes/pipeline.hpp"
#include "runtime/target.hpp"

namespace dg {

// All that decides what a program computes. The same recipe can be compiled for any target.
struct Recipe {
  bool is_trimmed() const { return trim > 0 || !cut.empty(); }
  // Whether a pattern of `passes.keep_fp32` matches one of its nodes.
  bool keeps_fp32(const Instruction& instruction) const;

  std::shared_ptr<const onnx::Model> model;
  onnx::ImportOptions import;
  // Ends the model at these ONNX values, if any.
  std::vector<std::string> cut;
  // Then drops this many instructions from the end; the last one left gives the outputs.
  int64_t trim = 0;
  // It comes before the passes, on every target.
  std::optional<Quantization> quantization;
  PassOptions passes;
  CompileOptions compile;
  // Where its users want results unless they say otherwise.
  Memory results = Memory::kHost;
  // Given with the model. They win over the environment, and those in `compile` over them.
  Switches switches;
};

bool matches_node(const std::string& pattern, const std::string& name);

// As `add_switch`, but also refuses the name of a pass that does not exist.
void set_switch(Switches& switches, std::string_view name, const std::string& value);

// What a program of this recipe reads, if it is begun now.
Switches switches_of(const Recipe& recipe);

// A recipe's module, or the reason why there is none until the inputs are known.
struct Imported {
  std::optional<Module> module;
  // The ONNX value on whose contents a rank or an axis depends. If this is empty too, an input has no rank.
  std::string needed_value;
  onnx::NodeKeys node_keys;  // only if the recipe has a quantisation
};

Imported import_recipe(const Recipe& recipe);

// Runs the passes, if the target takes them, and compiles.
std::shared_ptr<const Executable> compile_module(Module module, const Recipe& recipe,
                                                 const ChosenTarget& target);

// Imports and compiles. Where there is no module yet, the result does so as it runs, once for each variant.
std::shared_ptr<const Executable> compile_recipe(const Recipe& recipe, const ChosenTarget& target);
std::shared_ptr<const Executable> compile_imported(Imported imported, const Recipe& recipe,
                                                   const ChosenTarget& target);

}  // namespace dg
