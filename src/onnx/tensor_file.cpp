#include "onnx/tensor_file.hpp"

#include "base/file.hpp"
#include "onnx/files/npy.hpp"
#include "onnx/files/tensor_proto.hpp"
#include "onnx/files/wrong_file.hpp"
#include "onnx/files/zip.hpp"

namespace dg::onnx {
namespace {

std::vector<NamedTensor> parse_npz(std::string_view bytes) {
  constexpr std::string_view kSuffix = ".npy";
  std::vector<NamedTensor> tensors;
  for (const ZipEntry& entry : list_zip(bytes)) {
    const std::string contents = entry.name.ends_with(kSuffix) ? unpack(entry) : "";
    if (!is_npy(contents))
      throw InputError() << "not an .npz: " << describe_foreign_file(bytes).value_or(entry.name);
    try {
      tensors.push_back({entry.name.substr(0, entry.name.size() - kSuffix.size()), parse_npy(contents)});
    } catch (Error& error) {
      error.prepend(entry.name);
      throw;
    }
  }
  return tensors;
}

}  // namespace

std::vector<NamedTensor> parse_tensors(std::string_view bytes, const std::filesystem::path& data_folder) try {
  if (is_zip(bytes)) return parse_npz(bytes);
  if (is_npy(bytes)) return {{"", parse_npy(bytes)}};
  return {parse_tensor_proto(bytes, data_folder)};
} catch (const ModelError& error) {
  throw InputError() << error.what();
}

std::vector<NamedTensor> read_tensors(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  try {
    return parse_tensors(bytes, path.has_parent_path() ? path.parent_path() : ".");
  } catch (Error& error) {
    error.prepend(cat("cannot read '", path.string(), "'"));
    throw;
  }
}

NamedTensor read_tensor_file(const std::filesystem::path& path) {
  std::vector<NamedTensor> tensors = read_tensors(path);
  if (tensors.size() != 1) {
    throw InputError() << "'" << path.string() << "' holds " << tensors.size()
                       << " arrays, where one is wanted";
  }
  return std::move(tensors[0]);
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) { write_file(path, to_npy(tensor)); }

void write_pb(const std::filesystem::path& path, const NamedTensor& tensor) {
  write_file(path, to_tensor_proto(tensor));
}

}  // namespace dg::onnx
