#include <algorithm>
#include <cmath>

#include "targets/gpu/solvers/attention_writer.hpp"
#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"

// The solvers for kernels/attention.hpp and kernels/tiled_attention.hpp.
namespace dg::gpu {
namespace {

struct AttentionTiling {
  TileUnit unit;
  int waves;
  int wave_rows;
  int keys;
  int depth;  // of a panel
  int stages;
  int load_width;

  int rows() const { return waves * wave_rows; }
  int64_t padded(const Dim& width) const { return ceil_div(width, depth).constant() * depth; }
  int64_t padded_widths(const Problem& problem) const {
    return padded(problem.channels) + padded(problem.filters);
  }
  Dim blocks(const Problem& problem) const { return problem.instances * ceil_div(problem.batch, rows()); }

  int shared_bytes(const Problem& problem) const {
    return static_cast<int>((rows() * padded(problem.channels) + stages * keys * padded_widths(problem)) *
                            size_of(problem.dtype));
  }

  // About how many a thread needs.
  int64_t registers(const Problem& problem, const Architecture& architecture) const {
    const int64_t sums = wave_rows * (padded(problem.filters) + (keys * 3 / 2)) / architecture.wave_size;
    const int64_t pieces = keys * padded_widths(problem) / load_width / (waves * architecture.wave_size);
    const int64_t piece_words = ((load_width * size_of(problem.dtype)) + 3) / 4;
    const bool in_background = architecture.async_copies && load_width * size_of(problem.dtype) >= 4;
    return 48 + sums + (in_background ? 0 : pieces * piece_words);
  }

