#include "provider/graph_reader.hpp"

#include <dynagraph_onnx.pb.h>

#include <algorithm>
#include <set>

#include "onnx/files/elements.hpp"
#include "onnx/files/model_file.hpp"
#include "onnx/operators.hpp"

namespace dg::provider {
namespace {

namespace pb = onnx::pb;

Values without_gaps(Values values) {
  std::erase_if(values, [](const OrtValueInfo* value) { return value == nullptr; });
  return values;
}

void write_type(const OrtTypeInfo* given, pb::TypeProto& proto) {
  const Ort::ConstTypeInfo type(given);
  switch (type.GetONNXType()) {
    case ONNX_TYPE_TENSOR:
      break;
    case ONNX_TYPE_SEQUENCE:
      return write_type(type.GetSequenceTypeInfo().GetSequenceElementType(),
                        *proto.mutable_sequence_type()->mutable_elem_type());
    case ONNX_TYPE_OPTIONAL:
      return write_type(type.GetOptionalTypeInfo().GetOptionalElementType(),
                        *proto.mutable_optional_type()->mutable_elem_type());
    default:
      throw ModelError() << "only tensors, and sequences of them, are supported";
  }
  const Ort::ConstTensorTypeAndShapeInfo tensor = type.GetTensorTypeAndShapeInfo();
  proto.mutable_tensor_type()->set_elem_type(onnx::code_of(onnx::dtype_of_code(tensor.GetElementType())));
  if (!tensor.HasShape()) return;
  pb::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  const std::vector<const char*> names = tensor.GetSymbolicDimensions();
  for (const int64_t size : tensor.GetShape()) {
    const char* name = names[shape.dim_size()];
    size >= 0 ? shape.add_dim()->set_dim_value(size) : shape.add_dim()->set_dim_param(name);
  }
}

// Throws ModelError for a type that is not supported.
pb::ValueInfoProto declaration_of(Ort::ConstValueInfo value) {
  pb::ValueInfoProto proto;
  proto.set_name(value.GetName());
  if (const OrtTypeInfo* type = value.TypeInfo()) write_type(type, *proto.mutable_type());
  return proto;
}

template <class T>
std::vector<T> values_of(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  check(attribute.GetValueArray(values));
  return values;
}

// Weights stay outside the message, as external data, since it cannot exceed 2 GB.
class ModelWriter {
 public:
  std::shared_ptr<const onnx::Model> write(Ort::ConstGraph graph, std::span<const Ort::ConstNode> nodes,
                                           const Values& outputs) {
    const auto model = std::make_shared<pb::ModelProto>();
    model->set_ir_version(pb::IR_VERSION);
    for (const auto& [domain, version] : graph.GetOperatorSets()) {
      pb::OperatorSetIdProto& opset = *model->add_opset_import();
      opset.set_domain(domain);
      opset.set_version(version);
    }
    pb::GraphProto& proto = *model->mutable_graph();
    proto.set_name(graph.GetName());
    std::set<std::string> defined;
    for (const Ort::ConstNode& node : nodes) {
      for (const Ort::ConstValueInfo& value : values_read(node)) {
        if (!defined.insert(value.GetName()).second) continue;
        if (value.IsConstantInitializer()) {
          write_initializer(value, proto);
        } else {
          *proto.add_input() = declaration_of(value);
        }
      }
      for (const Ort::ConstValueInfo& value : values_written(node)) defined.insert(value.GetName());
      write_node(node, *proto.add_node());
    }
    for (const Ort::ConstValueInfo& value : outputs) *proto.add_output() = declaration_of(value);
    return onnx::read_model(model, [&](const onnx::ExternalTensor& external) {
      return onnx::StoredTensor([tensor = weights_.at(external.offset)] { return Tensor(tensor); });
    });
  }

 private:
  void write_tensor(const OrtValue* value, pb::TensorProto& proto) {
    const Tensor tensor = tensor_of(value);
    proto.set_data_type(onnx::code_of(tensor.dtype()));
    proto.mutable_dims()->Add(tensor.extents().begin(), tensor.extents().end());
    proto.set_data_location(pb::TensorProto::EXTERNAL);
    pb::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key("offset");
    entry.set_value(cat(weights_.size()));
    weights_.push_back(onnx::copy_elements(tensor.dtype(), tensor.extents(), onnx::bytes_of(tensor)));
  }

  void write_initializer(Ort::ConstValueInfo value, pb::GraphProto& graph) {
    Ort::ConstValue contents;
    check(value.GetInitializer(contents));
    pb::TensorProto& proto = *graph.add_initializer();
    proto.set_name(value.GetName());
    write_tensor(contents, proto);
  }

