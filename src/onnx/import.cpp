#include "onnx/import.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "ir/edit.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/narrowing.hpp"
#include "onnx/ops/sequence.hpp"
#include "onnx/scope.hpp"

namespace dg::onnx {
namespace {

// Gives the inputs their types. Dimensions with one name and range share a symbol.
class InputTypes {
 public:
  InputTypes(const std::vector<ValueInfo>& inputs, const ImportOptions& options, Module& module)
      : options_(options), module_(module) {
    for (const ValueInfo& input : inputs) {
      const std::vector<Axis> axes = axes_of(input);
      for (const Axis& axis : axes) {
        int64_t& optimal = sizes_[axis.key()].optimal;
        optimal = std::max(optimal, axis.range.typical);
      }
      if (axes.size() >= 3 || std::ranges::count_if(axes, &Axis::is_open) >= 2)
        sizes_[axes[0].key()].is_batch = true;
    }
  }

  TensorType of(const ValueInfo& input) {
    TensorType type{input.dtype};
    for (const Axis& axis : axes_of(input)) type.shape.push_back(size_of(axis));
    return type;
  }

 private:
  static constexpr int64_t kTypicalBatch = 4;
  using Key = std::tuple<std::string, int64_t, int64_t>;

  struct Axis {
    bool is_open() const { return range.min != range.max; }
    Key key() const { return {name, range.min, range.max}; }

    std::string name;
    SizeRange range;
  };

  // What all the inputs that share a size say of it.
  struct SharedSize {
    std::optional<int64_t> typical() const {
      if (optimal > 0) return optimal;
      return is_batch ? std::optional(kTypicalBatch) : std::nullopt;
    }

    int64_t optimal = 0;
    bool is_batch = false;
    std::optional<Dim> symbol;
  };

  std::vector<Axis> axes_of(const ValueInfo& input) const {
    if (input.container.sequence)
      throw InputError() << "input '" << input.name << "' is a sequence, whose length is not known yet";
    const auto given = options_.input_sizes.find(input.name);
    const std::vector<SizeRange>* ranges = given == options_.input_sizes.end() ? nullptr : &given->second;
    if (!input.shape && ranges == nullptr) {
      throw InputError() << "the model does not give the rank of input '" << input.name
                         << "'; give its dimensions";
    }
    const std::vector<ValueInfo::Size> declared =
        input.shape ? *input.shape : std::vector<ValueInfo::Size>(ranges->size());
    if (ranges != nullptr && ranges->size() != declared.size()) {
      throw InputError() << "input '" << input.name << "' has " << declared.size() << " dimensions, but "
                         << ranges->size() << " are given";
    }
    std::vector<Axis> axes;
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      const SizeRange range = options_.range_of(input, axis);
      if (range.min < 0 || range.min > range.max) {
        throw InputError() << "input '" << input.name << "', dimension " << axis << ": " << range.min
                           << " to " << range.max << " is not a range of sizes";
      }
      const std::string& name = declared[axis].name;
      axes.push_back({name.empty() ? cat(input.name, '[', axis, ']') : name, range});
    }
    return axes;
  }

  Dim size_of(const Axis& axis) {
    if (!axis.is_open()) return axis.range.min;
    SharedSize& size = sizes_.at(axis.key());
    if (!size.symbol || options_.unshared_names.contains(axis.name)) {
      size.symbol = Dim::symbol(axis.name, axis.range, std::nullopt, size.typical());
      module_.input_sizes.push_back(*size.symbol);
    }
    return *size.symbol;
  }

