#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/program.hpp"
#include "onnx/part.hpp"
#include "verify/compare.hpp"
#include "verify/debug/nodes.hpp"
#include "verify/reference.hpp"

namespace dg {

// Some nodes as a model of their own, which is fed the reference's values. Its outputs are the values that
// later nodes read, so what lies inside it is rewritten and fused much as in the whole model.
struct Part {
  NodeRange range;
  // Keeps just this output, and the nodes that lead to it.
  std::optional<std::string> only;
};

struct PartOutcome {
  bool failed = false;
  std::string detail;                     // what went wrong, or why nothing could be checked
  std::optional<NodeList::Result> wrong;  // the first such output, unless the run itself failed
  std::vector<StepInfo> steps;
};

// Runs parts of a program on its target, for one set of inputs, and compares them with the reference.
class PartChecker {
 public:
  // A part also fails unless `runs` runs give the same bits. The program and the inputs must outlive this.
  PartChecker(const Program& program, const std::vector<Tensor>& inputs, const Reference& reference,
              Tolerance tolerance, int64_t runs);

  const Program& program() const { return program_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }
  const NodeList& nodes() const { return nodes_; }
  int64_t runs() const { return runs_; }
  // Of an input, or a result in `nodes`.
  const Tensor& expected(const std::string& name) const { return expected_.at(name); }

  PartOutcome check(const Part& part) const { return check(part, program_.recipe()); }
  // With the pass and compile options of `settings`.
  PartOutcome check(const Part& part, const Recipe& settings) const;

  // Writes the part's model, and a data set with the reference's outputs.
  void save(const Part& part, const std::filesystem::path& model, const std::filesystem::path& data) const;
  // Those of the whole program that work for any of the nodes.
  std::vector<StepInfo> steps_for(const NodeRange& range) const;

 private:
  bool is_folded(const NodeList::Result& result) const;
  std::vector<NodeList::Result> outputs_of(const Part& part) const;
  std::shared_ptr<const onnx::Model> model_of(const Part& part) const;
  std::vector<Tensor> expected(const std::vector<onnx::ValueInfo>& ports) const;
  Tolerance tolerance_for(const NodeList::Result& result) const;
  std::string forced_solvers(const Part& part) const;
  void judge(const Part& part, Context& context, const std::vector<Tensor>& inputs,
             PartOutcome& outcome) const;

  const Program& program_;
  const std::vector<Tensor>& inputs_;
  Tolerance tolerance_;
  int64_t runs_;
  NodeList nodes_;
  onnx::TensorsByName expected_;
};

// Each once, in order.
std::vector<std::string> solvers_of(const std::vector<StepInfo>& steps);

}  // namespace dg
