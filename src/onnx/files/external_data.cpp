#include "onnx/files/external_data.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>

#include "onnx/files/elements.hpp"
#include "onnx/files/wrong_file.hpp"

namespace dg::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& real_file, const fs::path& folder) {
  std::error_code missing;
  const fs::path real_folder = fs::canonical(folder, missing);
  return !missing && std::ranges::mismatch(real_folder, real_file).in1 == real_folder.end();
}

fs::path resolve(const std::string& location, const fs::path& folder, const fs::path& linked_folder) {
  if (folder.empty()) {
    throw ModelError() << "its elements are in '" << location
                       << "', but no folder is given for external data";
  }
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      location.find('\0') != std::string::npos) {
    throw ModelError() << "its external data '" << location << "' must be a path inside the model's folder";
  }
  std::error_code error;
  fs::path file = fs::canonical(folder / relative, error);
  if (error || !fs::is_regular_file(file, error)) {
    throw ModelError() << "the weights file '" << (folder / relative).string()
                       << "' is missing; it must be copied along with the model";
  }
  if (!lies_in(file, folder) && !lies_in(file, linked_folder)) {
    throw ModelError() << "its external data '" << location << "' is a link that leaves the model's folder";
  }
  return file;
}

void expect_long_enough(const fs::path& file, const ExternalTensor& tensor) {
  std::error_code error;
  const uintmax_t size = fs::file_size(file, error);
  if (!error && tensor.offset <= size && tensor.bytes <= size - tensor.offset) return;
  std::ifstream in(file, std::ios::binary);
  throw ModelError()
      << "cannot read " << tensor.bytes << " bytes at offset " << tensor.offset << " of the weights file '"
      << tensor.location
      << "': " << describe_foreign_file(read_start(in)).value_or(cat("it is cut off after ", size, " bytes"));
}

Tensor read_part(const fs::path& file, const ExternalTensor& external) {
  const Tensor tensor(external.dtype, external.extents);
  std::ifstream in(file, std::ios::binary);
  if (!in.seekg(external.offset).read(tensor.data<char>(), tensor.bytes())) {
    throw InputError() << "cannot read the weights file '" << file.string() << "'";
  }
  return with_valid_bools(tensor);
}

}  // namespace

ExternalSource files_in(const fs::path& folder, const fs::path& linked_folder) {
  return [=](const ExternalTensor& tensor) {
    const fs::path file = resolve(tensor.location, folder, linked_folder);
    expect_long_enough(file, tensor);
    return StoredTensor([=] { return read_part(file, tensor); });
  };
}

ExternalSource consecutive_in(std::string_view bytes) {
  return [bytes](const ExternalTensor& external) mutable {
    const Tensor tensor = copy_elements(external.dtype, external.extents, bytes.substr(0, external.bytes));
    bytes.remove_prefix(external.bytes);
    return StoredTensor([tensor] { return Tensor(tensor); });
  };
}

}  // namespace dg::onnx
