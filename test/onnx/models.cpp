#include "onnx/models.hpp"

#include <algorithm>

#include "ir/verifier.hpp"
#include "onnx/tensor_file.hpp"

namespace dg::test {

namespace fs = std::filesystem;

Tensors run_model(const onnx::Model& model, const Tensors& inputs, onnx::ImportOptions& options) {
  while (true) {
    try {
      const Module module = onnx::import_model(model, options);
      verify(module);
      return run(module, inputs);
    } catch (const onnx::NeedsValue& needs) {
      onnx::ImportOptions probe = options;
      probe.outputs = {needs.value};
      const Tensor value = run_model(model, inputs, probe)[0];
      options.known_values = probe.known_values;
      options.known_values[needs.value] = value;
    }
  }
}

std::vector<std::string> folders_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory()) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> single_module_cases() {
  std::vector<std::string> names = folders_in("test/cases");
  for (const char* name : {"overridden_initializer", "sequence_output", "shared_dim_name"})
    std::erase(names, name);
  return names;
}

Tensors read_numbered(const fs::path& data_set, const std::string& prefix) {
  Tensors tensors;
  const auto next_file = [&] { return data_set / cat(prefix, '_', tensors.size(), ".pb"); };
  while (fs::exists(next_file())) tensors.push_back(onnx::read_tensor_file(next_file()).tensor);
  return tensors;
}

size_t expect_case_passes(const fs::path& folder) {
  const auto model = onnx::load_model(folder / "model.onnx");
  size_t most_needed = 0;
  int data_sets = 0;
  for (const std::string& name : folders_in(folder)) {
    if (!name.starts_with("test_data_set")) continue;
    onnx::ImportOptions options;
    const Tensors outputs = run_model(*model, read_numbered(folder / name, "input"), options);
    const bool has_halves = std::ranges::any_of(outputs, [](const Tensor& x) { return is_half(x.dtype()); });
    EXPECT_TRUE(same_tensors(outputs, read_numbered(folder / name, "output"), has_halves ? 2e-3 : 1e-4))
        << name;
    most_needed = std::max(most_needed, options.known_values.size());
    ++data_sets;
  }
  EXPECT_GT(data_sets, 0);
  return most_needed;
}

}  // namespace dg::test
