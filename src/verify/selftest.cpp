#include "verify/selftest.hpp"

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <ostream>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/switches.hpp"
#include "verify/cases/cases.hpp"

namespace dg {
namespace {

constexpr std::string_view kTunerRow = "tuner";

struct Trial {
  cases::Case test;
  std::shared_ptr<const Executable> program;
  std::exception_ptr problem;  // in place of the program
};

using Trials = std::vector<Trial>;

struct Row {
  std::string name;
  int passed = 0;
  int failed = 0;
  std::string note;
  bool may_refuse = false;
  std::vector<std::string> refused;
};

bool uses_solver(const Executable& program, const std::string& solver) {
  return std::ranges::any_of(program.steps(), [&](const StepInfo& step) {
    return step.solver.substr(0, step.solver.find(':')) == solver;
  });
}

class Selftest {
 public:
  Selftest(const Target& target, const SelftestPlan& plan, std::ostream& out)
      : target_(target), plan_(plan), out_(out) {}

  bool run() {
    reject_unknown_rows();
    out_ << "| Checked      | Passed | Failed | Note\n|--------------|-------:|-------:|-----" << '\n'
         << std::flush;
    const auto started = std::chrono::steady_clock::now();
    {
      // Times that are taken while other threads compile would mean nothing.
      const ScopedSwitch untuned("SKIP_BENCHMARKING", "1");
      check_families();
      for (const SelftestSolver& solver : plan_.solvers) {
        if (wanted(solver.name)) print(check_solver(solver));
      }
    }
    if (plan_.tunes && wanted(kTunerRow)) print(check_tuner());
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - started;
    out_ << '\n';
    for (const std::string& failure : failures_) out_ << "- " << failure << '\n';
    out_ << passed_ << " passed and " << failures_.size() << " failed in " << std::lround(spent.count())
         << " s.\n";
    return failures_.empty();
  }

 private:
  void reject_unknown_rows() const {
    std::vector<std::string> names = cases::family_names();
    for (const SelftestSolver& solver : plan_.solvers) names.push_back(solver.name);
    if (plan_.tunes) names.emplace_back(kTunerRow);
    for (const std::string& name : plan_.only) {
      if (std::ranges::find(names, name) != names.end()) continue;
      throw InputError() << "the selftest of this target has no row '" << name << "'; it has " << join(names);
    }
  }

  bool wanted(std::string_view row) const {
    return plan_.only.empty() || std::ranges::count(plan_.only, row) > 0;
  }

  Trials compile(const std::vector<std::string>& families, size_t threads = available_cores()) const {
    Trials trials;
    for (const std::string& family : families) {
      for (cases::Case& test : cases::cases_of(family)) trials.push_back({std::move(test)});
    }
    run_in_parallel(trials.size(), threads, [&](size_t number) {
      Trial& trial = trials[number];
      try {
        trial.program = target_.compile(cases::module_of(trial.test), plan_.options);
      } catch (const Error&) {
        trial.problem = std::current_exception();
      }
    });
    return trials;
  }

  // Throws what the target throws.
  std::string find_failure(const Trial& trial) const {
    if (trial.problem) std::rethrow_exception(trial.problem);
    return cases::find_failure(trial.test, target_, *trial.program);
  }

  void check(const Trial& trial, Row& row) {
    std::string failure;
    try {
      failure = find_failure(trial);
    } catch (const DeviceError& error) {
      if (row.may_refuse) return row.refused.push_back(cat(trial.test.name, " (", error.what(), ")"));
      failure = error.what();
    } catch (const Error& error) {
      failure = error.what();
    }
    ++(failure.empty() ? row.passed : row.failed);
    if (!failure.empty())
      failures_.push_back(cat(row.name, ": ", trial.test.family, '/', trial.test.name, ": ", failure));
  }

  void check_families() {
    std::vector<std::string> families = cases::family_names();
    std::erase_if(families, [&](const std::string& family) { return !wanted(family); });
    const Trials trials = compile(families);
    for (const std::string& family : families) {
      Row row{family};
      for (const Trial& trial : trials) {
        if (trial.test.family == family) check(trial, row);
      }
      print(row);
    }
  }

  Row check_solver(const SelftestSolver& solver) {
    const ScopedSwitch forced("FORCE_SOLVERS", solver.name);
    Row row{.name = solver.name, .note = "solver", .may_refuse = solver.library_version != nullptr};
    Trials trials = compile({"conv", "matmul", "attention"});
    std::erase_if(trials, [&](const Trial& trial) {
      return trial.program && !uses_solver(*trial.program, solver.name);
    });
    try {
      if (trials.empty()) row.note += " for other GPUs";
      if (!trials.empty() && solver.library_version) row.note += ", library " + solver.library_version();
    } catch (const DeviceError& missing) {
      return {.name = solver.name, .note = cat("solver not tried: ", missing.what())};
    }
    for (const Trial& trial : trials) check(trial, row);
    if (!row.refused.empty()) row.note += "; refused " + join(row.refused);
    return row;
  }

  Row check_tuner() {
    Row row{std::string(kTunerRow)};
    for (const Trial& trial : compile({"conv", "matmul"}, 1)) check(trial, row);
    return row;
  }

  void print(const Row& row) {
    passed_ += row.passed;
    out_ << "| " << std::left << std::setw(12) << row.name << std::right << " | " << std::setw(6)
         << row.passed << " | " << std::setw(6) << row.failed << " |" << (row.note.empty() ? "" : " ")
         << row.note << '\n'
         << std::flush;
  }

  const Target& target_;
  const SelftestPlan& plan_;
  std::ostream& out_;
  int passed_ = 0;
  std::vector<std::string> failures_;
};

}  // namespace

bool selftest(const Target& target, const SelftestPlan& plan, std::ostream& out) {
  return Selftest(target, plan, out).run();
}

}  // namespace dg
