#include <algorithm>
#include <iostream>

#include "commands.hpp"
#include "inputs.hpp"
#include "load.hpp"
#include "verify/data_set.hpp"
#include "verify/detections.hpp"

namespace dg::driver {
namespace {

bool uses_half(const Program& program) {
  const auto half = [](const Port& port) { return is_half(port.dtype); };
  return (program.recipe().passes.half && program.target().runs_passes()) ||
         std::ranges::any_of(program.signature().inputs, half) ||
         std::ranges::any_of(program.signature().outputs, half);
}

DetectionRule rule_from_flags(const CommandLine& line, const Program& program) {
  const bool half = uses_half(program);
  const bool detections = line.one_of({"--detections", "--rms-tol"}) == "--detections";
  line.require_for("--min-matched", detections && half, "--detections in half precision");
  const Tolerance usual = half ? Tolerance::half() : Tolerance();
  DetectionRule rule = {.tolerance = {.atol = line.number("--atol").value_or(usual.atol),
                                      .rtol = line.number("--rtol").value_or(usual.rtol),
                                      .rms = line.number("--rms-tol")}};
  if (detections && program.imported()) rule.cutoffs = find_cutoffs(*program.imported());
  if (half) rule.half_share = line.number("--min-matched").value_or(0.9);
  return rule;
}

// The outputs that the data set holds, or else those of the ref target.
class Reference {
 public:
  explicit Reference(Recipe recipe) : recipe_(std::move(recipe)) { recipe_.passes = {}; }

  std::vector<Tensor> outputs(const DataSet& set) {
    if (!set.folder.empty() && recipe_.trim == 0) {
      if (std::vector<Tensor> stored = read_numbered_tensors(set.folder, "output"); !stored.empty()) {
        std::cout << "Reference: the outputs in " << set.folder.string() << '\n';
        return stored;
      }
    }
    std::cout << "Reference: the ref target\n";
    if (!context_) context_ = compile_recipe(recipe_, open_target("ref"))->make_context();
    return context_->run(set.inputs);
  }

 private:
  Recipe recipe_;
  std::unique_ptr<Context> context_;
};

bool repeats(const Program& program, std::vector<Tensor> inputs, const std::vector<Tensor>& first,
             int64_t runs) {
  for (Tensor& input : inputs) input = program.target().target->to_target(input);
  for (int64_t run = 2; run <= runs; ++run) {
    if (std::ranges::equal(program.run(inputs), first, identical)) continue;
    std::cout << "  DIFFERS run " << run << " gave other bits than the first\n";
    return false;
  }
  std::cout << "  " << runs << " runs gave the same bits\n";
  return true;
}

}  // namespace

ExitStatus verify_command(const CommandLine& line) {
  Report report;
  const Program program = load_and_compile(line, report);
  const DetectionRule rule = rule_from_flags(line, program);
  std::cout << "Tolerances: atol " << rule.tolerance.atol << ", rtol " << rule.tolerance.rtol << '\n';
  std::vector<std::string> names;
  for (const Port& output : program.signature().outputs) names.push_back(output.name);

  Reference reference(program.recipe());
  bool passed = true;
  for_each_data_set(line, program, [&](const DataSet& set) {
    RunReport& run = report.runs.emplace_back(RunReport{.data_set = set.name});
    const std::vector<Tensor> actual = program.run(set.inputs, {}, &run.stats);
    const std::vector<Tensor> expected = reference.outputs(set);
    const Verdict verdict = line.has("--detections")
                                ? compare_detections(actual, expected, rule)
                                : compare_outputs(names, actual, expected, rule.tolerance);
    for (const std::string& text : verdict.lines) std::cout << "  " << text << '\n';
    if (const auto runs = line.integer("--repeat", 2))
      run.repeatable = repeats(program, set.inputs, actual, *runs);
    run.passed = verdict.passed && run.repeatable.value_or(true);
    run.matched_share = verdict.matched_share;
    passed &= *run.passed;
  });
  write_report(line, report);
  std::cout << (passed ? "dynagraph verification passed successfully." : "FAILED: " + line.file()) << '\n';
  return passed ? kDone : kResultsDiffer;
}

}  // namespace dg::driver