  void write_subgraph(Ort::ConstGraph graph, pb::GraphProto& proto) {
    for (const Ort::ConstValueInfo& value : graph.GetInputs()) *proto.add_input() = declaration_of(value);
    for (const Ort::ConstValueInfo& value : graph.GetOutputs()) *proto.add_output() = declaration_of(value);
    for (const Ort::ConstValueInfo& value : graph.GetInitializers()) {
      if (!value.IsFromOuterScope()) write_initializer(value, proto);
    }
    for (const Ort::ConstNode& node : graph.GetNodes()) write_node(node, *proto.add_node());
  }

  void write_attribute(Ort::ConstOpAttr attribute, OrtOpAttrType type, pb::AttributeProto& proto) {
    proto.set_name(attribute.GetName());
    switch (type) {
      case ORT_OP_ATTR_INT:
        proto.set_type(pb::AttributeProto::INT);
        return proto.set_i(attribute_value<int64_t>(attribute));
      case ORT_OP_ATTR_FLOAT:
        proto.set_type(pb::AttributeProto::FLOAT);
        return proto.set_f(attribute_value<float>(attribute));
      case ORT_OP_ATTR_STRING:
        proto.set_type(pb::AttributeProto::STRING);
        return proto.set_s(attribute_value<std::string>(attribute));
      case ORT_OP_ATTR_INTS:
        for (const int64_t item : values_of<int64_t>(attribute)) proto.add_ints(item);
        return proto.set_type(pb::AttributeProto::INTS);
      case ORT_OP_ATTR_FLOATS:
        for (const float item : values_of<float>(attribute)) proto.add_floats(item);
        return proto.set_type(pb::AttributeProto::FLOATS);
      case ORT_OP_ATTR_STRINGS:
        for (const std::string& item : values_of<std::string>(attribute)) proto.add_strings(item);
        return proto.set_type(pb::AttributeProto::STRINGS);
      case ORT_OP_ATTR_TENSOR: {
        Ort::Value tensor;
        check(attribute.GetTensorAttributeAsOrtValue(tensor));
        write_tensor(tensor, *proto.mutable_t());
        return proto.set_type(pb::AttributeProto::TENSOR);
      }
      default:
        return;
    }
  }

  void write_node(Ort::ConstNode node, pb::NodeProto& proto) {
    const auto name_of = [](const OrtValueInfo* value) {
      return value == nullptr ? "" : Ort::ConstValueInfo(value).GetName();
    };
    proto.set_name(node.GetName());
    proto.set_op_type(node.GetOperatorType());
    proto.set_domain(node.GetDomain());
    for (const Ort::ConstValueInfo& value : node.GetInputs()) proto.add_input(name_of(value));
    for (const Ort::ConstValueInfo& value : node.GetOutputs()) proto.add_output(name_of(value));
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
      // It fails for an attribute that holds a type, of which the importer needs only the name.
      OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
      const Ort::Status ignored(Ort::GetApi().OpAttr_GetType(attribute, &type));
      if (type != ORT_OP_ATTR_GRAPH) write_attribute(attribute, type, *proto.add_attribute());
    }
    for (const auto& [name, subgraph] : node.GetSubgraphs()) {
      pb::AttributeProto& attribute = *proto.add_attribute();
      attribute.set_name(name);
      attribute.set_type(pb::AttributeProto::GRAPH);
      write_subgraph(subgraph, *attribute.mutable_g());
    }
  }

  std::vector<Tensor> weights_;  // an external tensor's offset is its position here
};

}  // namespace

Values values_read(Ort::ConstNode node) {
  Values values = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  return without_gaps(std::move(values));
}

Values values_written(Ort::ConstNode node) { return without_gaps(node.GetOutputs()); }

std::string place_of(Ort::ConstNode node) {
  onnx::NodeDef definition = {node.GetName(), node.GetOperatorType()};
  const Values outputs = values_written(node);
  if (definition.name.empty() && !outputs.empty()) definition.name = outputs.front().GetName();
  return definition.place();
}

Container container_of(Ort::ConstValueInfo value) {
  const pb::ValueInfoProto declared = declaration_of(value);
  const pb::TypeProto& type = declared.type();
  return {.sequence = type.has_sequence_type() || type.optional_type().elem_type().has_sequence_type(),
          .optional = type.has_optional_type()};
}

void expect_known(Ort::ConstNode node) try {
  const onnx::NodeDef definition = {.type = node.GetOperatorType(), .domain = node.GetDomain()};
  if (onnx::find_importer(definition.operator_name()) == nullptr)
    throw ModelError() << "the operator " << definition.operator_name() << " is not supported";
  std::ranges::for_each(values_read(node), declaration_of);
  std::ranges::for_each(values_written(node), declaration_of);
  for (const auto& [name, subgraph] : node.GetSubgraphs())
    std::ranges::for_each(subgraph.GetNodes(), expect_known);
} catch (Error& error) {
  error.prepend(place_of(node));
  throw;
}

std::shared_ptr<const onnx::Model> model_of(Ort::ConstGraph graph, std::span<const Ort::ConstNode> nodes,
                                            const Values& outputs) {
  return ModelWriter().write(graph, nodes, outputs);
}

}  // namespace dg::provider
