#include "onnx/variant.hpp"

#include <dynagraph_onnx.pb.h>

#include "onnx/graph.hpp"

namespace dg::onnx {
namespace {

// Makes what was an input the result of a node. Its attribute is for other runtimes that get a part of it.
pb::AttributeProto* add_maker(Model& model, const std::string& output, const std::string& type,
                              const std::vector<std::string>& inputs) {
  model.graph.nodes.push_back({.name = output, .type = type, .inputs = inputs, .outputs = {output}});
  const auto node = std::make_shared<pb::NodeProto>();
  node->set_op_type(type);
  node->add_output(output);
  for (const std::string& input : inputs) node->add_input(input);
  model.added_nodes.push_back(node);
  return inputs.empty() ? node->add_attribute() : nullptr;
}

void add_empty_optional(Model& model, const std::string& name) {
  pb::AttributeProto& type = *add_maker(model, name, "Optional", {});
  type.set_name("type");
  type.set_type(pb::AttributeProto::TYPE_PROTO);
  for (const pb::ValueInfoProto& input : model.proto->graph().input()) {
    if (input.name() == name) *type.mutable_tp() = input.type().optional_type().elem_type();
  }
}

void add_sequence(Model& model, const ValueInfo& input, const std::vector<ValueInfo>& elements) {
  if (!elements.empty()) {
    add_maker(model, input.name, "SequenceConstruct", names_of(elements));
    model.graph.inputs.insert(model.graph.inputs.end(), elements.begin(), elements.end());
    return;
  }
  pb::AttributeProto& dtype = *add_maker(model, input.name, "SequenceEmpty", {});
  dtype.set_name("dtype");
  dtype.set_type(pb::AttributeProto::INT);
  dtype.set_i(code_of(input.dtype));
}

}  // namespace

std::shared_ptr<const Model> with_input_form(const Model& model, const InputForm& form) {
  const auto variant = std::make_shared<Model>(model);
  Graph& graph = variant->graph;
  graph.inputs.clear();
  for (const ValueInfo& input : model.info.inputs) {
    if (form.absent.contains(input.name)) {
      add_empty_optional(*variant, input.name);
    } else if (input.container.sequence) {
      add_sequence(*variant, input, form.sequences.at(input.name));
    } else {
      graph.inputs.push_back(input);
    }
  }
  for (const ValueInfo& input : model.info.defaulted_inputs) {
    if (form.overridden.contains(input.name) && graph.initializers.erase(input.name) > 0)
      graph.inputs.push_back(input);
  }
  link(graph);
  variant->info.inputs = graph.inputs;
  variant->info.defaulted_inputs.clear();
  return variant;
}

}  // namespace dg::onnx
