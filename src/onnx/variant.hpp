#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "onnx/import.hpp"

// Models that differ from their file in what they take.
namespace dg::onnx {

// Where the inputs of a run are other than one tensor for each of ModelInfo's.
struct InputForm {
  std::set<std::string> absent;                             // optional inputs
  std::map<std::string, std::vector<ValueInfo>> sequences;  // the elements of each
  std::set<std::string> overridden;                         // among the defaulted inputs

  bool is_plain() const { return absent.empty() && sequences.empty() && overridden.empty(); }
};

// A model that takes just those tensors, in the order of the inputs and then of the defaulted ones. It shares
// the weights. `serialize` gives the original.
std::shared_ptr<const Model> with_input_form(const Model& model, const InputForm& form);

}  // namespace dg::onnx
