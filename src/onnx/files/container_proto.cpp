#include "onnx/files/container_proto.hpp"

#include <dynagraph_onnx.pb.h>

#include <climits>
#include <memory>

#include "onnx/files/tensor_proto.hpp"

namespace dg::onnx {
namespace {

// Null unless every field is one that the message has. A TensorProto's elements or name are not.
template <class Message>
std::shared_ptr<Message> parse_exactly(std::string_view bytes) {
  auto message = std::make_shared<Message>();
  const bool parsed = bytes.size() <= INT_MAX && message->ParseFromArray(bytes.data(), bytes.size());
  return parsed && message->unknown_fields().empty() ? message : nullptr;
}

bool holds_only_tensors(const pb::SequenceProto& proto) {
  return proto.sparse_tensor_values().empty() && proto.sequence_values().empty() &&
         proto.map_values().empty() && proto.optional_values().empty();
}

Sequence read_sequence(const pb::SequenceProto& proto, const TensorReader& reader) {
  Sequence elements;
  for (const pb::TensorProto& element : proto.tensor_values()) elements.push_back(reader.read(element).get());
  return elements;
}

std::optional<NamedValue> parse_optional(std::string_view bytes, bool of_sequence,
                                         const std::filesystem::path& folder) {
  const auto proto = parse_exactly<pb::OptionalProto>(bytes);
  if (!proto || proto->has_sparse_tensor_value() || proto->has_map_value() || proto->has_optional_value())
    return std::nullopt;
  const TensorReader reader{proto, files_in(folder)};
  if (of_sequence ? proto->elem_type() == pb::OptionalProto::TENSOR : proto->has_sequence_value())
    return std::nullopt;
  if (proto->has_tensor_value()) return NamedValue{proto->name(), reader.read(proto->tensor_value()).get()};
  if (!proto->has_sequence_value()) return NamedValue{proto->name(), {}};
  if (!holds_only_tensors(proto->sequence_value())) return std::nullopt;
  return NamedValue{proto->name(), read_sequence(proto->sequence_value(), reader)};
}

void write_sequence(const Sequence& elements, pb::SequenceProto& proto) {
  proto.set_elem_type(pb::SequenceProto::TENSOR);
  for (const Tensor& element : elements)
    proto.add_tensor_values()->ParseFromString(to_tensor_proto({.tensor = element}));
}

template <class Message>
std::string serialized(Message& proto, const std::string& name) {
  proto.set_name(name);
  if (proto.ByteSizeLong() > INT_MAX) throw InputError() << "a .pb file holds at most 2 GB";
  return proto.SerializeAsString();
}

}  // namespace

std::optional<NamedValue> parse_container_proto(std::string_view bytes, const Container& container,
                                                const std::filesystem::path& folder) {
  if (container.optional) {
    if (std::optional<NamedValue> found = parse_optional(bytes, container.sequence, folder)) return found;
  }
  const auto proto = container.sequence ? parse_exactly<pb::SequenceProto>(bytes) : nullptr;
  if (!proto || !proto->has_elem_type() || !holds_only_tensors(*proto)) return std::nullopt;
  return NamedValue{proto->name(), read_sequence(*proto, {proto, files_in(folder)})};
}

std::string to_container_proto(const NamedValue& named, const Container& container) {
  const auto* elements = std::get_if<Sequence>(&named.value);
  if (elements != nullptr && !container.optional) {
    pb::SequenceProto proto;
    write_sequence(*elements, proto);
    return serialized(proto, named.name);
  }
  pb::OptionalProto proto;
  proto.set_elem_type(container.sequence ? pb::OptionalProto::SEQUENCE : pb::OptionalProto::TENSOR);
  if (elements != nullptr) write_sequence(*elements, *proto.mutable_sequence_value());
  if (const auto* tensor = std::get_if<Tensor>(&named.value))
    proto.mutable_tensor_value()->ParseFromString(to_tensor_proto({.tensor = *tensor}));
  return serialized(proto, named.name);
}

}  // namespace dg::onnx
