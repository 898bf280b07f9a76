#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/recipe.hpp"

// A module finds the ranges of its own activations, so that calibration runs at a target's speed.
namespace dg {

// Adds outputs that give the range at each site of the module, and of its branches and loops.
void add_probes(Module& module, const onnx::NodeKeys& keys, const Recipe& recipe);

struct Reading {
  std::string key;
  std::string place;  // of the site's reader
  bool is_layer = false;
  ValueRange range;  // its ends may be infinite or NaN
};

// From the results of one run of such a module, on the host.
std::vector<Reading> read_probes(std::span<const Tensor> results);

}  // namespace dg
