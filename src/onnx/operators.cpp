#include "onnx/operators.hpp"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <set>

#include "onnx/graph.hpp"
#include "onnx/narrow_types.hpp"

namespace dg::onnx {
namespace {

using Entries = std::map<std::string_view, OperatorEntry>;

Entries collect_entries() {
  const std::vector<OperatorTable> families = {
      activation_operators(),    branch_operators(),         constant_operators(),
      convolution_operators(),   einsum_operators(),         elementwise_operators(),
      experimental_operators(),  indexing_operators(),       loop_operators(),
      matrix_operators(),        movement_operators(),       ngram_operators(),
      normalization_operators(), pooling_operators(),        quantization_operators(),
      random_operators(),        recurrent_operators(),      reduction_operators(),
      resize_operators(),        sampling_operators(),       selection_operators(),
      sequence_operators(),      shape_operators(),          signal_operators(),
      softmax_operators(),       transformer_operators(),    detection_plugin_operators(),
      expert_operators(),        feature_plugin_operators(), fused_attention_operators(),
      fused_gate_operators(),    fused_norm_operators(),     grouped_attention_operators(),
      packed_weight_operators(), position_operators(),       stateful_operators(),
  };
  Entries entries;
  for (const OperatorTable& family : families) {
    for (const OperatorEntry& entry : family) {
      if (!entries.emplace(entry.name, entry).second)
        throw InternalError() << entry.name << " has two importers";
    }
  }
  return entries;
}

const Entries& entries() {
  static const Entries all = collect_entries();
  return all;
}

const OperatorEntry* find_entry(std::string_view name) {
  // TensorRT finds its plug-ins by type alone, so exporters put them in any domain.
  if (name.ends_with("_TRT")) name.remove_prefix(name.rfind('.') + 1);
  const auto found = entries().find(name);
  return found == entries().end() ? nullptr : &found->second;
}

void expect_accepted(const Node& node, const NodeDef& definition, const Accepted& accepted) {
  const std::set<std::string> known = absl::StrSplit(std::string(accepted.attributes), ' ');
  for (const Attribute& attribute : definition.attributes) {
    // ONNX leaves names with two underscores to the tools' own notes.
    expect(known.contains(attribute.name) || attribute.name.starts_with("__") || !node.has(attribute.name),
           "the attribute '", attribute.name, "' is not supported");
  }
  for (size_t position = accepted.inputs; position < node.input_count(); ++position) {
    expect(!node.has_input(position), "input ", position, " ('", definition.inputs[position],
           "') is not supported");
  }
}

// The narrow type that the results keep, if the operator only moves elements of one.
const NarrowType* moved_narrow_type(const Node& node, std::string_view name) {
  static const std::set<std::string_view> movers = {"Concat", "Expand",    "Flatten",  "Gather", "Identity",
                                                    "Pad",    "Reshape",   "Slice",    "Split",  "Squeeze",
                                                    "Tile",   "Transpose", "Unsqueeze"};
  static const std::set<std::string_view> readers = {"Cast",
                                                     "CastLike",
                                                     "DequantizeLinear",
                                                     "QuantizeLinear",
                                                     "Shape",
                                                     "Size",
                                                     "com.microsoft.DequantizeLinear",
                                                     "com.microsoft.GatherBlockQuantized",
                                                     "com.microsoft.QuantizeLinear"};
  if (readers.contains(name)) return nullptr;
  const NarrowType* moved = movers.contains(name) ? node.narrow_input(0) : nullptr;
  for (size_t position = 0; position < node.input_count(); ++position) {
    const NarrowType* type = node.narrow_input(position);
    if (type != nullptr && type != moved)
      throw ModelError() << "input " << position << " is " << type->name << ", which is not supported here";
  }
  return moved;
}

}  // namespace

Importer find_importer(std::string_view name) {
  const OperatorEntry* entry = find_entry(name);
  return entry == nullptr ? nullptr : entry->import;
}

Results import_operator(const Node& node, const NodeDef& definition) {
  const OperatorEntry* entry = find_entry(definition.operator_name());
  expect(entry != nullptr, "the operator is not supported");
  if (entry->accepted) expect_accepted(node, definition, *entry->accepted);
  const NarrowType* moved = moved_narrow_type(node, entry->name);
  Results results = entry->import(node);
  if (moved != nullptr) {
    for (Datum& result : results.data) result.narrow = moved;
  }
  return results;
}

std::vector<std::string> supported_operators() {
  std::vector<std::string> names;
  for (const auto& entry : entries()) names.emplace_back(entry.first);
  return names;
}

}  // namespace dg::onnx
