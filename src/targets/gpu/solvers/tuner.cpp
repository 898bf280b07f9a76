#include "targets/gpu/solvers/tuner.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "base/stop.hpp"
#include "base/switches.hpp"
#include "base/threads.hpp"
#include "targets/gpu/device/kernel_cache.hpp"
#include "targets/gpu/solvers/trial.hpp"

namespace dg::gpu {
namespace {

// A library takes tenths of a second to load at each start, which a gain within the noise or of a few
// microseconds in a run does not repay. It also takes up to milliseconds over each new size, and images whose
// size varies seldom recur.
double with_handicap(double microseconds, const Problem& problem, int64_t uses) {
  constexpr double kLeastGain = 5;
  return (kLeastGain / static_cast<double>(uses)) +
         (microseconds * (static_extents(problem.image_sizes()) ? 1.05 : 1.5));
}

// How far a right result may lie from the plain kernel's, relative to 1 + its magnitude. The seeded sums are
// about 1, so one missing product moves them by about 1 / sqrt(depth).
double tolerance(const Problem& problem, bool tf32) {
  if (!is_float(problem.dtype)) return 0;
  const auto last_place = [](DType dtype) {
    return dtype == DType::kF8     ? 0x1p-3
           : dtype == DType::kBF16 ? 0x1p-7
           : dtype == DType::kF16  ? 0x1p-10
           : dtype == DType::kF32  ? 0x1p-23
                                   : 0x1p-52;
  };
  // Matrix units cut their sums off, where a multiply-add rounds them. Those for f8 keep few bits.
  const double each_addition = problem.dtype == DType::kF8 ? 0x1p-13
                               : is_half(problem.dtype)    ? 0x1p-20
                                                           : last_place(problem.dtype);
  const double operands = tf32 && problem.dtype == DType::kF32 ? 0x1p-9 : 0;
  // Attention rounds its weights, and its sums are not exact. Packed ones are rounded only if they are
  // widened.
  const double weights =
      problem.attention || problem.packed != nullptr ? std::max(2 * last_place(problem.dtype), 0x1p-16) : 0;
  return 2 * last_place(problem.result_dtype()) +
         each_addition * std::sqrt(problem.typically(problem.depth())) + operands + weights;
}

int64_t count_errors(const Tensor& actual, const Tensor& expected, double tolerance) {
  const size_t bytes = size_of(actual.dtype());
  std::atomic<int64_t> errors = 0;
  const ScopedThreads threads(threads_for_memory());
  parallel_for(actual.count(), 1, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      if (std::memcmp(actual.data() + i * bytes, expected.data() + i * bytes, bytes) == 0) continue;
      const double wanted = expected.float_at(i);
      if (std::isnan(wanted) && std::isnan(actual.float_at(i))) continue;
      if (tolerance == 0 || !(std::abs(actual.float_at(i) - wanted) <= tolerance * (1 + std::abs(wanted))))
        ++errors;
    }
  });
  return errors;
}

// Why the trial may not win, if it may not.
std::optional<std::string> find_fault(Trial& trial, const Tensor& expected, double tolerance) {
  const Tensor first = trial.result(0xff);
  if (!identical(first, trial.result(0))) return "two runs differ";
  const int64_t errors = count_errors(first, expected, tolerance);
  if (errors == 0) return std::nullopt;
  return cat(errors, " of ", first.count(), " values differ from the plain kernel's by more than ",
             tolerance);
}

struct Entry {
  const Option* option;
  StagePlan plan;
  std::span<const std::string> code;
  double microseconds = std::numeric_limits<double>::infinity();
};

// A contest's plans. The plain kernel's is the first.
struct Heat {
  SeededProblem seeded;
  int64_t uses;
  std::vector<Entry> entries;

  Heat(const Contest& contest, const Architecture& architecture, bool tf32)
      : seeded(contest.problem, tf32), uses(contest.uses) {
    entries.push_back({&contest.plain, seeded.plan(contest.plain, architecture)});
    for (const Option& option : contest.entrants)
      entries.push_back({&option, seeded.plan(option, architecture)});
  }
};

