#pragma once

#include <functional>
#include <string>
#include <vector>

#include "onnx/node.hpp"

namespace dg::onnx {

// What Loop and Scan have in common: the node's graph "body" runs again and again.
struct Iteration {
  std::string label;  // tells it from other loops of the same node
  Dim trips;
  bool conditional = false;  // the body's first output says whether to go on
  std::vector<Datum> carried;
  // The body's inputs, from the number of the iteration and what is carried into it.
  std::function<std::vector<Datum>(Scope& body, Value number, std::vector<Datum> carried)> arguments;
};

// Gives the last carried data, and then the body's other outputs, each stacked along a new first axis.
// It makes a `loop` where it can, and otherwise a copy of the body for each iteration.
std::vector<Datum> iterate(const Node& node, const Iteration& iteration);

}  // namespace dg::onnx
