#include "targets/gpu/solvers/choices.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/switches.hpp"
#include "ir/edit.hpp"
#include "targets/gpu/device/kernel_cache.hpp"
#include "targets/gpu/solvers/tuner.hpp"

namespace dg::gpu {
namespace {

// Compiling is what tuning costs, so it takes only a few of our own candidates, and not all of one solver.
Options shortlist(const Problem& problem, const Options& options) {
  // A kernel that takes a few microseconds, or has a few short sums, is mostly latency, which no tiling
  // changes much.
  constexpr double kShort = 3.5, kLong = 15, kFewProducts = 1 << 23, kShortSum = 512;
  constexpr double kMostSlowdown = 1.5;
  const double best = std::ranges::find_if_not(options, &Option::vendor)->candidate.microseconds;
  const bool is_small =
      problem.multiplications() < kFewProducts && problem.typically(problem.depth()) <= kShortSum;
  // A grouped product is timed on runs of rows that are made up, so small differences say little.
  const int most = best < kShort || is_small ? 2 : problem.row_groups ? 3 : best < kLong ? 4 : 6;
  const auto most_of = [&](const Solver& solver) {
    return is_small && solver.compiles_slowly ? 1 : std::max(most - 1, problem.row_groups ? 3 : 2);
  };
  std::map<const Solver*, int> counts;
  int own = 0;
  Options kept;
  for (const Option& option : options) {
    const double estimate = option.candidate.microseconds;
    if (option.vendor() ? std::isfinite(estimate)
                        : estimate <= kMostSlowdown * best &&
                              ++counts[option.solver] <= most_of(*option.solver) && ++own <= most) {
      kept.push_back(option);
    }
  }
  return kept;
}

std::string subject_of(const Problem& problem, const Options& options) {
  std::string subject = describe(problem) + "\n  candidates:";
  for (const Option& option : options) subject += ' ' + option.name();
  return subject;
}

// What is remembered of a choice. One of a vendor's holds only for that version of its library.
std::string record_of(const Option& option) {
  return option.vendor() ? option.name() + ' ' + option.solver->library_version() : option.name();
}

std::optional<Option> option_recorded(const Options& options, const std::string& record) {
  const auto found = std::ranges::find(options, record.substr(0, record.find(' ')), &Option::name);
  try {
    if (found != options.end() && record_of(*found) == record) return *found;
  } catch (const DeviceError& missing) {
    log(LogLevel::kInfo, cat("tuning again: ", missing.what()));
  }
  return std::nullopt;
}

class Choices final : public SolverChoices {
 public:
  Choices(const Compiler& compiler, const std::shared_ptr<Device>& device, const CompileOptions& options)
      : menu_(machine_of(compiler, device.get(), options)),
        options_(options),
        size_classes_(switch_number("SIZE_CLASSES", device && device->info().backend == "sim" ? 0 : 1) != 0) {
    // Times on the simulator mean nothing, so it tunes only when asked to.
    if (device && !switch_on("SKIP_BENCHMARKING") &&
        (device->info().backend != "sim" || options.exhaustive_tune)) {
      tuning_device_ = device;
      KernelSource kernels;
      for (const char* header : {"bulk_gemm", "contraction_simple", "decode_attention", "packed_gemv",
                                 "implicit_gemm", "tiled_attention"})
        kernels.text += cat("#include \"kernels/", header, ".hpp\"\n");
      setting_ =
          cat(kernel_key(compiler, kernels), device->info().name, device->info().versions, options.tf32);
    }
  }

  void choose(std::span<const Stage> stages) {
    for (const Stage& stage : stages) {
      for (const Problem& problem : find_problems(stage, size_classes_)) add(problem);
    }
    if (tuning_device_) tune_open_decisions();
    if (!switch_on("LIST_SOLVERS")) return;
    for (const auto& [subject, decision] : decisions_) {
      trace(cat(decision.problem.fusion->place(), ": ", subject, "\n  chosen: ", decision.chosen));
    }
  }

