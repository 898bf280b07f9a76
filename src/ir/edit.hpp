#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "ir/dim_values.hpp"
#include "ir/module.hpp"

namespace dg {

// Calls `visit` for each instruction, and after it for those of its sub-modules.
void for_each_instruction(const Module& module, const std::function<void(const Instruction&)>& visit);

// Calls `visit` for the sizes in an instruction's attributes, input types and result types, and those of
// its sub-modules.
void for_each_dim(const Instruction& instruction, const std::function<void(const Dim&)>& visit);

// The symbols that an instruction or its sub-modules define. Those of an `if`'s branches are visible after
// it.
std::vector<Dim> defined_symbols(const Instruction& instruction);
// The input sizes of a module, and all that its instructions define.
std::vector<Dim> defined_symbols(const Module& module);
// The symbols that an instruction needs from elsewhere, oldest first.
std::vector<Dim> used_symbols(const Instruction& instruction);

// Applies `sizes` to the instruction and its sub-modules, and infers their types again. A symbol whose bound
// has changed is replaced by a new one, which is added to `sizes` for the instructions that follow.
void update_sizes(Instruction& instruction, Substitution& sizes);

// Makes a module valid after edits. It applies `sizes`, orders the instructions by their values and symbols,
// puts each check right after the last symbol it needs, and drops proved checks and whatever is unused.
// Throws InternalError on a cycle. Sub-modules get `sizes` but are not otherwise tidied.
// The symbols that it renews are added to `sizes`.
void tidy(Module& module, Substitution& sizes);
void tidy(Module& module);

// Only orders the instructions and the checks; nothing is dropped.
void reorder(Module& module);

// Appends a copy of `instruction` that reads `inputs`. It defines the same symbols as the original.
Instruction& append_copy(Module& into, const Instruction& instruction, Values inputs);

// Appends copies of the instructions of `body`, reading `arguments` for its parameters; returns its outputs.
Values inline_module(Module& into, const Module& body, const Values& arguments);

// For each value, the instructions that read it, once for each time they do. Null stands for an output.
using Users = std::unordered_map<Value, std::vector<Instruction*>>;
Users find_users(const Module& module);

}  // namespace dg
