#include <algorithm>
#include <iostream>

#include "base/log.hpp"
#include "base/switches.hpp"
#include "commands.hpp"
#include "inputs.hpp"
#include "load.hpp"
#include "runtime/statistics.hpp"
#include "verify/data_set.hpp"
#include "verify/debug/locate.hpp"
#include "verify/detections.hpp"
#include "verify/noise_floor.hpp"
#include "verify/output_pairs.hpp"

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
  if (program.imported()) rule.cutoffs = find_cutoffs(*program.imported());
  if (half) rule.half_share = line.number("--min-matched").value_or(DetectionRule::kUsualHalfShare);
  return rule;
}

Reference open_reference(const CommandLine& line, const Recipe& recipe) {
  const std::string wanted = line.text("--reference").value_or("");
  if (wanted == "ref" || recipe.is_trimmed()) return ref_reference(recipe);
  if (wanted.empty() && onnx::has_random_operators(*recipe.model)) return ref_reference(recipe);
  if (std::optional<Reference> found = onnxruntime_reference(recipe.model)) return *std::move(found);
  const char* advice =
      "install it for the python3 on the PATH, or name a Python that has it in DYNAGRAPH_PYTHON";
  if (!wanted.empty()) throw InputError() << "onnxruntime was not found; " << advice;
  log(LogLevel::kWarn, cat("onnxruntime was not found, and the ref target shares our importer; ", advice));
  return ref_reference(recipe);
}

// The flag that asks for a search, or "".
std::string_view check_flags(const CommandLine& line) {
  const std::string reference = line.text("--reference").value_or("ref");
  if (reference != "ref" && reference != "onnxruntime")
    throw InputError() << "--reference takes onnxruntime or ref, not '" << reference << "'";
  line.require_for("--trim", reference == "ref", "--reference ref");
  if (line.number("--min-matched").value_or(0) > 1)
    throw InputError() << "--min-matched takes a share from 0 to 1, not '" << *line.text("--min-matched")
                       << "'";
  line.require_for("--reproducer", line.has("--locate"), "--locate");
  return line.one_of({"--locate", "--bisect", "--reduce", "--per-instruction"});
}

// NaN equals NaN, so such an output passes whatever was computed before it.
int64_t note_nan_outputs(const OutputPairs& pairs) {
  int64_t count = 0;
  for (size_t i = 0; i < pairs.names.size(); ++i) {
    const auto is_all_nan = [](const Tensor& output) {
      return output.count() > 0 && statistics_of(output).nans == output.count();
    };
    if (!is_all_nan(pairs.actual[i])) continue;
    ++count;
    std::cout << "  Every value of " << pairs.names[i] << " is NaN"
              << (is_all_nan(pairs.expected[i])
                      ? " on both sides, so this proves little. The inputs may not suit the model.\n"
                      : ", unlike the reference's.\n");
  }
  return count;
}

class Verifier {
 public:
  Verifier(const CommandLine& line, std::string_view search, const Program& program)
      : line_(line),
        search_(search),
        program_(program),
        rule_(rule_from_flags(line, program)),
        is_random_(onnx::has_random_operators(*program.recipe().model)) {
    constexpr int64_t kRunsToLocate = 4;
    runs_ = line.integer("--repeat", 2).value_or(search == "--locate" ? kRunsToLocate : 1);
    if (!search.empty() && program.recipe().is_trimmed())
      throw InputError() << search << " does not take --trim";
    if (!search.empty() && program.recipe().quantization) {
      throw InputError() << search << " does not take a program in " << program.recipe().quantization->name()
                         << ", in which every layer differs from the reference";
    }
    std::cout << "Tolerances: atol " << rule_.tolerance.atol << ", rtol " << rule_.tolerance.rtol << '\n';
    if (is_random_) {
      std::cout << "The model has random operators. Only the ref target draws the same numbers, so values "
                << "from any other reference may differ.\n";
    }
  }

