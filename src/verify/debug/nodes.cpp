#include "verify/debug/nodes.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace dg {
namespace {

using onnx::NodeDef;

// What a value depends on, from least to most.
enum class Source : uint8_t { kConstants, kSizes, kElements };

bool makes_sequence(const NodeDef& node) {
  constexpr auto kMakers =
      std::to_array<std::string_view>({"SequenceConstruct", "SequenceEmpty", "SequenceErase",
                                       "SequenceInsert", "SequenceMap", "SplitToSequence", "Optional"});
  return std::ranges::count(kMakers, node.type) > 0 ||
         std::ranges::any_of(node.attributes, [](const onnx::Attribute& attribute) {
           return attribute.graph() != nullptr &&
                  std::ranges::any_of(attribute.graph()->nodes, makes_sequence);
         });
}

// The values that may be sequences or optionals, which a part cannot give.
std::set<std::string_view> doubtful_values(const onnx::Model& model) {
  std::set<std::string_view> doubtful;
  for (const NodeDef& node : model.graph.nodes) {
    const bool passes_on = node.type == "Identity" || node.type == "If" || node.type == "Loop" ||
                           node.type == "OptionalGetElement";
    const bool reads_one =
        std::ranges::any_of(node.uses(), [&](std::string_view name) { return doubtful.contains(name); });
    const onnx::Function* function = model.function_for(node);
    if (makes_sequence(node) || (passes_on && reads_one) ||
        (function != nullptr && (reads_one || std::ranges::any_of(function->body.nodes, makes_sequence)))) {
      doubtful.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  for (const onnx::ValueInfo& output : model.info.outputs) {
    if (output.container.is_plain()) {
      doubtful.erase(output.name);
    } else {
      doubtful.insert(output.name);
    }
  }
  return doubtful;
}

}  // namespace

NodeList::NodeList(const onnx::Model& model) {
  const std::vector<std::string> outputs = names_of(model.info.outputs);
  std::map<std::string_view, Source> sources;
  std::map<std::string_view, size_t> last_readers;
  for (const onnx::ValueInfo& input : model.info.inputs) sources[input.name] = Source::kElements;
  for (const NodeDef* node : needed_nodes(model.graph, outputs, [](const std::string&) { return false; })) {
    Source source = Source::kConstants;
    for (const std::string_view name : node->uses()) source = std::max(source, sources[name]);
    if (source == Source::kConstants) continue;
    if (node->type == "Shape" || node->type == "Size") source = Source::kSizes;
    for (const std::string& name : node->outputs) sources[name] = source;
    for (const std::string_view name : node->uses()) last_readers[name] = nodes_.size();
    nodes_.push_back(node);
  }
  for (const std::string& name : outputs) last_readers[name] = nodes_.size();

  const std::set<std::string_view> doubtful = doubtful_values(model);
  for (size_t position = 0; position < nodes_.size(); ++position) {
    for (const std::string& name : nodes_[position]->outputs) {
      if (!last_readers.contains(name) || doubtful.contains(name)) continue;
      results_.push_back({name, position, last_readers[name], sources[name] == Source::kSizes});
    }
  }
}

std::optional<size_t> NodeList::position_of(const Origin& origin) const {
  const auto found = std::ranges::find_if(
      nodes_, [&](const NodeDef* node) { return node->name == origin.name && node->type == origin.type; });
  return found == nodes_.end() ? std::nullopt : std::optional<size_t>(found - nodes_.begin());
}

size_t first_failing(size_t count, const std::function<bool(size_t)>& fails) {
  constexpr size_t kGrowth = 4;
  size_t low = 0;  // its predecessor passes
  size_t high = count - 1;
  while (low < high) {
    const size_t tried = std::min(low * kGrowth, (low + high) / 2);
    if (fails(tried)) {
      high = tried;
    } else {
      low = tried + 1;
    }
  }
  return low;
}

}  // namespace dg
