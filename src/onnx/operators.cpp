#include "onnx/operators.hpp"

#include <map>

#include "onnx/import.hpp"

namespace dg::onnx {
namespace {

std::map<std::string_view, Importer> collect_importers() {
  const std::vector<OperatorTable> families = {};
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