// Gives each entry its part of the code that this returns.
std::vector<std::string> compile_all(std::vector<Heat>& heats, const Compiler& compiler) {
  std::vector<KernelSource> sources;
  std::vector<size_t> starts;
  for (const Heat& heat : heats) {
    for (const Entry& entry : heat.entries) {
      starts.push_back(sources.size());
      for (const Step& step : entry.plan.steps) {
        if (const auto* kernel = std::get_if<KernelWork>(&step.work)) sources.push_back(kernel->source);
      }
    }
  }
  std::vector<std::string> code = compile_kernels(compiler, sources, nullptr);
  auto start = starts.begin();
  for (Heat& heat : heats) {
    for (Entry& entry : heat.entries) entry.code = std::span(code).subspan(*start++);
  }
  return code;
}

void time_entries(Bench& bench, std::span<Entry> entries, const std::string& description) {
  // Enough runs in one recording to hide its launch.
  const int repeats =
      static_cast<int>(std::clamp(200 / entries.front().option->candidate.microseconds, 2.0, 20.0));
  for (Entry& entry : entries) {
    std::string outcome;
    check_stop();
    try {
      entry.microseconds = Trial(bench, entry.plan, entry.code).microseconds(repeats);
      outcome = cat(entry.microseconds, " us, estimated ", entry.option->candidate.microseconds);
    } catch (const DeviceError& refusal) {
      if (!entry.option->vendor()) throw;
      outcome = refusal.what();
    }
    if (switch_on("TRACE_BENCHMARKING")) trace(cat(description, " | ", entry.option->name(), " | ", outcome));
  }
}

// A library's activation or softmax may use a maximum that prefers the number to NaN, where ours keeps NaN.
bool loses_nan(const Heat& heat, const Entry& entry, Device& device, double tolerance) {
  const Problem& problem = heat.seeded.problem();
  const bool is_linear = !problem.attention && problem.epilogue.activation == Epilogue::Activation::kNone;
  if (!entry.option->vendor() || is_linear) return false;
  Bench bench(heat.seeded, device);
  const Values& parameters = bench.problem.fusion->modules[0].parameters;
  const auto x = std::ranges::find(parameters, bench.problem.x.source);
  if (x != parameters.end()) bench.queue->fill(bench.operands[x - parameters.begin()].span, 0xff);
  const auto result_of = [&](const Entry& one) { return Trial(bench, one.plan, one.code).result(0); };
  return count_errors(result_of(entry), result_of(heat.entries.front()), tolerance) != 0;
}

const Option& run_heat(Heat& heat, Device& device, bool tf32) {
  const Problem& problem = heat.seeded.problem();
  const std::string description = describe(problem);
  const Entry& plain = heat.entries.front();
  const std::span<Entry> entries = std::span(heat.entries).subspan(1);
  Bench bench(heat.seeded, device);
  time_entries(bench, entries, description);
  std::ranges::stable_sort(entries, {}, [&](const Entry& entry) {
    return entry.option->vendor() ? with_handicap(entry.microseconds, problem, heat.uses)
                                  : entry.microseconds;
  });

  const Tensor expected = Trial(bench, plain.plan, plain.code).result(0xff);
  for (const Entry& entry : entries) {
    if (std::isinf(entry.microseconds)) break;
    check_stop();
    Trial trial(bench, entry.plan, entry.code);
    std::optional<std::string> fault = find_fault(trial, expected, tolerance(problem, tf32));
    if (!fault && loses_nan(heat, entry, device, tolerance(problem, tf32)))
      fault = "it turns NaN into a number";
    if (!fault) return *entry.option;
    log(entry.option->vendor() ? LogLevel::kInfo : LogLevel::kWarn,
        cat("solver ", entry.option->name(), " is rejected for ", problem.fusion->place(), " (", description,
            "): ", *fault));
  }
  return *plain.option;
}

}  // namespace

Options tune(std::span<const Contest> contests, Device& device, bool tf32) {
  const std::shared_ptr<const Compiler> compiler = device.compiler();
  std::vector<Heat> heats;
  for (const Contest& contest : contests) heats.emplace_back(contest, compiler->architecture(), tf32);
  const std::vector<std::string> code = compile_all(heats, *compiler);
  Options winners;
  Progress progress("Timing solvers", heats.size());
  for (Heat& heat : heats) {
    winners.push_back(run_heat(heat, device, tf32));
    progress.advance();
  }
  return winners;
}

}  // namespace dg::gpu
