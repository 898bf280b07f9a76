#include "onnx/operators.hpp"

#include <map>

#include "onnx/import.hpp"

namespace dg::onnx {
namespace {

std::map<std::string_view, Importer> collect_importers() {
  const std::vector<OperatorTable> families = {
      activation_operators(),    branch_operators(),      constant_operators(),     convolution_operators(),
      einsum_operators(),        elementwise_operators(), experimental_operators(), indexing_operators(),
      loop_operators(),          matrix_operators(),      movement_operators(),     ngram_operators(),
      normalization_operators(), pooling_operators(),     quantization_operators(), random_operators(),
      recurrent_operators(),     reduction_operators(),   resize_operators(),       sampling_operators(),
      selection_operators(),     sequence_operators(),    shape_operators(),        signal_operators(),
      softmax_operators(),       transformer_operators(),
  };
  std::map<std::string_view, Importer> importers;
  for (const OperatorTable& family : families) {
    for (const auto& [name, import] : family) {
      if (!importers.emplace(name, import).second) throw InternalError() << name << " has two importers";
    }
  }
  return importers;
}

const std::map<std::string_view, Importer>& importers() {
  static const std::map<std::string_view, Importer> all = collect_importers();
  return all;
}

}  // namespace

Importer find_importer(std::string_view name) {
  const auto found = importers().find(name);
  return found == importers().end() ? nullptr : found->second;
}

std::vector<std::string> supported_operators() {
  std::vector<std::string> names;
  for (const auto& entry : importers()) names.emplace_back(entry.first);
  return names;
}

}  // namespace dg::onnx
