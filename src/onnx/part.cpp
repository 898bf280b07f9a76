#include "onnx/part.hpp"

#include <dynagraph_onnx.pb.h>

#include <algorithm>
#include <set>

#include "base/file.hpp"
#include "onnx/files/elements.hpp"
#include "onnx/files/model_file.hpp"
#include "onnx/files/tensor_proto.hpp"

namespace dg::onnx {
namespace {

// Before this version every initializer had to be an input too.
constexpr int64_t kLowestIrVersion = 4;

using Names = std::set<std::string>;

void declare(const ValueInfo& value, pb::ValueInfoProto& proto) {
  proto.set_name(value.name);
  if (!value.shape) return;
  pb::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(code_of(value.dtype));
  pb::TensorShapeProto& shape = *type.mutable_shape();
  for (const ValueInfo::Size& size : *value.shape) {
    pb::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (size.value) dim.set_dim_value(*size.value);
  }
}

ValueInfo exactly(const std::string& name, const Tensor& tensor) {
  ValueInfo value = {name, tensor.dtype(), std::vector<ValueInfo::Size>()};
  for (const int64_t extent : tensor.extents()) value.shape->push_back({extent});
  return value;
}

// Returns the names that the nodes and the outputs read, and that the nodes do not define.
Names copy_nodes(const Model& model, const Cut& cut, pb::GraphProto& graph) {
  std::map<std::string, const pb::NodeProto*> producers;
  for (const pb::NodeProto& node : model.proto->graph().node()) {
    for (const std::string& output : node.output()) producers[output] = &node;
  }
  for (const auto& node : model.added_nodes) producers[node->output(0)] = node.get();
  const auto is_offered = [&](const std::string& name) {
    return cut.constants.contains(name) || (cut.inputs && cut.inputs->contains(name));
  };
  const std::vector<std::string> outputs = names_of(cut.outputs);
  const std::vector<const NodeDef*> nodes = needed_nodes(model.graph, outputs, is_offered);
  Names read(outputs.begin(), outputs.end());
  for (const NodeDef* node : nodes) {
    // An output that is left out has the least of all names.
    *graph.add_node() = *producers.at(std::ranges::max(node->outputs));
    for (const std::string_view name : node->uses()) read.emplace(name);
  }
  for (const NodeDef* node : nodes) {
    for (const std::string& output : node->outputs) read.erase(output);
  }
  return read;
}

void copy_sources(const Model& model, const Cut& cut, const Names& read, pb::GraphProto& graph) {
  const pb::GraphProto& whole = model.proto->graph();
  const auto is_needed = [&](const std::string& name) {
    return read.contains(name) && model.graph.initializers.contains(name) && !cut.constants.contains(name);
  };
  for (const pb::TensorProto& tensor : whole.initializer()) {
    if (is_needed(tensor.name())) *graph.add_initializer() = tensor;
  }
  for (const pb::SparseTensorProto& tensor : whole.sparse_initializer()) {
    if (is_needed(tensor.values().name())) *graph.add_sparse_initializer() = tensor;
  }
  for (const auto& [name, tensor] : cut.constants) {
    if (read.contains(name)) graph.add_initializer()->ParseFromString(to_tensor_proto({name, tensor}));
  }
  for (const auto& [name, tensor] : cut.inputs.value_or(TensorsByName())) {
    if (read.contains(name)) declare(exactly(name, tensor), *graph.add_input());
  }
  if (cut.inputs) return;
  for (const ValueInfo& input : model.info.inputs) {
    const auto declared =
        std::find_if(whole.input().begin(), whole.input().end(),
                     [&](const pb::ValueInfoProto& proto) { return proto.name() == input.name; });
    if (declared == whole.input().end()) {
      declare(input, *graph.add_input());
    } else {
      *graph.add_input() = *declared;
    }
  }
}

// Points each external tensor of a message at a place in one new file, and gathers that file's contents.
class DataFile {
 public:
  DataFile(const Model& model, std::string name)
      : reader_{nullptr, external_tensors_of(model)}, name_(std::move(name)) {}

  const std::string& contents() const { return contents_; }

  void gather(pb::ModelProto& model) {
    gather(*model.mutable_graph());
    for (pb::FunctionProto& function : *model.mutable_functions()) {
      gather_all(*function.mutable_node());
      gather_all(*function.mutable_attribute_proto());
    }
  }

 private:
  template <class Message>
  void gather_all(google::protobuf::RepeatedPtrField<Message>& messages) {
    for (Message& message : messages) gather(message);
  }

  void gather(pb::GraphProto& graph) {
    gather_all(*graph.mutable_initializer());
    gather_all(*graph.mutable_sparse_initializer());
    gather_all(*graph.mutable_node());
  }

  void gather(pb::NodeProto& node) { gather_all(*node.mutable_attribute()); }

  void gather(pb::AttributeProto& attribute) {
    if (attribute.type() == pb::AttributeProto::TENSOR) gather(*attribute.mutable_t());
    if (attribute.type() == pb::AttributeProto::SPARSE_TENSOR) gather(*attribute.mutable_sparse_tensor());
    if (attribute.type() == pb::AttributeProto::GRAPH) gather(*attribute.mutable_g());
  }

  void gather(pb::SparseTensorProto& tensor) {
    gather(*tensor.mutable_values());
    gather(*tensor.mutable_indices());
  }

  void gather(pb::TensorProto& proto) {
    if (proto.data_location() != pb::TensorProto::EXTERNAL) return;
    const Tensor tensor = reader_.read_packed(proto).get();
    proto.clear_external_data();
    const auto set = [&](const char* key, const std::string& value) {
      pb::StringStringEntryProto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    set("location", name_);
    set("offset", cat(contents_.size()));
    set("length", cat(tensor.bytes()));
    contents_.append(bytes_of(tensor));
  }

  TensorReader reader_;
  std::string name_;
  std::string contents_;
};

}  // namespace

std::shared_ptr<const Model> extract_part(const Model& model, const Cut& cut) {
  const auto part = std::make_shared<pb::ModelProto>();
  part->set_ir_version(std::max(model.proto->ir_version(), kLowestIrVersion));
  *part->mutable_opset_import() = model.proto->opset_import();
  *part->mutable_functions() = model.proto->functions();
  pb::GraphProto& graph = *part->mutable_graph();
  graph.set_name("part");
  copy_sources(model, cut, copy_nodes(model, cut, graph), graph);
  for (const ValueInfo& output : cut.outputs) declare(output, *graph.add_output());
  return read_model(part, external_tensors_of(model));
}

void save_model(const Model& model, const std::filesystem::path& path) {
  if (model.external_tensors.empty()) return write_file(path, model.proto->SerializeAsString());
  const std::filesystem::path data_path = path.string() + ".data";
  pb::ModelProto proto = *model.proto;
  DataFile data(model, data_path.filename());
  data.gather(proto);
  write_file(data_path, data.contents());
  write_file(path, proto.SerializeAsString());
}

}  // namespace dg::onnx