  const ImportOptions& options_;
  Module& module_;
  std::map<Key, SharedSize> sizes_;
};

void expect_known_inputs(const ModelInfo& info, const ImportOptions& options) {
  const std::vector<std::string> names = names_of(info.inputs);
  for (const auto& given : options.input_sizes) {
    if (std::ranges::count(names, given.first) == 0) {
      throw InputError() << "the model has no input named '" << given.first << "'; its inputs are "
                         << join(names);
    }
  }
}

// The nodes that the targets need, also in subgraphs. A call counts as the nodes of its function.
std::vector<const NodeDef*> reachable_nodes(const Model& model, const std::vector<std::string>& targets) {
  std::vector<const NodeDef*> nodes;
  std::set<const Graph*> seen;
  std::vector<const Graph*> pending = {&model.graph};
  const auto visit = [&](const Graph* graph) {
    if (graph != nullptr && seen.insert(graph).second) pending.push_back(graph);
  };
  while (!pending.empty()) {
    const Graph& graph = *pending.back();
    pending.pop_back();
    for (const NodeDef* node : needed_nodes(graph, &graph == &model.graph ? targets : names_of(graph.outputs),
                                            [](const std::string&) { return false; })) {
      if (const Function* function = model.function_for(*node)) {
        visit(&function->body);
      } else {
        nodes.push_back(node);
      }
      for (const Attribute& attribute : node->attributes) visit(attribute.graph());
    }
  }
  return nodes;
}

bool is_tensorrt_plugin(std::string_view name) {
  return name.ends_with("_TRT") || name.starts_with("trt.") || name.starts_with("TRT.") ||
         name.starts_with("mmdeploy.TRT");
}

void expect_supported(const Model& model, const std::vector<std::string>& targets) {
  std::set<std::string> names;
  for (const NodeDef* node : reachable_nodes(model, targets)) {
    if (find_importer(node->operator_name()) == nullptr) names.insert(node->operator_name());
  }
  if (names.empty()) return;
  ModelError error;
  error << "the model uses operators that are not supported: " << join(names);
  if (std::ranges::any_of(names, is_tensorrt_plugin)) {
    error << ". Only the common TensorRT plugins are read: export the model again for plain ONNX";
  }
  if (std::ranges::any_of(names,
                          [](std::string_view name) { return name.starts_with("com.microsoft.nchwc."); })) {
    error
        << ". onnxruntime writes nchwc operators for one CPU when it saves a fully optimised model: use the "
           "original file, or save it again with ORT_ENABLE_EXTENDED or below";
  }
  throw error;
}

OutputHeader header_of(const Datum& output) {
  const int64_t tensors = std::ssize(output.values);
  switch (output.kind) {
    case Datum::Kind::kNothing:
      return {OutputHeader::Kind::kAbsent, tensors};
    case Datum::Kind::kTensor:
      return {OutputHeader::Kind::kTensor, tensors};
    case Datum::Kind::kStack:
      return {OutputHeader::Kind::kRows, tensors};
    default:
      return {OutputHeader::Kind::kElements, tensors};
  }
}

// An output has no form for pieces, so they are cut apart.
std::vector<Datum> results_of(Scope& scope, const std::vector<Datum>& arguments,
                              const std::vector<std::string>& names) {
  std::vector<Datum> results = scope.run(arguments, names);
  for (size_t i = 0; i < names.size(); ++i) {
    if (results[i].kind != Datum::Kind::kPieces) continue;
    const Value length = scope.builder().size(results[i].values[1].count());
    const int64_t count = scope.contents(length, cat("(length of ", names[i], ')')).int_at(0);
    scope.state().count_nodes(count, kNodesOfAPiece);
    results[i] = {Datum::Kind::kSequence, cut_pieces(scope.builder(), results[i], count)};
  }
  return results;
}

void import_outputs(Scope& scope, const std::vector<Datum>& arguments,
                    const std::vector<std::string>& names) {
  Module& module = scope.builder().module();
  const ImportState& state = scope.state();
  const std::vector<Datum> results = results_of(scope, arguments, names);
  for (size_t i = 0; i < names.size(); ++i) {
    if (!state.options.outputs.empty() || state.model.info.outputs[i].container.is_plain()) {
      module.outputs.push_back(results[i].as_tensor(cat("output '", names[i], "'")));
    } else {
      module.outputs.push_back(scope.builder().constant(header_of(results[i]).tensor()));
      module.outputs.insert(module.outputs.end(), results[i].values.begin(), results[i].values.end());
    }
    module.output_names.resize(module.outputs.size(), names[i]);
  }
}

// For a name that NeedsValue gave to something outside the main graph's values. The import goes the same way
// as the one that threw it, and so comes to the same place.
Value import_until_reached(Scope& scope, const std::vector<Datum>& arguments, const std::string& name) {
  try {
    results_of(scope, arguments, names_of(scope.state().model.info.outputs));
  } catch (const Reached& reached) {
    return reached.value;
  }
  throw InputError() << "the model has no value named '" << name << "'";
}

}  // namespace

SizeRange ImportOptions::range_of(const ValueInfo& input, size_t axis) const {
  if (const auto given = input_sizes.find(input.name); given != input_sizes.end()) return given->second[axis];
  const ValueInfo::Size& size = (*input.shape)[axis];
  if (size.value) return {*size.value, *size.value};
  const auto named = named_sizes.find(size.name);
  return named == named_sizes.end() ? default_size : named->second;
}

Module import_model(const Model& model, const ImportOptions& options, ValueNames* value_names,
                    NodeKeys* node_keys) {
  expect_known_inputs(model.info, options);
  const std::vector<std::string> names =
      options.outputs.empty() ? names_of(model.info.outputs) : options.outputs;
  expect_supported(model, names);

  Module module;
  InputTypes types(model.info.inputs, options, module);
  std::vector<Datum> arguments;
  for (const ValueInfo& input : model.info.inputs) {
    arguments.push_back(Datum::tensor(module.add_parameter(input.name, types.of(input))));
  }
  ImportState state{model, options, node_keys};
  if (options.takes_random_state)
    state.random_state = module.add_parameter("(random state)", {DType::kU64, {2}});
  Builder builder(module);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto narrow = model.narrow_inputs.find(model.info.inputs[i].name);
    if (narrow == model.narrow_inputs.end()) continue;
    builder.origins = {{"Cast", narrow->first}};
    arguments[i] = narrowed_to(*narrow->second, {builder, arguments[i].values[0]}, false);
    builder.origins = {};
  }
  Scope scope(state, builder);
  if (names.size() == 1 && !defines(model.graph, names[0])) {
    module.outputs = {import_until_reached(scope, arguments, names[0])};
    module.output_names = names;
  } else {
    import_outputs(scope, arguments, names);
  }
  if (value_names != nullptr) *value_names = scope.value_names();
  tidy(module);
  return module;
}

bool has_random_operators(const Model& model) {
  const OperatorTable random = random_operators();
  return std::ranges::any_of(reachable_nodes(model, names_of(model.info.outputs)), [&](const NodeDef* node) {
    return std::ranges::any_of(random, [&](const auto& entry) { return entry.name == node->type; });
  });
}

std::vector<std::string> node_names(const Model& model) {
  std::vector<std::string> names;
  for (const NodeDef* node : reachable_nodes(model, names_of(model.info.outputs)))
    names.push_back(node->name);
  return names;
}

}  // namespace dg::onnx
