#include "onnx/graph.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_set>

namespace dg::onnx {
namespace {

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype;
};

// By ONNX's code.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"undefined"},
    {"float", DType::kF32},
    {"uint8", DType::kU8},
    {"int8", DType::kI8},
    {"uint16", DType::kU16},
    {"int16", DType::kI16},
    {"int32", DType::kI32},
    {"int64", DType::kI64},
    {"string"},
    {"bool", DType::kBool},
    {"float16", DType::kF16},
    {"double", DType::kF64},
    {"uint32", DType::kU32},
    {"uint64", DType::kU64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::kBF16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
});

bool is_known_code(int64_t code) { return code >= 0 && code < std::ssize(kElementTypes); }

constexpr size_t kNoNode = -1;

// For each name that the graph defines, the position of the node that does.
using Producers = std::unordered_map<std::string_view, size_t>;

Producers find_producers(const Graph& graph) {
  Producers producers;
  for (const auto& initializer : graph.initializers) producers.emplace(initializer.first, kNoNode);
  for (const ValueInfo& input : graph.inputs) {
    if (!producers.emplace(input.name, kNoNode).second) {
      throw ModelError() << "two inputs are named '" << input.name << "'";
    }
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& output : graph.nodes[i].outputs) {
      if (!output.empty() && !producers.emplace(output, i).second) {
        throw ModelError() << graph.nodes[i].place() << ": its output '" << output << "' is defined twice";
      }
    }
  }
  return producers;
}

// A depth-first walk with its own stack, since chains of nodes can be very long. A sorted graph keeps its
// order.
std::vector<size_t> dependency_order(const Graph& graph, const Producers& producers) {
  enum class State : uint8_t { kNew, kOpen, kPlaced };
  struct Visit {
    size_t node;
    std::vector<std::string_view> pending;
  };
  std::vector<State> states(graph.nodes.size(), State::kNew);
  std::vector<Visit> stack;
  const auto open = [&](size_t node) {
    if (states[node] == State::kOpen) {
      throw ModelError() << "the graph has a cycle: " << graph.nodes[node].place()
                         << " depends on its own output";
    }
    if (states[node] == State::kPlaced) return;
    states[node] = State::kOpen;
    stack.push_back({node, graph.nodes[node].uses()});
  };

  std::vector<size_t> order;
  for (size_t root = 0; root < graph.nodes.size(); ++root) {
    for (open(root); !stack.empty();) {
      Visit& visit = stack.back();
      if (visit.pending.empty()) {
        states[visit.node] = State::kPlaced;
        order.push_back(visit.node);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(visit.pending.back());
      visit.pending.pop_back();
      if (producer != producers.end() && producer->second != kNoNode) open(producer->second);
    }
  }
  return order;
}

}  // namespace

std::optional<DType> find_dtype(int64_t code) {
  return is_known_code(code) ? kElementTypes[code].dtype : std::nullopt;
}

DType dtype_of_code(int64_t code) {
  if (const std::optional<DType> dtype = find_dtype(code)) return *dtype;
  throw ModelError() << "the element type "
                     << (is_known_code(code) ? cat(kElementTypes[code].name) : cat(code))
                     << " is not supported";
}

int code_of(DType dtype) {
  return std::ranges::find(kElementTypes, std::optional(dtype), &ElementType::dtype) - kElementTypes.begin();
}

StoredTensor::StoredTensor(std::function<Tensor()> load, const NarrowType* narrow)
    : state_(std::make_shared<State>()), narrow_(narrow) {
  state_->load = std::move(load);
}

const Tensor& StoredTensor::get() const {
  const std::scoped_lock lock(state_->mutex);
  if (!state_->tensor) state_->tensor = state_->load();
  return *state_->tensor;
}

const Graph* Attribute::graph() const {
  const auto* held = std::get_if<std::shared_ptr<const Graph>>(&value);
  return held != nullptr ? held->get() : nullptr;
}

std::vector<std::string_view> NodeDef::uses() const {
  std::vector<std::string_view> names(inputs.begin(), inputs.end());
  std::erase(names, "");
  for (const Attribute& attribute : attributes) {
    if (const Graph* graph = attribute.graph())
      names.insert(names.end(), graph->captures.begin(), graph->captures.end());
  }
  return names;
}

void link(Graph& graph) {
  const Producers producers = find_producers(graph);
  std::set<std::string_view> captures;
  for (const NodeDef& node : graph.nodes) {
    for (const std::string_view name : node.uses()) {
      if (!producers.contains(name)) captures.insert(name);
    }
  }
  for (const ValueInfo& output : graph.outputs) {
    if (!producers.contains(output.name)) captures.insert(output.name);
  }
  graph.captures.assign(captures.begin(), captures.end());

  std::vector<NodeDef> sorted;
  sorted.reserve(graph.nodes.size());
  for (const size_t position : dependency_order(graph, producers))
    sorted.push_back(std::move(graph.nodes[position]));
  graph.nodes = std::move(sorted);
}

void expect_closed(const Graph& graph) {
  if (graph.captures.empty()) return;
  const std::string& name = graph.captures.front();
  for (const NodeDef& node : graph.nodes) {
    if (std::ranges::count(node.uses(), name) > 0) {
      throw ModelError() << node.place() << ": it reads '" << name
                         << "', which no node, input or initializer defines";
    }
  }
  throw ModelError() << "no node, input or initializer defines the output '" << name << "'";
}

std::vector<const NodeDef*> needed_nodes(const Graph& graph, const std::vector<std::string>& targets,
                                         const std::function<bool(const std::string&)>& is_given) {
  std::unordered_set<std::string_view> needed(targets.begin(), targets.end());
  const auto must_compute = [&](const std::string& name) { return needed.contains(name) && !is_given(name); };
  std::vector<const NodeDef*> nodes;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, must_compute)) continue;
    nodes.push_back(&*node);
    for (const std::string_view name : node->uses()) needed.insert(name);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

bool defines(const Graph& graph, const std::string& name) {
  return graph.initializers.contains(name) || std::ranges::count(graph.inputs, name, &ValueInfo::name) > 0 ||
         std::ranges::any_of(graph.nodes,
                             [&](const NodeDef& node) { return std::ranges::count(node.outputs, name) > 0; });
}

std::vector<std::string> names_of(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names;
  for (const ValueInfo& value : values) names.push_back(value.name);
  return names;
}

const Function* Model::function_for(const NodeDef& node) const {
  if (functions.empty()) return nullptr;
  const auto found = functions.find({node.operator_name(), node.overload});
  return found == functions.end() ? nullptr : &found->second;
}

const ModelInfo& info(const Model& model) { return model.info; }

}  // namespace dg::onnx
