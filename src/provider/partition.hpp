#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/program.hpp"
#include "provider/ort.hpp"

namespace dg::provider {

// What this session's onnxruntime can hand to a fused node.
struct Border {
  bool passes_captures = true;   // values that only a subgraph reads
  bool passes_sequences = true;  // as inputs; its interface has no way to give one as an output
};

// Nodes that no path leaves and enters again, as a program that is imported but not compiled.
struct Piece {
  std::vector<Ort::ConstNode> nodes;
  std::shared_ptr<Program> program;
};

struct Partition {
  std::vector<Piece> pieces;
  // Why nodes are left to other providers. A failure is a node that has an importer, which refused it.
  std::vector<std::string> unsupported;
  std::vector<std::string> failures;
};

// As few pieces as hold all the nodes that can be imported.
Partition partition(Ort::ConstGraph graph, const Border& border);

}  // namespace dg::provider
