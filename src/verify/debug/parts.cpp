#include "verify/debug/parts.hpp"

#include <algorithm>

#include "base/switches.hpp"
#include "runtime/statistics.hpp"
#include "verify/data_set.hpp"

namespace dg {

PartChecker::PartChecker(const Program& program, const std::vector<Tensor>& inputs,
                         const Reference& reference, Tolerance tolerance, int64_t runs)
    : program_(program),
      inputs_(inputs),
      tolerance_(tolerance),
      runs_(runs),
      nodes_(*program.recipe().model) {
  for (size_t i = 0; i < inputs.size(); ++i) expected_[program.signature().inputs[i].name] = inputs[i];
  std::vector<std::string> names;
  for (const NodeList::Result& result : nodes_.results()) names.push_back(result.name);
  const PortValues values = reference.compute(inputs, names);
  for (size_t i = 0; i < names.size(); ++i) expected_[names[i]] = std::get<Tensor>(values[i]);
}

// A few numbers that come from shapes are known to the compiler, and would not be as a part's inputs.
bool PartChecker::is_folded(const NodeList::Result& result) const {
  constexpr int64_t kMostElements = 16;
  return result.from_sizes && expected(result.name).count() <= kMostElements;
}

std::vector<NodeList::Result> PartChecker::outputs_of(const Part& part) const {
  const auto [first, last] = part.range;
  std::vector<NodeList::Result> outputs;
  for (const NodeList::Result& result : nodes_.results()) {
    if (result.node < first || result.node > last || result.last_reader <= last) continue;
    const bool matters = !is_folded(result) || result.node == last || result.last_reader == nodes_.size();
    if (part.only ? result.name == *part.only : matters) outputs.push_back(result);
  }
  return outputs;
}

std::shared_ptr<const onnx::Model> PartChecker::model_of(const Part& part) const {
  onnx::Cut cut;
  for (const NodeList::Result& output : outputs_of(part)) {
    const Tensor& value = expected(output.name);
    cut.outputs.push_back({output.name, value.dtype(), std::vector<onnx::ValueInfo::Size>(value.rank())});
  }
  if (part.range.first > 0) {
    cut.inputs.emplace();
    for (const Port& input : program_.signature().inputs) (*cut.inputs)[input.name] = expected(input.name);
    for (const NodeList::Result& result : nodes_.results()) {
      if (result.node >= part.range.first) break;
      (is_folded(result) ? cut.constants : *cut.inputs)[result.name] = expected(result.name);
    }
  }
  return extract_part(*program_.recipe().model, cut);
}

std::vector<Tensor> PartChecker::expected(const std::vector<onnx::ValueInfo>& ports) const {
  std::vector<Tensor> values;
  for (const onnx::ValueInfo& port : ports) values.push_back(expected(port.name));
  return values;
}

// The user's tolerance is meant for the outputs. Inside a model, rounding errors have the scale of the
// tensor.
Tolerance PartChecker::tolerance_for(const NodeList::Result& result) const {
  Tolerance tolerance = tolerance_;
  if (result.last_reader < nodes_.size())
    tolerance.atol *= std::max(1.0, statistics_of(expected(result.name)).rms);
  return tolerance;
}

std::vector<StepInfo> PartChecker::steps_for(const NodeRange& range) const {
  Origins origins;
  for (size_t node = range.first; node <= range.last; ++node) origins.push_back(nodes_.origin(node));
  std::vector<StepInfo> steps = program_.executable().steps();
  std::erase_if(steps, [&](const StepInfo& step) {
    return std::ranges::find_first_of(step.origins, origins) == step.origins.end();
  });
  return steps;
}

// On its own, a layer has fixed sizes and perhaps less of an epilogue, so the tuner might choose differently.
std::string PartChecker::forced_solvers(const Part& part) const {
  const std::vector<std::string> solvers = solvers_of(steps_for(part.range));
  return solvers.size() == 1 ? solvers[0] : switch_text("FORCE_SOLVERS");
}

void PartChecker::judge(const Part& part, Context& context, const std::vector<Tensor>& inputs,
                        PartOutcome& outcome) const {
  const std::vector<NodeList::Result> outputs = outputs_of(part);
  const auto fail = [&](size_t position, const std::string& how) {
    outcome.failed = true;
    outcome.wrong = outputs[position];
    outcome.detail = cat('\'', outputs[position].name, "' ", how);
  };
  const std::vector<Tensor> first = context.run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& wanted = expected(outputs[i].name);
    const Difference difference = compare(first[i], wanted, tolerance_for(outputs[i]));
    if (!difference.passed) return fail(i, "is " + describe(difference, first[i], wanted));
  }
  for (int64_t run = 2; run <= runs_; ++run) {
    const auto other = std::ranges::mismatch(first, context.run(inputs), identical).in1;
    if (other != first.end()) return fail(other - first.begin(), cat("has other bits in run ", run));
  }
}

PartOutcome PartChecker::check(const Part& part, const Recipe& settings) const {
  if (outputs_of(part).empty()) return {.detail = "it gives no tensor"};
  Recipe recipe = settings;
  recipe.model = model_of(part);
  if (part.range.first > 0) recipe.import = {};
  const ScopedSwitch forced("FORCE_SOLVERS", forced_solvers(part));
  PartOutcome outcome;
  try {
    const std::shared_ptr<const Executable> executable = compile_recipe(recipe, program_.target());
    outcome.steps = executable->steps();
    judge(part, *executable->make_context(), expected(recipe.model->info.inputs), outcome);
  } catch (const ModelError& refusal) {
    outcome.detail = refusal.what();
  } catch (const RunError& fault) {
    outcome.failed = true;
    outcome.detail = cat("the run fails: ", fault.what());
  }
  return outcome;
}

void PartChecker::save(const Part& part, const std::filesystem::path& model,
                       const std::filesystem::path& data) const {
  const std::shared_ptr<const onnx::Model> cut = model_of(part);
  write_numbered_tensors(data, "input", expected(cut->info.inputs), TensorFormat::kPb);
  write_numbered_tensors(data, "output", expected(cut->info.outputs), TensorFormat::kPb);
  save_model(*cut, model);
}

std::vector<std::string> solvers_of(const std::vector<StepInfo>& steps) {
  std::vector<std::string> solvers;
  for (const StepInfo& step : steps) {
    if (!step.solver.empty() && std::ranges::count(solvers, step.solver) == 0) solvers.push_back(step.solver);
  }
  return solvers;
}

}  // namespace dg
