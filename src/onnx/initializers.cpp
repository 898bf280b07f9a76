#include "onnx/initializers.hpp"

#include <dynagraph_onnx.pb.h>

#include <algorithm>

#include "onnx/files/model_file.hpp"
#include "onnx/graph.hpp"

namespace dg::onnx {
namespace {

struct Weight {
  std::string name;
  int type = 0;  // ONNX's code
  Extents extents;
};

Weight weight_of(const std::string& name, const pb::TensorProto& tensor) {
  return {name, tensor.data_type(), {tensor.dims().begin(), tensor.dims().end()}};
}

Weight weight_of(const std::string& name, const pb::SparseTensorProto& tensor) {
  return {name, tensor.values().data_type(), {tensor.dims().begin(), tensor.dims().end()}};
}

Weight weight_of(const std::string& name, const pb::AttributeProto& value) {
  switch (value.type()) {
    case pb::AttributeProto::FLOAT:
      return {name, pb::TensorProto::FLOAT};
    case pb::AttributeProto::INT:
      return {name, pb::TensorProto::INT64};
    case pb::AttributeProto::FLOATS:
      return {name, pb::TensorProto::FLOAT, {value.floats_size()}};
    case pb::AttributeProto::INTS:
      return {name, pb::TensorProto::INT64, {value.ints_size()}};
    case pb::AttributeProto::SPARSE_TENSOR:
      return weight_of(name, value.sparse_tensor());
    default:
      return weight_of(name, value.t());
  }
}

bool is_constant_node(const pb::NodeProto& node) {
  return node.op_type() == "Constant" && node.output_size() == 1 && node.attribute_size() == 1;
}

void list_weights(const pb::GraphProto& graph, std::vector<Weight>& all) {
  for (const pb::TensorProto& tensor : graph.initializer()) all.push_back(weight_of(tensor.name(), tensor));
  for (const pb::SparseTensorProto& tensor : graph.sparse_initializer())
    all.push_back(weight_of(tensor.values().name(), tensor));
  for (const pb::NodeProto& node : graph.node()) {
    if (is_constant_node(node)) all.push_back(weight_of(node.output(0), node.attribute(0)));
    for (const pb::AttributeProto& attribute : node.attribute()) list_weights(attribute.g(), all);
  }
}

std::vector<Weight> weights_of(const Model& model) {
  std::vector<Weight> all;
  list_weights(model.proto->graph(), all);
  std::erase_if(all, [](const Weight& weight) { return !find_dtype(weight.type); });
  return all;
}

void expect_replaceable(const Model& model, const TensorsByName& tensors) {
  TensorsByName unused = tensors;
  for (const Weight& old : weights_of(model)) {
    const auto given = tensors.find(old.name);
    if (given == tensors.end()) continue;
    unused.erase(old.name);
    const Tensor& tensor = given->second;
    if (old.type == code_of(tensor.dtype()) && old.extents == tensor.extents()) continue;
    throw InputError() << "the initializer '" << old.name << "' is " << dtype_of_code(old.type) << old.extents
                       << ", so " << tensor.dtype() << tensor.extents() << " cannot replace it";
  }
  if (unused.empty()) return;
  const std::string& name = unused.begin()->first;
  const std::string nearest = nearest_word(name, names_of(initializers_of(model)));
  throw InputError() << "the model has no initializer '" << name << "'"
                     << (nearest.empty() ? "" : cat("; did you mean '", nearest, "'?"));
}

// A new tensor is external data, which protobuf's 2 GB do not bind. No file's location starts with this.
constexpr char kReplacedMark = '/';

pb::TensorProto replacement(const std::string& name, const Tensor& tensor) {
  pb::TensorProto proto;
  proto.set_name(name);
  proto.set_data_type(code_of(tensor.dtype()));
  for (const int64_t extent : tensor.extents()) proto.add_dims(extent);
  proto.set_data_location(pb::TensorProto::EXTERNAL);
  pb::StringStringEntryProto& entry = *proto.add_external_data();
  entry.set_key("location");
  entry.set_value(kReplacedMark + name);
  return proto;
}

void replace_weights(pb::GraphProto& graph, const TensorsByName& tensors) {
  const auto replaced = [&](const std::string& name) { return replacement(name, tensors.at(name)); };
  for (pb::TensorProto& old : *graph.mutable_initializer()) {
    if (tensors.contains(old.name())) old = replaced(old.name());
  }
  for (int i = graph.sparse_initializer_size(); i-- > 0;) {
    const std::string name = graph.sparse_initializer(i).values().name();
    if (!tensors.contains(name)) continue;
    *graph.add_initializer() = replaced(name);
    graph.mutable_sparse_initializer()->DeleteSubrange(i, 1);
  }
  for (pb::NodeProto& node : *graph.mutable_node()) {
    for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) replace_weights(*attribute.mutable_g(), tensors);
      if (!is_constant_node(node) || !tensors.contains(node.output(0))) continue;
      attribute.Clear();
      attribute.set_name("value");
      attribute.set_type(pb::AttributeProto::TENSOR);
      *attribute.mutable_t() = replaced(node.output(0));
    }
  }
}

}  // namespace

std::vector<ValueInfo> initializers_of(const Model& model) {
  std::vector<ValueInfo> all;
  for (const Weight& weight : weights_of(model)) {
    all.push_back({weight.name, dtype_of_code(weight.type), std::vector<ValueInfo::Size>()});
    for (const int64_t extent : weight.extents) all.back().shape->push_back({extent});
  }
  return all;
}

std::shared_ptr<const Model> with_initializers(const Model& model, const TensorsByName& tensors) {
  expect_replaceable(model, tensors);
  const auto proto = std::make_shared<pb::ModelProto>(*model.proto);
  replace_weights(*proto->mutable_graph(), tensors);
  const ExternalSource others = external_tensors_of(model);
  const std::shared_ptr<Model> changed = read_model(proto, [&](const ExternalTensor& external) {
    const bool is_marked = external.location.starts_with(kReplacedMark);
    const auto given = is_marked ? tensors.find(external.location.substr(1)) : tensors.end();
    if (given == tensors.end()) return others(external);
    return StoredTensor([tensor = given->second] { return Tensor(tensor); });
  });
  changed->info.files = model.info.files;
  return changed;
}

}  // namespace dg::onnx
