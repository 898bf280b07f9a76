#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "onnx/import.hpp"
#include "support/tensors.hpp"

namespace dg::test {

// Imports and evaluates a model. What the import needs to know is computed and added to `options`.
Tensors run_model(const onnx::Model& model, const Tensors& inputs, onnx::ImportOptions& options);

// The names of the folders in `folder`, sorted.
std::vector<std::string> folders_in(const std::filesystem::path& folder);
// Those in test/cases that one imported module can run. The others need a Program, and the driver's tests run
// them.
std::vector<std::string> single_module_cases();
// The files PREFIX_0.pb, PREFIX_1.pb, ... of a data set.
Tensors read_numbered(const std::filesystem::path& data_set, const std::string& prefix);

// Runs each data set of a folder in the layout of ONNX's tests. Gives the most values that one import needed.
size_t expect_case_passes(const std::filesystem::path& folder);

}  // namespace dg::test