  void lower(PlanBuilder& plan, const Contraction& contraction) const override {
    const auto found = uses_.find(&contraction.fusion);
    if (found == uses_.end()) throw InternalError() << contraction.fusion.place() << " is in no stage";
    for (const Use& use : found->second) {
      const auto chosen = std::ranges::find(use.options, use.decision->chosen, &Option::name);
      // With the plain solver disabled, the tuner still falls back on it.
      const Option option = chosen != use.options.end() ? *chosen : menu_.plain(use.problem);
      plan.when(use.problem.size_class, [&] {
        option.lower(plan, use.problem, contraction, repacked_);
        // The tuner has tried a library at one size only. One that is forced has no rival, and its refusal
        // shows.
        const auto own = std::ranges::find_if_not(use.options, &Option::vendor);
        if (option.vendor() && own != use.options.end() && !used_symbols(contraction.fusion).empty())
          plan.add_stand_ins([&] { own->lower(plan, use.problem, contraction, repacked_); });
      });
    }
  }

  Artifacts artifacts() const override { return artifacts_; }

 private:
  // One for all the problems with the same description and options.
  struct Decision {
    Problem problem;
    Options options;
    std::string chosen;
    int64_t uses = 0;
  };
  struct Use {
    Problem problem;
    Options options;
    const Decision* decision;
  };

  void add(const Problem& problem) {
    Options options = menu_.options(problem);
    const auto own = std::ranges::find_if_not(options, &Option::vendor);
    const std::string untuned = (own != options.end() ? *own : options.front()).name();
    const auto entry =
        decisions_.try_emplace(subject_of(problem, options), Decision{problem, options, untuned}).first;
    ++entry->second.uses;
    uses_[problem.fusion].push_back({problem, std::move(options), &entry->second});
  }

  std::string key_of(const Decision& decision, bool exhaustive) const {
    return "choice-" + digest(cat(setting_, exhaustive, subject_of(decision.problem, decision.options)));
  }

  bool recall(Decision& decision, bool exhaustive) {
    const std::string key = key_of(decision, exhaustive);
    const bool saved = options_.saved && options_.saved->contains(key);
    const std::optional<std::string> record = saved ? options_.saved->at(key) : read_cached(key);
    const std::optional<Option> option = record ? option_recorded(decision.options, *record) : std::nullopt;
    if (!option) return false;
    decision.chosen = option->name();
    artifacts_[key] = *record;
    return true;
  }

  void tune_open_decisions() {
    const bool exhaustive = options_.exhaustive_tune;
    std::vector<Decision*> open;
    std::vector<Contest> contests;
    for (auto& [subject, decision] : decisions_) {
      const bool idle = !decision.problem.can_be_tried || decision.problem.multiplications() <= 0;
      if (decision.options.size() == 1 || idle) continue;
      // A saved program keeps its own choices, and with them its bits, whatever the cache has learnt since.
      const bool saved_quick = options_.saved && options_.saved->contains(key_of(decision, false));
      if ((!saved_quick && recall(decision, true)) || (!exhaustive && recall(decision, false))) continue;
      open.push_back(&decision);
      contests.push_back({decision.problem,
                          exhaustive ? decision.options : shortlist(decision.problem, decision.options),
                          menu_.plain(decision.problem), decision.uses});
    }
    const Options winners = tune(contests, *tuning_device_, options_.tf32);
    for (size_t i = 0; i < open.size(); ++i) {
      const std::string key = key_of(*open[i], exhaustive);
      open[i]->chosen = winners[i].name();
      artifacts_[key] = record_of(winners[i]);
      write_cached(key, artifacts_[key]);
    }
  }

  SolverMenu menu_;
  CompileOptions options_;
  bool size_classes_;
  std::shared_ptr<Device> tuning_device_;
  std::string setting_;  // all but the problem that a tuned choice depends on
  std::map<std::string, Decision> decisions_;
  std::unordered_map<const Instruction*, std::vector<Use>> uses_;  // by fusion, for each class of size
  Artifacts artifacts_;
  mutable RepackedConstants repacked_;
};

}  // namespace

std::unique_ptr<SolverChoices> choose_solvers(std::span<const Stage> stages, const Compiler& compiler,
                                              const std::shared_ptr<Device>& device,
                                              const CompileOptions& options) {
  auto choices = std::make_unique<Choices>(compiler, device, options);
  choices->choose(stages);
  return choices;
}

}  // namespace dg::gpu
