#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/recipe.hpp"

namespace dg {

// The positions of the inputs whose rank neither the model nor the options give, sequences among them.
std::vector<size_t> inputs_without_rank(const Recipe& recipe);
bool is_input(const Recipe& recipe, const std::string& value);

// A program whose every run first finds the contents of `value` or, if that is empty, the missing ranks of
// the inputs. It compiles one variant for each answer. Its `module` is empty.
std::shared_ptr<const Executable> specialize_at_run_time(const Recipe& recipe, const std::string& value,
                                                         const ChosenTarget& target);

}  // namespace dg