  RunReport verify(const DataSet& set) {
    RunReport run = {.data_set = set.name};
    std::optional<Variation> variation;
    try {
      compare_run(set, run);
      if (runs_ > 1) variation = repeat(set, run);
    } catch (const RunError& fault) {
      // Whether the fault lies in the inputs shows when the reference runs.
      if (search_.empty()) throw;
      std::cout << "  DIFFERS the run fails: " << fault.what() << '\n';
      run.passed = false;
    }
    run.passed = search(set, variation, *run.passed);
    return run;
  }

 private:
  const Reference& reference(const DataSet& set) {
    if (set.call.program != referenced_) reference_ = open_reference(line_, set.call.program->recipe());
    referenced_ = set.call.program;
    return reference_;
  }

  // The floor of a quantised program is how far its plainest form lies from the expected outputs.
  Reference quantization_floor(const DataSet& set) {
    if (set.call.program != floored_) {
      const bool on_ref = line_.text("--reference") == "ref" || !program_.target().runs_passes();
      literal_ = literal_rerun(set.call.program->recipe(), on_ref ? "ref" : "cpu");
    }
    floored_ = set.call.program;
    return {.reruns = {literal_}};
  }

  // Empty unless they are to be the reference.
  PortValues stored_outputs(const DataSet& set) const {
    if (set.folder.empty() || line_.has("--reference") || program_.recipe().is_trimmed()) return {};
    return read_outputs(set.folder, program_.signature().outputs);
  }

  Verdict judge(const OutputPairs& pairs, const std::optional<NoiseFloor>& floor) const {
    if (!pairs.mismatches.empty()) {
      Verdict verdict = {.passed = false};
      for (const std::string& mismatch : pairs.mismatches) verdict.lines.push_back("DIFFERS " + mismatch);
      return verdict;
    }
    if (line_.has("--detections")) {
      return floor ? compare_detections(pairs.actual, pairs.expected, rule_, *floor)
                   : compare_detections(pairs.actual, pairs.expected, rule_);
    }
    return floor ? compare_outputs(pairs.names, pairs.actual, pairs.expected, rule_.tolerance, *floor)
                 : compare_outputs(pairs.names, pairs.actual, pairs.expected, rule_.tolerance);
  }

  // Tries the reference's reruns until one explains the differences. `plain` is its first result, if it has
  // run.
  Verdict judge_above_floor(const OutputPairs& pairs, const Reference& source, const DataSet& set,
                            PortValues plain) const {
    Verdict verdict = judge(pairs, std::nullopt);
    if ((is_random_ && !program_.recipe().quantization) || !pairs.mismatches.empty()) return verdict;
    const bool excuses = !line_.has("--atol") && !line_.has("--rtol") && !line_.has("--rms-tol") &&
                         !line_.has("--min-matched");
    for (const Rerun& rerun : source.reruns) {
      PortValues again;
      try {
        if (plain.empty()) plain = source.compute(set.call.inputs, {});
        again = rerun.compute(set.call.inputs);
      } catch (const Error& failure) {
        log(LogLevel::kInfo, failure.what());
        std::cout << "  No floor from " << rerun.who << ' ' << rerun.how
                  << ": it failed, and --log-level info says why.\n";
        if (plain.empty()) break;
        continue;
      }
      const OutputPairs own(program_.signature().outputs, again, plain);
      if (!own.mismatches.empty()) continue;
      Verdict next = judge(pairs, NoiseFloor{own.expected, own.actual, rerun.how, excuses, rerun.who});
      if (next.passed || next.floor >= verdict.floor) verdict = std::move(next);
      if (verdict.passed || !excuses) break;
    }
    return verdict;
  }

  void suggest_detections(const OutputPairs& pairs) const {
    if (line_.has("--detections") || !pairs.mismatches.empty() || !are_detections(pairs.expected)) return;
    const Verdict as_rows = compare_detections(pairs.actual, pairs.expected, rule_);
    if (as_rows.passed && as_rows.matched_share > 0)
      std::cout << "  As sets of detections they agree but for near ties: see --detections.\n";
  }

