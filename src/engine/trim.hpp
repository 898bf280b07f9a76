#pragma once

#include "engine/recipe.hpp"

namespace dg {

// The module of a recipe that is trimmed. Its outputs are called output_0 and so on.
Module import_trimmed(const Recipe& recipe, onnx::NodeKeys* node_keys);

// The same recipe, with `cut` in place of `trim`, so that it no longer depends on the importer's
// instructions. A cut inside a node moves on to the next value that has a name, with a warning.
Recipe with_named_cut(Recipe recipe);

}  // namespace dg
