#include "onnx/scope.hpp"

#include <algorithm>

#include "base/stop.hpp"
#include "base/switches.hpp"
#include "ir/edit.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/sources.hpp"
#include "onnx/narrow_types.hpp"
#include "onnx/operators.hpp"

namespace dg::onnx {
namespace {

// Work that one node can cause without bound counts as further nodes.
constexpr int64_t kInstructionsPerNode = 32;
constexpr int64_t kCopiedElementsPerNode = 64;

void note_key(NodeKeys& keys, const Module& module, size_t first, const std::string& key) {
  for (const auto& instruction : std::span(module.instructions).subspan(first)) {
    keys[instruction.get()] = key;
    for (const Module& body : instruction->modules) note_key(keys, body, 0, key);
  }
}

}  // namespace

Value SubModule::adopt(Value outer) {
  Value& inner = inner_[outer];
  if (inner) return inner;
  if (outer.as<op::Constant>() != nullptr || outer.as<op::Sizes>() != nullptr) {
    inner = builder.add(outer.instruction->op);
  } else {
    inner = module.add_parameter("", outer.type());
    adopted_.push_back(outer);
  }
  return inner;
}

bool SubModule::known_outside(const std::vector<Dim>& sizes) const {
  DimSet own(module.input_sizes.begin(), module.input_sizes.end());
  for (const auto& instruction : module.instructions) {
    for (const Dim& symbol : defined_symbols(*instruction)) own.insert(symbol);
  }
  return std::ranges::all_of(sizes, [&](const Dim& size) {
    return std::ranges::none_of(size.symbols(), [&](const Dim& symbol) { return own.contains(symbol); });
  });
}

Module SubModule::finish(Values outputs) {
  module.outputs = std::move(outputs);
  tidy(module);
  return std::move(module);
}

void ImportState::count_nodes(int64_t count, int64_t each) {
  nodes_left = count <= nodes_left / each ? nodes_left - count * each : -1;
  expect(nodes_left >= 0,
         "with its functions, loops and sequences written out, the model has too many nodes; ",
         "DYNAGRAPH_MAX_NODES raises the limit");
}

void ImportState::expect_shallow_sizes(const Instruction& instruction) const {
  Shape sizes = instruction.op.dims();
  for (const TensorType& type : instruction.types) sizes = joined(std::move(sizes), type.shape);
  for (const Dim& size : sizes) {
    expect(size.depth_with_bounds() <= deepest_size, "a size comes from more than ", deepest_size,
           " operations in a row; DYNAGRAPH_MAX_SIZE_DEPTH raises the limit");
  }
}

Scope::Scope(ImportState& state, Builder& builder)
    : state_(state), builder_(builder), graph_(state.model.graph) {}

Scope::Scope(const Node& node, const Graph& graph, const std::string& label, Builder& builder)
    : state_(node.scope().state_),
      builder_(builder),
      graph_(graph),
      inside_sub_module_(node.scope().inside_sub_module_),
      path_(cat(node.scope().path_, node.key(label), " > ")),
      depth_(node.scope().depth_ + 1) {
  expect(depth_ <= state_.deepest, "subgraphs and function calls are nested more than ", state_.deepest,
         " deep; DYNAGRAPH_MAX_NESTING raises the limit");
}

Scope::Scope(const Node& node, const Graph& graph, const std::string& label, SubModule* sub_module)
    : Scope(node, graph, label, sub_module != nullptr ? sub_module->builder : node.builder()) {
  outer_ = &node.scope();
  sub_module_ = sub_module;
  inside_sub_module_ |= sub_module != nullptr;
  call_ = outer_->call_;
  function_ = outer_->function_;
  builder_.origins = node.builder().origins;
}

Scope::Scope(const Node& call, const Function& function)
    : Scope(call, function.body, "call", call.builder()) {
  call_ = &call;
  function_ = &function;
}

std::vector<Datum> Scope::run(const std::vector<Datum>& arguments, const std::vector<std::string>& targets) {
  expect(arguments.size() == graph_.inputs.size(), "its graph takes ", graph_.inputs.size(),
         " inputs, but is given ", arguments.size());
  state_.count_nodes(std::ssize(graph_.nodes) + 1);
  const auto is_known = [&](const std::string& name) { return known_value(name) != nullptr; };
  for (size_t i = 0; i < arguments.size(); ++i) define(graph_.inputs[i].name, arguments[i]);

  const Origins origins = builder_.origins;
  for (const NodeDef* node : needed_nodes(graph_, targets, is_known)) import_node(*node);
  builder_.origins = origins;

  std::vector<Datum> results;
  for (const std::string& target : targets) {
    results.push_back(lookup(target));
    const NarrowType* narrow = results.back().narrow;
    if (narrow != nullptr && outer_ != nullptr)
      throw ModelError() << "'" << target << "' is " << narrow->name
                         << ", which cannot leave a branch or a loop";
  }
  return results;
}

void Scope::import_node(const NodeDef& definition) {
  check_stop();
  builder_.origins = {{definition.type, definition.name}};
  try {
    const auto& instructions = builder_.module().instructions;
    const int64_t before = std::ssize(instructions);
    Results results = lower(Node(*this, definition), definition);
    state_.count_nodes((std::ssize(instructions) - before) / kInstructionsPerNode);
    for (int64_t i = before; i < std::ssize(instructions); ++i) state_.expect_shallow_sizes(*instructions[i]);
    note_keys(definition, before);
    for (size_t i = 0; i < definition.outputs.size(); ++i) {
      if (definition.outputs[i].empty()) continue;
      expect(i < results.data.size(), "it has ", definition.outputs.size(), " outputs, but gives only ",
             results.data.size());
      define(definition.outputs[i], std::move(results.data[i]));
    }
  } catch (Error& error) {
    if (!std::string_view(error.what()).starts_with(definition.place())) error.prepend(definition.place());
    throw;
  }
}

void Scope::note_keys(const NodeDef& definition, size_t first_instruction) const {
  // The nodes of a function or a subgraph have noted their own.
  const auto has_graph = [](const Attribute& attribute) { return attribute.graph() != nullptr; };
  if (state_.node_keys == nullptr || state_.model.function_for(definition) != nullptr ||
      std::ranges::any_of(definition.attributes, has_graph)) {
    return;
  }
  const std::string key = path_ + *std::ranges::find_if_not(definition.outputs, &std::string::empty);
  note_key(*state_.node_keys, builder_.module(), first_instruction, key);
}

Results Scope::lower(const Node& node, const NodeDef& definition) {
  if (const Function* function = state_.model.function_for(definition)) {
    std::vector<Datum> arguments = node.data();
    if (arguments.size() < function->body.inputs.size()) arguments.resize(function->body.inputs.size());
    return Scope(node, *function).run(arguments);
  }
  return import_operator(node, definition);
}

int64_t Scope::opset(const std::string& domain) const {
  if (function_ != nullptr && function_->opsets.contains(domain)) return function_->opsets.at(domain);
  const auto found = state_.model.opsets.find(domain);
  if (found != state_.model.opsets.end()) return found->second;
  expect(!domain.empty(), "the model does not say which opset it uses");
  return 1;
}

const Attribute* Scope::call_attribute(std::string_view name) const {
  if (call_ == nullptr) return nullptr;
  if (const Attribute* given = call_->find_attribute(name)) return given;
  const auto found = std::ranges::find(function_->defaults, name, &Attribute::name);
  return found == function_->defaults.end() ? nullptr : &*found;
}

bool Scope::is_captured(const std::string& name) const {
  return outer_ != nullptr && std::ranges::binary_search(graph_.captures, name);
}

const Tensor* Scope::known_value(const std::string& name) const {
  const auto& known = state_.options.known_values;
  const auto found = known.empty() ? known.end() : known.find(path_ + name);
  return found == known.end() ? nullptr : &found->second;
}

const Datum& Scope::define(const std::string& name, Datum datum) {
  for (const Value value : datum.values) {
    expect(value.rank() <= kMostAxes, "'", name, "' has ", value.rank(), " axes, but the limit is ",
           kMostAxes);
  }
  return data_[name] = std::move(datum);
}

Datum Scope::lookup(const std::string& name) {
  Datum datum = find(name);
  state_.count_nodes(std::ssize(datum.values) / kCopiedElementsPerNode);
  return datum;
}

const NarrowType* Scope::narrow_type_of(const std::string& name) const {
  if (const auto found = data_.find(name); found != data_.end()) return found->second.narrow;
  if (const auto found = graph_.initializers.find(name); found != graph_.initializers.end())
    return found->second.narrow();
  return is_captured(name) ? outer_->narrow_type_of(name) : nullptr;
}

ValueNames Scope::value_names() const {
  ValueNames names;
  for (const auto& [name, datum] : data_) {
    if (datum.kind != Datum::Kind::kTensor) continue;
    std::string& chosen = names.try_emplace(datum.values[0], name).first->second;
    chosen = std::min(chosen, name);
  }
  return names;
}

Values Scope::counters() const {
  if (outer_ == nullptr && call_ != nullptr) return call_->scope().counters();
  if (outer_ == nullptr)
    return {state_.random_state ? state_.random_state : builder_.constant(Tensor::zeros(DType::kU64, {2}))};
  Values all = outer_->counters();
  for (Value& counter : all) counter = adopt(counter);
  if (sub_module_ != nullptr && sub_module_->trip) all.push_back(sub_module_->trip);
  return all;
}

Datum Scope::find(const std::string& name) {
  if (const Tensor* known = known_value(name)) return Datum::tensor(builder_.constant(*known));
  if (const auto found = data_.find(name); found != data_.end()) return found->second;
  if (const auto found = graph_.initializers.find(name); found != graph_.initializers.end()) {
    return define(name, Datum::tensor(builder_.constant(found->second.get()), found->second.narrow()));
  }
  expect(is_captured(name), "the model has no value named '", name, "'");
  Datum datum = outer_->lookup(name);
  for (Value& value : datum.values) value = adopt(value);
  return datum;
}

Tensor Scope::contents(const std::string& name) {
  return is_captured(name) ? outer_->contents(name)
                           : contents(lookup(name).values.at(0), name, path_.empty());
}

Tensor Scope::contents(Value value, const std::string& key, bool is_own_name) const {
  const std::string name = path_ + key;
  const auto expect_unambiguous = [&] {
    expect(is_own_name || !defines(state_.model.graph, name), "the importer needs the name '", name,
           "' for a value of its own; rename the model's");
  };
  if (const Tensor* known = known_value(key)) {
    expect_unambiguous();
    return *known;
  }
  if (std::optional<Tensor> constant = constant_of(value)) return *std::move(constant);
  if (value.count() == 0) {
    if (const std::optional<Extents> extents = static_extents(value.shape()))
      return {value.dtype(), *extents};
  }
  if (inside_sub_module_) throw NeedsInlining{};

  expect_unambiguous();
  if (state_.options.outputs == std::vector{name}) throw Reached{value};
  expect(std::ssize(state_.options.known_values) < switch_number("MAX_NEEDED_VALUES", 256),
         "too many ranks, axes or iterations depend on data; DYNAGRAPH_MAX_NEEDED_VALUES raises the limit");
  NeedsValue needs;
  needs.value = name;
  throw needs << "it needs the contents of '" << name << "', which depend on the inputs";
}

}  // namespace dg::onnx
