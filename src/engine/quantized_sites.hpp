#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/recipe.hpp"

// Where quantisation needs a range. Calibration and the rewrite both start from here, so they agree.
namespace dg {

// An operand that is to be read in 8 bits: a layer's input, or one layer's result in a sum with another's.
struct Site {
  Instruction* reader;
  // The operand, then each value that it comes from by reshaping, transposing, padding or max pooling. All
  // can be rounded to the steps of the last.
  Values chain;
  // Its reader's node and its number in that node, which stay the same in every import of the model.
  std::string key;
  std::optional<Tensor> weights;  // in f32, if the reader is a layer
};

// Those of the module itself, in order, and not of its sub-modules. The recipe must have a quantisation.
std::vector<Site> find_sites(const Module& module, const onnx::NodeKeys& keys, const Recipe& recipe);

}  // namespace dg
