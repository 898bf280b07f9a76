#pragma once

#include <string_view>
#include <vector>

#include "onnx/node.hpp"

namespace dg::onnx {

using Importer = Results (*)(const Node& node);

struct OperatorEntry {
  std::string_view name;  // outside the default domain, as com.microsoft.Gelu
  Importer import;
};

using OperatorTable = std::vector<OperatorEntry>;

// Null if the operator is not supported.
Importer find_importer(std::string_view name);

// One table for each file in ops/. A new one is also listed in operators.cpp.

}  // namespace dg::onnx
