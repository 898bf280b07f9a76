#include "onnx/files/model_file.hpp"

#include <dynagraph_onnx.pb.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <cerrno>
#include <climits>
#include <cstring>
#include <fstream>
#include <set>

#include "base/file.hpp"
#include "onnx/files/elements.hpp"
#include "onnx/files/tensor_proto.hpp"
#include "onnx/files/wrong_file.hpp"
#include "onnx/graph.hpp"
#include "onnx/limits.hpp"
#include "onnx/narrow_types.hpp"

namespace dg::onnx {
namespace {

namespace fs = std::filesystem;
namespace io = google::protobuf::io;

// A protobuf message cannot exceed 2 GB. So a model with external data is serialised as this mark, the size
// of its message in 8 bytes, the message, and the elements of its external tensors.
constexpr std::string_view kBundleMark =
    "\x7f"
    "DGMODEL";

std::string read_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

Opsets read_opsets(const google::protobuf::RepeatedPtrField<pb::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const pb::OperatorSetIdProto& opset : imports) opsets[read_domain(opset.domain())] = opset.version();
  return opsets;
}

const pb::TypeProto& type_without_optional(const pb::ValueInfoProto& proto) {
  return proto.type().has_optional_type() ? proto.type().optional_type().elem_type() : proto.type();
}

// What lies inside an optional, a sequence, or an optional sequence.
const pb::TypeProto& unwrapped_type(const pb::ValueInfoProto& proto) {
  const pb::TypeProto& type = type_without_optional(proto);
  return type.has_sequence_type() ? type.sequence_type().elem_type() : type;
}

ValueInfo::Size read_size(const pb::TensorShapeProto::Dimension& dim) {
  if (dim.has_dim_value() && dim.dim_value() >= 0) return {dim.dim_value()};
  // Exporters write these for any unknown size; two of them need not be equal.
  const std::string& name = dim.dim_param();
  return {std::nullopt, name == "?" || name == "None" || name == "-1" ? "" : name};
}

ValueInfo read_value_info(const pb::ValueInfoProto& proto) {
  const pb::TypeProto::Tensor& type = unwrapped_type(proto).tensor_type();
  ValueInfo value{proto.name(), find_dtype(type.elem_type()).value_or(DType::kF32)};
  if (const NarrowType* narrow = find_narrow_type(type.elem_type())) value.dtype = narrow->carrier;
  value.container = {.sequence = type_without_optional(proto).has_sequence_type(),
                     .optional = proto.type().has_optional_type()};
  if (type.has_shape()) {
    value.shape.emplace();
    for (const pb::TensorShapeProto::Dimension& dim : type.shape().dim())
      value.shape->push_back(read_size(dim));
  }
  return value;
}

void expect_tensor_input(const pb::ValueInfoProto& input) try {
  if (!unwrapped_type(input).has_tensor_type())
    throw ModelError() << "only tensors, and sequences of them, can enter a model";
  if (find_narrow_type(input.type().tensor_type().elem_type()) == nullptr)
    dtype_of_code(unwrapped_type(input).tensor_type().elem_type());
} catch (Error& error) {
  error.prepend(cat("input '", input.name(), "'"));
  throw;
}

class GraphReader {
 public:
  explicit GraphReader(TensorReader tensors) : tensors_(std::move(tensors)) {}

  Graph read(const pb::GraphProto& proto) const {
    Graph graph;
    for (const pb::TensorProto& tensor : proto.initializer()) {
      graph.initializers.insert_or_assign(tensor.name(), tensors_.read(tensor));
    }
    for (const pb::SparseTensorProto& tensor : proto.sparse_initializer()) {
      graph.initializers.insert_or_assign(tensor.values().name(), tensors_.read(tensor));
    }
    for (const pb::ValueInfoProto& input : proto.input()) {
      if (!graph.initializers.contains(input.name())) graph.inputs.push_back(read_value_info(input));
    }
    for (const pb::ValueInfoProto& output : proto.output()) graph.outputs.push_back(read_value_info(output));
    for (const pb::NodeProto& node : proto.node()) graph.nodes.push_back(read(node));
    link(graph);
    return graph;
  }

