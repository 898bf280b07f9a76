#include <algorithm>
#include <bit>
#include <cmath>

#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"

namespace dg::gpu {
namespace {

constexpr int kThreads = 128;

// A kernel takes as long as its longest chain of loads, or as the multiplications of one compute unit.
// `per_cycle` is for a unit of 128 lanes.
double estimate(const Problem& problem, const Machine& machine, double loads_in_turn, double per_cycle) {
  constexpr double kLaunch = 1.5, kLoad = 0.2;
  const ComputeUnit& unit = machine.architecture.compute_unit;
  const double work = problem.multiplications() / (machine.compute_units * per_cycle *
                                                   (unit.f32_lanes / 128) * unit.cycles_per_microsecond);
  return kLaunch + kLoad * loads_in_turn + work;
}

// Adds `function<kThreads, parameters...>(problem)` over that many threads' worth of work.
void launch(KernelWriter writer, std::string_view function, Terms parameters, const Dim& work) {
  writer.include("kernels/contraction_simple.hpp");
  parameters.insert(parameters.begin(), kThreads);
  writer.run(call(function, parameters, {"problem"}));
  launch_striding(std::move(writer), ceil_div(work, kThreads));
}

int64_t widest_load(DType dtype) { return 16 / static_cast<int64_t>(size_of(dtype)); }

std::vector<Candidate> propose_direct(const Problem& problem, const Machine& machine) {
  const auto lower = [](const Site& site) {
    launch(start_contraction(site, site.problem, site.weights(false), kThreads), "direct_contraction", {},
           site.problem.sums());
  };
  return {{"", estimate(problem, machine, 2 + problem.typically(problem.depth()) / 4, 2), lower}};
}

std::vector<Candidate> propose_gemv(const Problem& problem, const Machine& machine) {
  if (!problem.axes.empty() || problem.groups != 1 ||
      (!is_float(problem.dtype) && problem.dtype != DType::kI8))
    return {};
  const int64_t width = vector_width(problem.channels, widest_load(problem.dtype));
  const int64_t loads = std::max<int64_t>(1, problem.typical.evaluate(problem.channels) / width);
  const auto most_lanes = std::min<int64_t>(std::bit_ceil<uint64_t>(loads), machine.architecture.wave_size);
  std::vector<Candidate> candidates;
  for (const int64_t lanes : {most_lanes, most_lanes / 4, loads >= 2 * kThreads ? int64_t{kThreads} : 0}) {
    if (lanes == 0) continue;
    // The kernel numbers the lanes of all results in the type of its offsets.
    if (problem.has_small_offsets() && problem.sums().interval().max >= kMostSmallOffset / lanes) continue;
    const int64_t each = (loads + lanes - 1) / lanes;
    const int64_t unroll = std::min<int64_t>(each, 8);
    const auto lower = [=](const Site& site) {
      KernelWriter writer = start_contraction(site, site.problem, site.weights(false), kThreads);
      writer.cooperative();
      launch(std::move(writer), "gemv", {lanes, width, unroll},
             floor_div(site.problem.sums(), site.problem.epilogue.sums_per_result()) * lanes);
    };
    const double turns = (lanes > most_lanes ? 2 : 1) + static_cast<double>(each) / 4;
    candidates.push_back({cat("lanes", lanes), estimate(problem, machine, turns, 2.0 * width), lower});
  }
  return candidates;
}

// The most taps that divide all of them and stay within a budget of code.
int64_t taps_unrolled(int64_t taps, int64_t products_each) {
  int64_t unroll = std::clamp<int64_t>(400 / products_each, 1, taps);
  while (taps % unroll != 0) --unroll;
  return unroll;
}

std::vector<Candidate> propose_channelwise(const Problem& problem, const Machine& machine, bool depthwise) {
  const Dim taps = problem.taps();
  if (problem.instances != 1 || !taps.is_constant() || taps == 0 || !problem.epilogue.halves.empty())
    return {};
  if (depthwise != (problem.groups > 1 && problem.channels == 1 && problem.filters == 1)) return {};
  const int64_t widest = vector_width(depthwise ? problem.groups : problem.filters,
                                      std::min<int64_t>(widest_load(problem.dtype), 8));
  const int64_t channels = depthwise ? 1 : vector_width(problem.channels, 4);
  std::vector<Candidate> candidates;
  for (const auto& [rows, most_width] : {std::pair<int64_t, int64_t>{1, 2}, {1, 8}, {2, 8}, {4, 8}}) {
    if (most_width == 2 && widest <= 2) continue;
    const int64_t width = std::min(widest, most_width);
    const int64_t unroll = taps_unrolled(taps.constant(), rows * width * channels);
    const Terms parameters = {rows, depthwise, channels, unroll};
    const auto lower = [=, rows = rows](const Site& site) {
      const Problem& shape = site.problem;
      launch(start_contraction(site, shape, site.weights(true), kThreads, width), "channelwise_contraction",
             parameters, ceil_div(shape.rows(), rows) * floor_div(shape.groups * shape.filters, width));
    };
    // A thread's own instructions come one after another. Only a depthwise kernel gets the loads of its
    // unrolled taps under way together.
    const double depth = problem.typically(problem.depth());
    const double loads =
        depthwise ? depth / static_cast<double>(unroll) : 0.6 * depth / static_cast<double>(channels);
    const double turns = 2 + loads + (depth * rows * width / 100);
    const double per_cycle = (depthwise ? 6 : 9) * std::sqrt(static_cast<double>(rows * width));
    candidates.push_back({cat(rows, 'x', width), estimate(problem, machine, turns, per_cycle), lower});
  }
  return candidates;
}

}  // namespace

std::vector<Solver> simple_solvers() {
  return {{std::string(kPlainSolver), propose_direct, nullptr, propose_direct_attention, true},
          {.name = "gemv", .propose = propose_gemv, .takes_row_groups = true},
          {"depthwise", [](const Problem& p, const Machine& m) { return propose_channelwise(p, m, true); }},
          {"grouped", [](const Problem& p, const Machine& m) { return propose_channelwise(p, m, false); }}};
}

}  // namespace dg::gpu
