#include "onnx/tensor_file.hpp"

#include "base/file.hpp"
#include "onnx/files/container_proto.hpp"
#include "onnx/files/npy.hpp"
#include "onnx/files/tensor_proto.hpp"
#include "onnx/files/wrong_file.hpp"
#include "onnx/files/zip.hpp"

namespace dg::onnx {
namespace {

std::vector<NamedTensor> parse_npz(std::string_view bytes) {
  constexpr std::string_view kSuffix = ".npy";
  std::vector<NamedTensor> tensors;
  for_each_zipped(bytes, [&](const std::string& name, const std::function<std::string()>& unpack) {
    const std::string contents = name.ends_with(kSuffix) ? unpack() : "";
    if (!is_npy(contents))
      throw InputError() << "not an .npz: " << describe_foreign_file(bytes).value_or(name);
    try {
      tensors.push_back({name.substr(0, name.size() - kSuffix.size()), parse_npy(contents)});
    } catch (Error& error) {
      error.prepend(name);
      throw;
    }
  });
  return tensors;
}

// `parse` takes the file's bytes and its folder.
template <class Parse>
auto parse_file(const std::filesystem::path& path, const Parse& parse) {
  const std::string bytes = read_file(path);
  try {
    return parse(bytes, path.has_parent_path() ? path.parent_path() : ".");
  } catch (const Error& error) {
    throw InputError() << "cannot read '" << path.string() << "': " << error.what();
  }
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
  return parse_file(path, parse_tensors);
}

NamedTensor read_tensor_file(const std::filesystem::path& path) {
  std::vector<NamedTensor> tensors = read_tensors(path);
  if (tensors.size() != 1) {
    throw InputError() << "'" << path.string() << "' holds " << tensors.size()
                       << " arrays, where one is wanted";
  }
  return std::move(tensors[0]);
}

NamedValue read_value_file(const std::filesystem::path& path, const Container& container) {
  if (!container.is_plain()) {
    std::optional<NamedValue> found =
        parse_file(path, [&](std::string_view bytes, const std::filesystem::path& folder) {
          return parse_container_proto(bytes, container, folder);
        });
    if (found) return *std::move(found);
  }
  if (!container.sequence) {
    NamedTensor read = read_tensor_file(path);
    return {std::move(read.name), std::move(read.tensor)};
  }
  Sequence elements;
  for (NamedTensor& read : read_tensors(path)) elements.push_back(std::move(read.tensor));
  return {"", std::move(elements)};
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) { write_file(path, to_npy(tensor)); }

void write_pb(const std::filesystem::path& path, const NamedTensor& tensor) {
  write_file(path, to_tensor_proto(tensor));
}

void write_value_pb(const std::filesystem::path& path, const NamedValue& named, const Container& container) {
  if (container.is_plain()) return write_pb(path, {named.name, std::get<Tensor>(named.value)});
  write_file(path, to_container_proto(named, container));
}

}  // namespace dg::onnx