  std::string name() const { return cat(rows(), 'x', keys, "_w", waves, "_s", stages); }
};

void lower_tiled_attention(const Site& site, const AttentionTiling& tiling) {
  const Problem& problem = site.problem;
  const int64_t adjacent = tiling.unit == TileUnit::kMfma                                     ? 4
                           : tiling.unit == TileUnit::kMma || tiling.unit == TileUnit::kWgmma ? 2
                                                                                              : 1;
  KernelWriter writer = start_attention(site, tiling.waves * site.plan.architecture().wave_size,
                                        vector_width(problem.filters, adjacent));
  writer.include("kernels/tiled_attention.hpp");
  writer.cooperative();
  const int shared_bytes = tiling.shared_bytes(problem);
  writer.run(call("tiled_attention",
                  {unit_name(tiling.unit), tiling.waves, tiling.wave_rows, tiling.keys, tiling.depth,
                   tiling.stages, tiling.load_width},
                  {"problem", shared_bytes}));
  launch_striding(std::move(writer), tiling.blocks(problem), shared_bytes);
}

double estimate_attention(const AttentionTiling& tiling, const Problem& problem, const Machine& machine) {
  constexpr double kLaunch = 2.5, kStepLatency = 350, kOperationsPerScore = 12, kBytesPerCycle = 40;
  const Architecture& architecture = machine.architecture;
  const ComputeUnit& unit = architecture.compute_unit;
  const double blocks = std::ceil(problem.typically(tiling.blocks(problem)) / machine.compute_units);
  const int64_t threads = tiling.waves * architecture.wave_size;
  const auto resident = static_cast<double>(std::max<int64_t>(
      1, std::min<int64_t>(unit.shared_bytes / tiling.shared_bytes(problem),
                           unit.registers / (threads * tiling.registers(problem, architecture)))));
  const double scores = tiling.rows() * tiling.keys;
  const double narrow = std::max(1.0, 4.0 / tiling.waves);
  const auto widths = static_cast<double>(tiling.padded_widths(problem));
  const double products =
      std::max(scores * widths / peak_rate(tiling.unit, problem.dtype, architecture),
               reading_cycles(tiling.unit, problem.dtype, tiling.waves * tiling.keys * widths, architecture));
  const double softmax = (scores + tiling.rows() * static_cast<double>(tiling.padded(problem.filters)) / 8) *
                         kOperationsPerScore / unit.f32_lanes;
  const double copying =
      static_cast<double>(tiling.keys * tiling.padded_widths(problem) * size_of(problem.dtype)) /
      kBytesPerCycle;
  const double steps = std::ceil(problem.typically(problem.attention->keys) / tiling.keys) + 1;
  const double latency = std::ceil(blocks / resident) * (kStepLatency + narrow * (products + softmax));
  return kLaunch + (steps * std::max(latency, blocks * std::max({products, softmax, copying})) /
                    unit.cycles_per_microsecond);
}

}  // namespace

void unzero_masked_rows(const Site& site) {
  constexpr int kThreads = 128;
  const Problem& problem = site.problem;
  Site own = site;
  own.info = {"unzero_masked_rows", "", site.info.origins};
  KernelWriter writer = start_attention(own, kThreads, 1);
  writer.line('{');  // for the names of a second writer
  ElementWriter code(writer, site.buffers.bindings);
  const Code results =
      matrices_of(code, {site.buffers.result, problem.attention->result}, problem.instances, "Index");
  writer.run(call("unzero_masked_rows", {kThreads}, {"problem", results}));
  writer.line('}');
  launch_striding(std::move(writer), ceil_div(problem.instances * problem.batch, kThreads));
}

std::vector<Candidate> propose_direct_attention(const Problem& problem, const Machine& machine) {
  constexpr int kThreads = 128;
  constexpr double kMultiplicationsPerMicrosecond = 3000;
  const auto lower = [](const Site& site) {
    KernelWriter writer = start_attention(site, kThreads, 1);
    writer.run(call("direct_attention", {kThreads}, {"problem"}));
    launch_striding(std::move(writer), ceil_div(site.problem.sums(), kThreads));
  };
  const double each = problem.typically(problem.attention->keys) * problem.typically(problem.channels + 8);
  return {{"",
           2 + (each * std::max(0.02, problem.typically(problem.sums()) / machine.compute_units /
                                          kMultiplicationsPerMicrosecond)),
           lower}};
}

std::vector<Candidate> propose_tiled_attention(TileUnit unit, const Problem& problem,
                                               const Machine& machine) {
  constexpr int64_t kMostRegisters = 232;
  const bool is_nvidia_unit = unit == TileUnit::kMma || unit == TileUnit::kWgmma;
  if (!takes(unit, problem.dtype, machine) || (is_nvidia_unit && !is_half(problem.dtype))) return {};
  const Architecture& architecture = machine.architecture;
  const auto bytes = static_cast<int>(size_of(problem.dtype));
  const auto load_width =
      static_cast<int>(vector_width(problem.channels, vector_width(problem.filters, 16 / bytes)));
  AttentionTiling tiling = {unit, 4, 16, 64, 128 / bytes, 2, load_width};
  const int64_t wide_panels = tiling.padded_widths(problem);
  tiling.depth /= 2;
  if (tiling.padded_widths(problem) == wide_panels) tiling.depth *= 2;

  const int fewest_keys = unit == TileUnit::kFma ? 8 : unit == TileUnit::kWgmma ? 32 : 16;
  const int most_keys = unit == TileUnit::kWgmma ? 128 : unit == TileUnit::kFma ? 32 : 64;
  std::vector<Candidate> candidates;
  for (const int waves : {1, 2, 4, 8}) {
    tiling.waves = waves;
    if (unit == TileUnit::kWgmma
            ? waves < 4
            : waves * architecture.wave_size > 256 || waves * architecture.wave_size < 64)
      continue;
    for (tiling.keys = fewest_keys; tiling.keys <= most_keys; tiling.keys *= 2) {
      for (tiling.stages = 2; tiling.stages <= (is_nvidia_unit ? 3 : 2); ++tiling.stages) {
        if (std::cmp_greater(tiling.shared_bytes(problem), architecture.shared_bytes) ||
            tiling.registers(problem, architecture) > kMostRegisters) {
          continue;
        }
        // A third stage rarely pays for its memory.
        candidates.push_back({tiling.name(),
                              estimate_attention(tiling, problem, machine) * (tiling.stages == 3 ? 1.15 : 1),
                              [tiling](const Site& site) { lower_tiled_attention(site, tiling); }});
      }
    }
  }
  return candidates;
}

}  // namespace dg::gpu