  Function read(const pb::FunctionProto& proto) const try {
    Function function{.opsets = read_opsets(proto.opset_import())};
    for (const std::string& name : proto.input()) function.body.inputs.push_back({name});
    for (const std::string& name : proto.output()) function.body.outputs.push_back({name});
    for (const pb::NodeProto& node : proto.node()) function.body.nodes.push_back(read(node));
    for (const pb::AttributeProto& attribute : proto.attribute_proto())
      function.defaults.push_back(read(attribute));
    link(function.body);
    expect_closed(function.body);
    return function;
  } catch (Error& error) {
    error.prepend(cat("function '", proto.name(), "'"));
    throw;
  }

 private:
  NodeDef read(const pb::NodeProto& proto) const {
    NodeDef node{proto.name(),
                 proto.op_type(),
                 read_domain(proto.domain()),
                 proto.overload(),
                 {proto.input().begin(), proto.input().end()},
                 {proto.output().begin(), proto.output().end()}};
    for (const std::string& output : node.outputs) {
      if (node.name.empty()) node.name = output;
    }
    try {
      for (const pb::AttributeProto& attribute : proto.attribute())
        node.attributes.push_back(read(attribute));
    } catch (Error& error) {
      error.prepend(node.place());
      throw;
    }
    return node;
  }

  Attribute read(const pb::AttributeProto& proto) const {
    Attribute attribute{proto.name(), proto.ref_attr_name()};
    if (attribute.reference.empty()) attribute.value = read_value(proto);
    return attribute;
  }

  decltype(Attribute::value) read_value(const pb::AttributeProto& proto) const {
    switch (proto.type()) {
      case pb::AttributeProto::INT:
        return proto.i();
      case pb::AttributeProto::FLOAT:
        return double{proto.f()};
      case pb::AttributeProto::STRING:
        return proto.s();
      case pb::AttributeProto::INTS:
        return Extents(proto.ints().begin(), proto.ints().end());
      case pb::AttributeProto::FLOATS:
        return std::vector<double>(proto.floats().begin(), proto.floats().end());
      case pb::AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case pb::AttributeProto::TENSOR:
        return tensors_.read(proto.t());
      case pb::AttributeProto::SPARSE_TENSOR:
        return tensors_.read(proto.sparse_tensor());
      case pb::AttributeProto::GRAPH:
        return std::make_shared<const Graph>(read(proto.g()));
      default:
        return std::monostate();
    }
  }

  TensorReader tensors_;
};

ModelInfo read_info(const pb::ModelProto& proto, const Graph& graph) {
  ModelInfo info{graph.inputs,   graph.outputs,      proto.producer_name(), proto.graph().name(),
                 proto.domain(), proto.doc_string(), proto.model_version()};
  for (const pb::ValueInfoProto& input : proto.graph().input()) {
    if (!graph.initializers.contains(input.name())) {
      expect_tensor_input(input);
    } else if (find_dtype(input.type().tensor_type().elem_type())) {
      info.defaulted_inputs.push_back(read_value_info(input));
    }
  }
  for (const pb::StringStringEntryProto& entry : proto.metadata_props())
    info.metadata[entry.key()] = entry.value();
  return info;
}

// `start` and `size` describe what `stream` delivers.
std::shared_ptr<pb::ModelProto> parse_message(io::ZeroCopyInputStream& stream, std::string_view start,
                                              size_t size) {
  if (const auto foreign = describe_foreign_file(start))
    throw ModelError() << "not an ONNX model: " << *foreign;
  if (size > INT_MAX)
    throw ModelError() << "an ONNX file holds at most 2 GB; save the weights as external data";
  if (const auto cut = describe_cut_message(start, size)) throw ModelError() << *cut;

  // A subgraph lies three messages below its parent, and types take a few more.
  io::CodedInputStream input(&stream);
  input.SetRecursionLimit(3 * std::min<int64_t>(most_nesting(), INT_MAX / 4) + 16);
  auto proto = std::make_shared<pb::ModelProto>();
  const bool parsed = proto->MergeFromCodedStream(&input) && input.ConsumedEntireMessage();
  if (!proto->has_graph() || !proto->has_ir_version()) throw ModelError() << "not an ONNX model";
  if (!parsed) {
    throw ModelError() << "the model is damaged, or its subgraphs are nested more than " << most_nesting()
                       << " deep; DYNAGRAPH_MAX_NESTING raises that limit";
  }
  return proto;
}

std::shared_ptr<pb::ModelProto> parse_message(std::string_view bytes) {
  io::ArrayInputStream stream(bytes.data(), std::min<size_t>(bytes.size(), INT_MAX));
  return parse_message(stream, bytes, bytes.size());
}

std::shared_ptr<const Model> parse_bundle(std::string_view bytes) {
  uint64_t size = 0;
  bytes.remove_prefix(kBundleMark.size());
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&size), sizeof(size)));
  if (size > bytes.size()) throw ModelError() << "the serialised model is cut off";
  return read_model(parse_message(bytes.substr(0, size)), consecutive_in(bytes.substr(size)));
}

