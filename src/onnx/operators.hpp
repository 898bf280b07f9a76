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
OperatorTable activation_operators();
OperatorTable branch_operators();
OperatorTable constant_operators();
OperatorTable convolution_operators();
OperatorTable einsum_operators();
OperatorTable elementwise_operators();
OperatorTable experimental_operators();
OperatorTable indexing_operators();
OperatorTable loop_operators();
OperatorTable matrix_operators();
OperatorTable movement_operators();
OperatorTable ngram_operators();
OperatorTable normalization_operators();
OperatorTable pooling_operators();
OperatorTable quantization_operators();
OperatorTable random_operators();
OperatorTable recurrent_operators();
OperatorTable reduction_operators();
OperatorTable resize_operators();
OperatorTable sampling_operators();
OperatorTable selection_operators();
OperatorTable sequence_operators();
OperatorTable shape_operators();
OperatorTable signal_operators();
OperatorTable softmax_operators();
OperatorTable transformer_operators();

}  // namespace dg::onnx