  void compare_run(const DataSet& set, RunReport& run) {
    const PortValues outputs = set.call.run(&run.stats);
    PortValues expected = stored_outputs(set);
    const bool is_stored = !expected.empty();
    const std::string source = is_stored ? "the outputs in " + set.folder.string() : reference(set).name;
    std::cout << "Reference: " << source << '\n';
    if (!is_stored) expected = reference(set).compute(set.call.inputs, {});
    const OutputPairs pairs(program_.signature().outputs, outputs, expected);
    const bool is_quantized = program_.recipe().quantization.has_value();
    Verdict verdict = is_quantized ? judge_above_floor(pairs, quantization_floor(set), set, expected)
                      : is_stored  ? judge(pairs, std::nullopt)
                                   : judge_above_floor(pairs, reference(set), set, expected);
    // Stored outputs that agree need no onnxruntime.
    if (is_stored && !is_quantized && !verdict.passed) {
      if (const std::optional<Reference> live = onnxruntime_reference(set.call.program->recipe().model))
        verdict = judge_above_floor(pairs, *live, set, {});
    }
    for (const std::string& text : verdict.lines) std::cout << "  " << text << '\n';
    if (!verdict.passed) suggest_detections(pairs);
    run.nan_outputs = note_nan_outputs(pairs);
    run.passed = verdict.passed;
    run.matched_share = verdict.matched_share;
    run.largest_error = verdict.largest_error;
    run.floor_matched_share = verdict.floor_matched_share;
    run.floor = verdict.floor;
  }

  std::optional<Variation> repeat(const DataSet& set, RunReport& run) const {
    std::optional<Variation> variation = find_variation(*set.call.program, set.call.inputs, runs_);
    run.repeatable = !variation;
    if (!variation) {
      std::cout << "  " << runs_ << " runs gave the same bits\n";
      return variation;
    }
    run.passed = false;
    std::cout << "  DIFFERS run " << variation->run << " gave other bits than the first\n"
              << (variation->step ? "  The first kernel that varies: " + describe(*variation->step)
                                  : "  No kernel varies when they run one at a time")
              << '\n';
    return variation;
  }

  // Returns whether the data set still passes.
  bool search(const DataSet& set, const std::optional<Variation>& variation, bool passed) {
    const bool needs_fault = search_ == "--locate" || search_ == "--bisect";
    if (search_.empty() || (needs_fault && (passed || std::exchange(has_searched_, true)))) return passed;
    const int64_t runs = variation ? std::max(runs_, 2 * variation->run) : 1;
    const PartChecker checker(*set.call.program, set.call.inputs, reference(set), rule_.tolerance, runs);
    std::cout << "Checking parts of the model's " << checker.nodes().size() << " nodes against "
              << reference(set).name << ":\n";
    if (search_ == "--per-instruction") return check_each_node(checker, std::cout) && passed;
    if (search_ == "--reduce") return check_each_beginning(checker, std::cout) && passed;
    if (search_ == "--bisect") {
      bisect(checker, std::cout);
    } else {
      locate_fault(checker, variation, line_.text("--reproducer").value_or("dynagraph-fault"), std::cout);
    }
    return false;
  }

  const CommandLine& line_;
  std::string_view search_;
  const Program& program_;
  DetectionRule rule_;
  bool is_random_;
  int64_t runs_ = 1;
  Reference reference_;
  std::shared_ptr<const Program> referenced_;  // the program, or variant, that it stands beside
  Rerun literal_;
  std::shared_ptr<const Program> floored_;  // likewise
  bool has_searched_ = false;               // one fault is enough
};

}  // namespace

ExitStatus verify_command(const CommandLine& line) {
  const std::string_view search = check_flags(line);
  Report report;
  Program program = load_and_compile(line, report);
  const SwitchScope scope(program.switches());  // its parts are compiled as it was
  program.repeat_random_numbers();
  report.has_random_operators = onnx::has_random_operators(*program.recipe().model);
  Verifier verifier(line, search, program);
  for_each_data_set(line, program, [&](const DataSet& set) { report.runs.push_back(verifier.verify(set)); });
  write_report(line, report);
  const bool passed = std::ranges::all_of(report.runs, [](const RunReport& run) { return *run.passed; });
  std::cout << (passed ? "dynagraph verification passed successfully." : "FAILED: " + line.file()) << '\n';
  return passed ? kDone : kResultsDiffer;
}

}  // namespace dg::driver
