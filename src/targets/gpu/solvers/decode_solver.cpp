#include <algorithm>
#include <bit>
#include <cmath>

#include "targets/gpu/solvers/attention_writer.hpp"
#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"

// The solver for kernels/decode_attention.hpp.
namespace dg::gpu {
namespace {

constexpr int64_t kPartKeys = 1024, kMostKeyParts = 256;

struct DecodeTiling {
  int threads;
  int64_t lanes, width, unroll;
};

void lower_decode(const Site& site, const DecodeTiling& tiling) {
  constexpr int kJoinThreads = 128;
  const Problem& problem = site.problem;
  const Dim rows = problem.instances * problem.batch, &keys = problem.attention.value().keys;
  const BufferId parts = site.plan.add_scratch(DType::kF32, kMostKeyParts * (problem.filters + 2));
  KernelWriter writer = start_attention(site, tiling.threads, tiling.width);
  writer.include("kernels/decode_attention.hpp");
  writer.cooperative();
  writer.run(call("decode_attention", {tiling.threads, tiling.lanes, tiling.width, tiling.unroll, kPartKeys, kMostKeyParts},
                  {"problem", writer.write(parts)}));
  launch_striding(std::move(writer),
                  max(rows, min(min(rows, kMostKeyParts) * min(ceil_div(keys, kPartKeys), kMostKeyParts), kMostKeyParts)));

  site.plan.when(both(less(kPartKeys, keys), less_equal(rows, kMostKeyParts / 2)), [&] {
    Site own = site;
    own.info = {"attention_parts", "", site.info.origins};
    KernelWriter joining = start_attention(own, kJoinThreads, 1);
    joining.include("kernels/decode_attention.hpp");
    joining.run(call("join_attention_parts", {kJoinThreads, kPartKeys, kMostKeyParts}, {"problem", joining.read(parts)}));
    launch_striding(std::move(joining), ceil_div(min(rows, kMostKeyParts) * problem.filters, kJoinThreads));
  });
}

std::vector<Candidate> propose_decode(const Problem& problem, const Machine& machine) {
  constexpr double kLaunch = 2.2, kLoad = 0.5, kBytesPerCycle = 40;
  const Architecture& architecture = machine.architecture;
  const auto bytes = static_cast<int64_t>(size_of(problem.dtype));
  const int64_t width = vector_width(problem.channels, vector_width(problem.filters, 16 / bytes));
  const int64_t vectors = std::max<int64_t>(max(problem.channels, problem.filters).constant() / width, 1);
  const auto lanes = std::min<int64_t>(std::bit_ceil<uint64_t>(vectors), 32);
  const double rows = problem.typically(problem.instances * problem.batch);
  const double keys = problem.typically(problem.attention.value().keys);
  const double streaming = rows * keys * problem.typically((problem.channels + problem.filters) * bytes) /
                           (machine.compute_units * kBytesPerCycle * architecture.compute_unit.cycles_per_microsecond);
  std::vector<Candidate> candidates;
  for (const int threads : {256, 512}) {
    const DecodeTiling tiling = {threads, lanes, width, vectors > lanes ? 2 : 4};
    const double rounds =
        std::ceil(std::min<double>(keys, kPartKeys) * static_cast<double>(lanes) / static_cast<double>(threads * tiling.unroll));
    const double waves = std::ceil(rows * threads / (machine.compute_units * 1024.0));
    candidates.push_back({cat(threads), kLaunch + std::max(streaming, waves * (rounds + 1) * kLoad),
                          [tiling](const Site& site) { lower_decode(site, tiling); }});
  }
  return candidates;
}

}  // namespace

Solver decode_solver() { return {.name = "decode", .propose_attention = propose_decode}; }

}  // namespace dg::gpu
