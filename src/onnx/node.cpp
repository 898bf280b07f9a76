#include "onnx/node.hpp"

#include <algorithm>

#include "ir/known_values.hpp"
#include "ir/ops/sources.hpp"
#include "onnx/lowering.hpp"
#include "onnx/narrow_types.hpp"
#include "onnx/scope.hpp"

namespace dg::onnx {
namespace {

template <class T>
const T& attribute_as(const Node& node, std::string_view name, std::string_view kind) {
  const Attribute* attribute = node.find_attribute(name);
  expect(attribute != nullptr, "the attribute '", name, "' is missing");
  const T* value = std::get_if<T>(&attribute->value);
  expect(value != nullptr, "the attribute '", name, "' must be ", kind);
  return *value;
}

}  // namespace

Value Datum::as_tensor(std::string_view what) const {
  expect(kind != Kind::kNothing, what, " is missing");
  expect(kind == Kind::kTensor, what, " is a sequence, but must be a tensor");
  return values[0];
}

Results::Results(const Values& values) {
  for (const Value value : values) data.push_back(Datum::tensor(value));
}

Node::Node(Scope& scope, const NodeDef& definition) : scope_(scope), definition_(definition) {}

Builder& Node::builder() const { return scope_.builder(); }
const std::string& Node::type() const { return definition_.type; }
int64_t Node::opset() const { return scope_.opset(definition_.domain); }

std::string Node::key(std::string_view what) const {
  const auto output = std::ranges::find_if_not(definition_.outputs, &std::string::empty);
  return cat(*output, " (", what, ')');
}

void Node::count_nodes(int64_t count, int64_t each) const { scope_.state().count_nodes(count, each); }

size_t Node::input_count() const { return definition_.inputs.size(); }
bool Node::has_input(size_t position) const { return datum(position).kind != Datum::Kind::kNothing; }

Datum Node::datum(size_t position) const {
  if (position >= input_count() || definition_.inputs[position].empty()) return {};
  return scope_.lookup(definition_.inputs[position]);
}

std::vector<Datum> Node::data() const {
  std::vector<Datum> all;
  for (size_t position = 0; position < input_count(); ++position) all.push_back(datum(position));
  return all;
}

const NarrowType* Node::narrow_input(size_t position) const {
  return position < input_count() ? scope_.narrow_type_of(definition_.inputs[position]) : nullptr;
}

NodeDef Node::respelled(const std::string& type, const std::vector<size_t>& positions,
                        std::vector<Attribute> attributes) const {
  NodeDef other = {.name = definition_.name,
                   .type = type,
                   .outputs = definition_.outputs,
                   .attributes = std::move(attributes)};
  for (const size_t position : positions)
    other.inputs.push_back(position < input_count() ? definition_.inputs[position] : "");
  return other;
}

Value Node::input(size_t position) const {
  return datum(position).as_tensor("input " + std::to_string(position));
}

Values Node::inputs() const {
  Values all = {input(0)};
  for (size_t position = 1; position < input_count(); ++position) all.push_back(input(position));
  return all;
}

Tensor Node::constant_input(size_t position) const {
  const auto* constant = input(position).as<op::Constant>();
  return constant != nullptr ? constant->value : scope_.contents(definition_.inputs[position]);
}

std::vector<Dim> Node::input_dims(size_t position, int64_t most) const {
  const Value x = input(position);
  expect(!is_float(x.dtype()), "input ", position, " is ", x.dtype(), ", but must hold integers");
  const int64_t count = static_size(x.count(), "length of a list");
  expect(count <= most, "input ", position, " has ", count, " elements, too many for a list of sizes");
  if (count == 0) return {};
  if (const auto* constant = x.as<op::Constant>()) return shape_of(constant->value.ints());
  // Adding up expressions takes time that grows with the square of their number.
  count_nodes(count / kMostTrackedElements, count);
  return builder().as_dims(static_extents(x.shape()) ? x : builder().reshape(x, {count}));
}

Dim Node::input_dim(size_t position) const {
  const std::vector<Dim> dims = input_dims(position);
  expect(dims.size() == 1, "input ", position, " must have one element, but has ", dims.size());
  return dims[0];
}

int64_t Node::static_size(const Dim& size, std::string_view what) const {
  const int64_t number = static_sizes_++;
  if (size.is_constant()) return size.constant();
  return scope_.contents(builder().size(size), key(number == 0 ? cat(what) : cat(what, ", ", number)))
      .int_at(0);
}

size_t Node::output_count() const { return definition_.outputs.size(); }

bool Node::wants_output(size_t position) const {
  return position < output_count() && !definition_.outputs[position].empty();
}

const Attribute* Node::find_attribute(std::string_view name) const {
  const auto found = std::ranges::find(definition_.attributes, name, &Attribute::name);
  if (found == definition_.attributes.end()) return nullptr;
  return found->reference.empty() ? &*found : scope_.call_attribute(found->reference);
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  return otherwise && !has(name) ? *otherwise : attribute_as<int64_t>(*this, name, "an integer");
}

double Node::real(std::string_view name, std::optional<double> otherwise) const {
  return otherwise && !has(name) ? *otherwise : attribute_as<double>(*this, name, "a float");
}

std::string Node::text(std::string_view name, std::optional<std::string_view> otherwise) const {
  return otherwise && !has(name) ? std::string(*otherwise)
                                 : attribute_as<std::string>(*this, name, "a string");
}

size_t Node::choice(std::string_view name, const std::vector<std::string_view>& choices) const {
  const std::string given = text(name, choices.front());
  const auto found = std::ranges::find(choices, given);
  expect(found != choices.end(), "the attribute '", name, "' is '", given, "', but must be one of ",
         join(choices));
  return found - choices.begin();
}

Extents Node::integers(std::string_view name) const {
  return attribute_as<Extents>(*this, name, "a list of integers");
}

Extents Node::integers(std::string_view name, Extents otherwise) const {
  return has(name) ? integers(name) : std::move(otherwise);
}

std::vector<double> Node::reals(std::string_view name) const {
  return attribute_as<std::vector<double>>(*this, name, "a list of floats");
}

std::vector<double> Node::reals(std::string_view name, std::vector<double> otherwise) const {
  return has(name) ? reals(name) : std::move(otherwise);
}

std::vector<std::string> Node::texts(std::string_view name, std::vector<std::string> otherwise) const {
  if (!has(name)) return otherwise;
  return attribute_as<std::vector<std::string>>(*this, name, "a list of strings");
}

Tensor Node::tensor(std::string_view name) const {
  return attribute_as<StoredTensor>(*this, name, "a tensor").get();
}

const NarrowType* Node::narrow_type(std::string_view name) const {
  const Attribute* attribute = find_attribute(name);
  if (attribute == nullptr) return nullptr;
  if (const auto* stored = std::get_if<StoredTensor>(&attribute->value)) return stored->narrow();
  const auto* code = std::get_if<int64_t>(&attribute->value);
  return code != nullptr ? find_narrow_type(*code) : nullptr;
}

const Graph& Node::graph(std::string_view name) const {
  return *attribute_as<std::shared_ptr<const Graph>>(*this, name, "a graph");
}

DType Node::dtype(std::string_view name, std::optional<DType> otherwise) const {
  return otherwise && integer(name, 0) == 0 ? *otherwise : dtype_of_code(integer(name));
}

int64_t Node::axis(std::string_view name, int64_t rank, std::optional<int64_t> otherwise) const {
  return normalize_axis(integer(name, otherwise), rank);
}

std::optional<Extents> Node::integers_or_input(std::string_view name, size_t position) const {
  if (has(name)) return integers(name);
  if (!has_input(position)) return std::nullopt;
  expect(is_integer(input(position).dtype()), "the input '", name, "' must hold integers");
  return constant_input(position).ints();
}

std::vector<Dim> Node::sizes_or_input(std::string_view name, size_t position, int64_t most) const {
  return has(name) ? shape_of(integers(name)) : input_dims(position, most);
}

}  // namespace dg::onnx
