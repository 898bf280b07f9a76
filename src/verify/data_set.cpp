#include "verify/data_set.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "base/error.hpp"
#include "base/file.hpp"
#include "onnx/tensor_file.hpp"

namespace dg {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> tensor_file(const fs::path& folder, const std::string& role, size_t number) {
  for (const char* extension : {".pb", ".npy", ".npz"}) {
    fs::path path = folder / cat(role, '_', number, extension);
    if (fs::exists(path)) return path;
  }
  return std::nullopt;
}

// A message does not say of which type it is, so the file is first tried as each input that is no tensor.
onnx::NamedValue read_named_input(const fs::path& path, const Signature& signature) {
  for (const Port& port : signature.inputs) {
    if (port.container.is_plain()) continue;
    try {
      onnx::NamedValue read = onnx::read_value_file(path, port.container);
      if (read.name == port.name) return read;
    } catch (const InputError&) {
      continue;
    }
  }
  return onnx::read_value_file(path, {});
}

PortValues read_inputs_by_name(const std::vector<fs::path>& files, const Signature& signature) {
  PortValues inputs(signature.input_count());
  for (const fs::path& path : files) {
    onnx::NamedValue read = read_named_input(path, signature);
    if (read.name.empty()) {
      throw InputError() << "the program takes " << signature.inputs.size() << " inputs, not " << files.size()
                         << ", and " << path.filename().string() << " holds no name to go by";
    }
    PortValue& input = inputs[signature.input_position(read.name)];
    if (!is_absent(input)) throw InputError() << "input '" << read.name << "' is given twice";
    input = std::move(read.value);
  }
  return inputs;
}

void write_value(const fs::path& stem, const Port& port, const PortValue& value, bool needs_name) {
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor != nullptr && !needs_name) return onnx::write_npy(stem.string() + ".npy", *tensor);
  onnx::write_value_pb(stem.string() + ".pb", {port.name, value}, port.container);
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

std::vector<fs::path> numbered_files(const fs::path& folder, const std::string& role) {
  std::vector<fs::path> files;
  while (const auto path = tensor_file(folder, role, files.size())) files.push_back(*path);
  return files;
}

std::vector<Tensor> read_numbered_tensors(const fs::path& folder, const std::string& role) {
  std::vector<Tensor> tensors;
  for (const fs::path& path : numbered_files(folder, role))
    tensors.push_back(onnx::read_tensor_file(path).tensor);
  return tensors;
}

PortValues read_inputs(const fs::path& folder, const Signature& signature) {
  const std::vector<fs::path> files = numbered_files(folder, "input");
  if (files.size() != signature.inputs.size()) return read_inputs_by_name(files, signature);
  PortValues inputs;
  for (const Port& port : signature.inputs)
    inputs.push_back(onnx::read_value_file(files[inputs.size()], port.container).value);
  return inputs;
}

PortValues read_outputs(const fs::path& folder, const std::vector<Port>& ports) {
  PortValues outputs;
  for (const fs::path& path : numbered_files(folder, "output")) {
    const Container container = outputs.size() < ports.size() ? ports[outputs.size()].container : Container();
    outputs.push_back(onnx::read_value_file(path, container).value);
  }
  return outputs;
}

void write_inputs(const fs::path& folder, const Signature& signature, const PortValues& inputs) {
  make_folder(folder);
  std::vector<size_t> positions;
  for (size_t position = 0; position < inputs.size(); ++position) {
    if (position < signature.inputs.size() || !is_absent(inputs[position])) positions.push_back(position);
  }
  for (size_t i = 0; i < positions.size(); ++i) {
    write_value(folder / cat("input_", i), signature.input(positions[i]), inputs[positions[i]],
                positions.size() != signature.inputs.size());
  }
}

void write_outputs(const fs::path& folder, const std::vector<Port>& ports, const PortValues& outputs) {
  make_folder(folder);
  for (size_t i = 0; i < outputs.size(); ++i)
    write_value(folder / cat("output_", i), ports[i], outputs[i], false);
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
