#include "provider/context_node.hpp"

#include <algorithm>
#include <climits>
#include <filesystem>
#include <vector>

#include "base/file.hpp"
#include "base/hash.hpp"
#include "engine/saved_program.hpp"
#include "engine/version.hpp"
#include "onnx/files/elements.hpp"
#include "onnx/files/external_data.hpp"
#include "provider/graph_reader.hpp"

namespace dg::provider {
namespace {

namespace fs = std::filesystem;

constexpr const char* kContextType = "EPContext";
constexpr const char* kContextDomain = "com.microsoft";

std::string entry_of(const Config& config, const std::string& key) {
  return config.contains(key) ? config.at(key) : "";
}

template <class T>
T attribute_or(Ort::ConstNode node, const std::string& name, const T& otherwise) {
  Ort::ConstOpAttr attribute;
  const bool found =
      node.GetAttributeByName(name, attribute).IsOK() && static_cast<const OrtOpAttr*>(attribute) != nullptr;
  return found ? attribute_value<T>(attribute) : otherwise;
}

// The same rules hold as for external weights: it must lie in the model's folder.
std::string read_beside(const fs::path& model, const std::string& location) {
  if (model.empty()) {
    throw InputError() << "its program is in '" << location
                       << "'; for a model in memory, set ep.context_file_path to the model's path";
  }
  const fs::path folder = fs::absolute(model).parent_path();
  std::error_code missing;  // which `files_in` reports
  const uintmax_t found = fs::file_size(folder / location, missing);
  const size_t size = missing ? 0 : found;
  const onnx::ExternalSource source = onnx::files_in(folder, fs::canonical(model, missing).parent_path());
  return std::string(
      onnx::bytes_of(source({DType::kU8, {static_cast<int64_t>(size)}, size, location}).get()));
}

}  // namespace

bool is_context_node(Ort::ConstNode node) {
  return node.GetOperatorType() == kContextType && node.GetDomain() == kContextDomain &&
         attribute_or<std::string>(node, "source", "") == kName;
}

bool wants_context_nodes(const Config& config) { return entry_of(config, "ep.context_enable") == "1"; }

Ort::Node write_context_node(Ort::ConstGraph graph, const std::string& name, const Program& program,
                             const PortNames& names, const Config& config) {
  fs::path model = entry_of(config, "ep.context_file_path");
  if (model.empty()) model = graph.GetModelPath();
  const bool embeds = entry_of(config, "ep.context_embed_mode") == "1" || model.empty();
  std::string contents = save_program(program);
  if (!embeds) {
    // Named by its contents, it cannot replace a file that another model needs.
    const std::string file = cat(model.stem().string(), '_', digest(contents).substr(0, 16), ".dgp");
    write_file(model.parent_path() / file, contents);
    contents = file;
  }
  if (contents.size() > INT_MAX)
    throw InputError() << "an ONNX file holds at most 2 GB; set ep.context_embed_mode to 0";

  std::vector<Ort::OpAttr> attributes;
  const auto add_text = [&](const char* key, const std::string& text) {
    attributes.emplace_back(key, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  };
  const int64_t embed_mode = embeds ? 1 : 0;
  attributes.emplace_back("embed_mode", &embed_mode, 1, ORT_OP_ATTR_INT);
  add_text("ep_cache_context", contents);
  add_text("source", kName);
  add_text("ep_sdk_version", version());
  add_text("hardware_architecture", program.target().target->description());
  return {kContextType, kContextDomain, entry_of(config, "ep.context_node_name_prefix") + name,
          names.inputs, names.outputs,  attributes};
}

LoadedContext read_context_node(Ort::ConstGraph graph, Ort::ConstNode node, const ChosenTarget& target,
                                const Config& config) try {
  std::string contents = attribute_or<std::string>(node, "ep_cache_context", "");
  if (attribute_or<int64_t>(node, "embed_mode", 1) == 0) {
    const std::string model = graph.GetModelPath();
    contents = read_beside(model.empty() ? entry_of(config, "ep.context_file_path") : model, contents);
  }
  LoadedContext loaded = {std::make_shared<const Program>(load_program(contents, target))};
  for (const Ort::ConstValueInfo& value : values_read(node)) loaded.names.inputs.push_back(value.GetName());
  for (const Ort::ConstValueInfo& value : values_written(node))
    loaded.names.outputs.push_back(value.GetName());

  const Signature& signature = loaded.program->signature();
  const auto is_tensor = [](const Port& port) { return port.container.is_plain(); };
  if (signature.inputs.size() != loaded.names.inputs.size() ||
      signature.outputs.size() != loaded.names.outputs.size() ||
      !std::ranges::all_of(signature.outputs, is_tensor))
    throw ModelError() << "its inputs and outputs are not those of the program that it holds";
  return loaded;
} catch (Error& error) {
  error.prepend(place_of(node));
  throw;
}

}  // namespace dg::provider
