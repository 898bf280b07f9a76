#include "verify/data_set.hpp"

#include <map>
#include <optional>

#include "base/error.hpp"
#include "base/file.hpp"
#include "onnx/tensor_file.hpp"

namespace dg {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> tensor_file(const fs::path& folder, const std::string& role, size_t number) {
  for (const char* extension : {".pb", ".npy"}) {
    fs::path path = folder / cat(role, '_', number, extension);
    if (fs::exists(path)) return path;
  }
  return std::nullopt;
}

}  // namespace

std::vector<fs::path> find_data_sets(const fs::path& folder) {
  if (!fs::is_directory(folder)) throw InputError() << "'" << folder.string() << "' is not a folder";
  if (tensor_file(folder, "input", 0) || tensor_file(folder, "output", 0)) return {folder};
  // A shorter number is a smaller one.
  std::map<std::pair<size_t, std::string>, fs::path> by_number;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (entry.is_directory() && name.starts_with("test_data_set_"))
      by_number[{name.size(), name}] = entry.path();
  }
  if (by_number.empty()) {
    throw InputError() << "'" << folder.string() << "' holds neither input_0.pb nor test_data_set_N folders";
  }
  std::vector<fs::path> folders;
  for (const auto& [number, path] : by_number) folders.push_back(path);
  return folders;
}

std::vector<Tensor> read_numbered_tensors(const fs::path& folder, const std::string& role) {
  std::vector<Tensor> tensors;
  while (const auto path = tensor_file(folder, role, tensors.size())) {
    tensors.push_back(onnx::read_tensor_file(*path).tensor);
  }
  return tensors;
}

void write_numbered_tensors(const fs::path& folder, const std::string& role,
                            const std::vector<Tensor>& tensors, TensorFormat format) {
  make_folder(folder);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (format == TensorFormat::kNpy) {
      onnx::write_npy(folder / cat(role, '_', i, ".npy"), tensors[i]);
    } else {
      onnx::write_pb(folder / cat(role, '_', i, ".pb"), {.tensor = tensors[i]});
    }
  }
}

}  // namespace dg
