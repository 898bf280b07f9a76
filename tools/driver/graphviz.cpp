#include "graphviz.hpp"

#include <sstream>
#include <unordered_map>

#include "base/text.hpp"
#include "ir/text.hpp"
#include "utf8.hpp"

namespace dg::driver {
namespace {

// A label in which no character of a model's names means anything to dot.
std::string label(const std::vector<std::string>& lines) {
  std::string text = "label=\"";
  for (const std::string& line : lines) {
    for (const char letter : as_utf8(line)) {
      if (letter == '"' || letter == '\\') text += '\\';
      text +=
          letter == '&' ? "&amp;" : std::string(1, static_cast<unsigned char>(letter) < ' ' ? ' ' : letter);
    }
    text += "\\n";
  }
  return text + '"';
}

class GraphWriter {
 public:
  explicit GraphWriter(bool brief) : brief_(brief) {}

  std::string write(const Module& module) {
    out_ << "digraph {\nnode [shape=box];\n";
    write_instructions(module);
    for (size_t i = 0; i < module.outputs.size(); ++i) {
      out_ << "output" << i << " [shape=oval, " << label({module.output_names[i]}) << "];\n";
      write_edge(module.outputs[i], cat("output", i));
    }
    out_ << "}\n";
    return out_.str();
  }

 private:
  void write_instructions(const Module& module) {
    for (const auto& instruction : module.instructions) {
      const std::string node = nodes_[instruction.get()] = cat('n', nodes_.size());
      out_ << node << " [" << label(lines_of(*instruction)) << "];\n";
      for (const Value& input : instruction->inputs) write_edge(input, node);
      for (const Module& body : instruction->modules) {
        out_ << "subgraph cluster" << clusters_++ << " {\n";
        write_instructions(body);
        out_ << "}\n";
        for (const Value& output : body.outputs) write_edge(output, node);
      }
    }
  }

  std::vector<std::string> lines_of(const Instruction& instruction) const {
    if (brief_) return {std::string(instruction.op.name())};
    std::vector<std::string> lines = {to_text(instruction.op, {.most_elements = 4})};
    for (const TensorType& type : instruction.types) lines.push_back(cat(type));
    if (!instruction.origins.empty()) lines.push_back(instruction.place());
    return lines;
  }

  void write_edge(Value from, const std::string& to) {
    out_ << nodes_.at(from.instruction) << " -> " << to << ";\n";
  }

  bool brief_;
  std::ostringstream out_;
  std::unordered_map<const Instruction*, std::string> nodes_;
  size_t clusters_ = 0;
};

}  // namespace

std::string to_graphviz(const Module& module, bool brief) { return GraphWriter(brief).write(module); }

}  // namespace dg::driver
