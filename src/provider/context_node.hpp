#pragma once

#include <memory>

#include "engine/program.hpp"
#include "provider/fused_node.hpp"
#include "provider/ort.hpp"

// A saved program as onnxruntime's EPContext node, whose inputs and outputs are in the program's order.
namespace dg::provider {

// Whether it is one that this provider wrote.
bool is_context_node(Ort::ConstNode node);
bool wants_context_nodes(const Config& config);

// Holds the program, or names a file that this writes beside the model that onnxruntime is about to save.
Ort::Node write_context_node(Ort::ConstGraph graph, const std::string& name, const Program& program,
                             const PortNames& names, const Config& config);

struct LoadedContext {
  std::shared_ptr<const Program> program;
  PortNames names;
};

// Throws InputError or ModelError if the program is missing, is damaged or does not fit the node.
LoadedContext read_context_node(Ort::ConstGraph graph, Ort::ConstNode node, const ChosenTarget& target,
                                const Config& config);

}  // namespace dg::provider
