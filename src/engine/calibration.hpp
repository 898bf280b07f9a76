#pragma once

#include <map>
#include <string>

#include "engine/program.hpp"

namespace dg {

// Runs a model in its own precision on sample inputs, and finds the ranges that its quantisation needs.
class Calibration {
 public:
  // The recipe's quantisation says which layers count; its ranges are not read.
  Calibration(const Recipe& recipe, const ChosenTarget& target);

  const Signature& signature() const { return program_.signature(); }
  // Throws InputError if the inputs do not suit the model, or give an activation that is not finite.
  void add(PortValues inputs);
  // Warns of the layers for which there is no usable range, and which so stay as they are.
  Quantization finish() const;

 private:
  Program program_;
  Quantization found_;
  std::map<std::string, std::string> layers_;  // their places, by key
};

}  // namespace dg
