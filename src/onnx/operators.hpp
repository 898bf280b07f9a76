#pragma once

#include <string_view>
#include <vector>

#include "onnx/node.hpp"

namespace dg::onnx {

using Importer = Results (*)(const Node& node);

// What an operator that ONNX does not define may have. Its makers add to it without a new version, so a node
// with more is refused.
struct Accepted {
  size_t inputs;
  std::string_view attributes;  // separated by spaces
};

struct OperatorEntry {
  std::string_view name;  // outside the default domain, as com.microsoft.Gelu
  Importer import;
  std::optional<Accepted> accepted;
};

using OperatorTable = std::vector<OperatorEntry>;

// Null if the operator is not supported.
Importer find_importer(std::string_view name);

// Throws ModelError, naming the cause, if the node has anything that its importer does not handle.
Results import_operator(const Node& node, const NodeDef& definition);

// One table for each file in ops/ and contrib/. A new one is also listed in operators.cpp.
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

OperatorTable detection_plugin_operators();
OperatorTable expert_operators();
OperatorTable feature_plugin_operators();
OperatorTable fused_attention_operators();
OperatorTable fused_gate_operators();
OperatorTable fused_norm_operators();
OperatorTable grouped_attention_operators();
OperatorTable packed_weight_operators();
OperatorTable position_operators();
OperatorTable stateful_operators();

}  // namespace dg::onnx