// `path` is that of the message, if it has one.
std::shared_ptr<const Model> read_with_files(const std::shared_ptr<pb::ModelProto>& proto,
                                             const fs::path& folder, const fs::path& path = {},
                                             const fs::path& linked_folder = {}) {
  const ExternalSource source = files_in(folder, linked_folder);
  std::set<fs::path> files;
  if (!path.empty()) files.insert(fs::absolute(path));
  const std::shared_ptr<Model> model = read_model(proto, [&](const ExternalTensor& tensor) {
    StoredTensor stored = source(tensor);
    files.insert(fs::absolute(folder / fs::path(tensor.location).lexically_normal()));
    return stored;
  });
  model->info.files.assign(files.begin(), files.end());
  return model;
}

}  // namespace

ExternalSource external_tensors_of(const Model& model) {
  const std::map<std::string, StoredTensor> by_key(model.external_tensors.begin(),
                                                   model.external_tensors.end());
  return [by_key](const ExternalTensor& tensor) { return by_key.at(tensor.key()); };
}

std::shared_ptr<Model> read_model(const std::shared_ptr<pb::ModelProto>& proto,
                                  const ExternalSource& external) {
  const auto model = std::make_shared<Model>();
  const GraphReader reader(
      {proto, [&](const ExternalTensor& tensor) {
         return model->external_tensors.emplace_back(tensor.key(), external(tensor)).second;
       }});
  model->proto = proto;
  model->opsets = read_opsets(proto->opset_import());
  model->graph = reader.read(proto->graph());
  expect_closed(model->graph);
  if (model->graph.outputs.empty()) throw ModelError() << "the model has no outputs";
  model->info = read_info(*proto, model->graph);
  for (const pb::ValueInfoProto& input : proto->graph().input()) {
    if (const NarrowType* narrow = find_narrow_type(input.type().tensor_type().elem_type()))
      model->narrow_inputs[input.name()] = narrow;
  }
  for (const pb::FunctionProto& function : proto->functions()) {
    const NodeDef call{.type = function.name(), .domain = read_domain(function.domain())};
    model->functions.insert_or_assign({call.operator_name(), function.overload()}, reader.read(function));
  }
  return model;
}

std::shared_ptr<const Model> load_model(const fs::path& path, const fs::path& data_folder) {
  const fs::path own_folder = path.has_parent_path() ? path.parent_path() : ".";
  const fs::path folder = data_folder.empty() ? own_folder : data_folder;
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  // What is not a regular file either is a pipe, or gets its error from read_file.
  if (error) return parse_model(read_file(path), folder);

  std::ifstream in(path, std::ios::binary);
  if (!in) throw InputError() << "cannot read '" << path.string() << "': " << std::strerror(errno);
  try {
    const std::string start = read_start(in);
    in.clear();
    in.seekg(0);
    // Parsing from a stream keeps a second copy of the weights out of memory.
    io::IstreamInputStream stream(&in, 1 << 20);
    return read_with_files(parse_message(stream, start, size), folder, path,
                           data_folder.empty() ? fs::canonical(path, error).parent_path() : "");
  } catch (Error& failure) {
    failure.prepend(cat("cannot load '", path.string(), "'"));
    throw;
  }
}

std::shared_ptr<const Model> parse_model(std::string_view bytes, const fs::path& data_folder) {
  return bytes.starts_with(kBundleMark) ? parse_bundle(bytes)
                                        : read_with_files(parse_message(bytes), data_folder);
}

std::string serialize(const Model& model) {
  std::string bytes;
  if (!model.external_tensors.empty()) {
    const uint64_t size = model.proto->ByteSizeLong();
    bytes.append(kBundleMark).append(reinterpret_cast<const char*>(&size), sizeof(size));
  }
  model.proto->AppendToString(&bytes);
  for (const auto& [key, tensor] : model.external_tensors) bytes.append(bytes_of(tensor.get()));
  return bytes;
}

}  // namespace dg::onnx
