#include <algorithm>
#include <bit>
#include <cmath>

#include "targets/gpu/solvers/attention_writer.hpp"
#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"

// The solver for kernels/decode_attention.hpp.
namespace dg::gpu {
namespace {

constexpr int64_t kMostKeyParts = 256;

struct DecodeTiling {
  int threads;
  int64_t lanes, width, unroll;

  int64_t keys_at_once() const { return threads / lanes * unroll; }
  // Joining parts takes as long as another round of keys.
  int64_t whole_keys() const { return 2 * keys_at_once(); }
};

void lower_decode(const Site& site, const DecodeTiling& tiling) {
  const Problem& problem = site.problem;
  const Dim rows = problem.instances * problem.batch, &keys = problem.attention.value().keys;
  const BufferId parts = site.plan.add_scratch(DType::kF32, kMostKeyParts * (problem.filters + 2));
  KernelWriter writer = start_attention(site, tiling.threads, tiling.width);
  writer.include("kernels/decode_attention.hpp");
  writer.cooperative();
  writer.run(
      call("decode_attention",
           {tiling.threads, tiling.lanes, tiling.width, tiling.unroll, tiling.whole_keys(), kMostKeyParts},
           {"problem", writer.write(parts), writer.table(site.plan.add_counters(kMostKeyParts / 2))}));
  const Dim of_row = min(ceil_div(keys, tiling.keys_at_once()), kMostKeyParts);
  launch_striding(std::move(writer), max(rows, min(min(rows, kMostKeyParts) * of_row, kMostKeyParts)));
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
  const double streaming =
      rows * keys * problem.typically((problem.channels + problem.filters) * bytes) /
      (machine.compute_units * kBytesPerCycle * architecture.compute_unit.cycles_per_microsecond);
  std::vector<Candidate> candidates;
  for (const int threads : {128, 256}) {
    const DecodeTiling tiling = {threads, lanes, width, vectors > lanes ? 2 : 4};
    const double parts = std::max(std::floor(kMostKeyParts / std::max(rows, 1.0)), 1.0);
    const double rounds = std::ceil(keys / parts / static_cast<double>(tiling.keys_at_once())) + 1;
    const double waves = std::ceil(rows * threads / (machine.compute_units * 1024.0));
    candidates.push_back({cat(threads), kLaunch + std::max(streaming, waves * (rounds + 1) * kLoad),
                          [tiling](const Site& site) { lower_decode(site, tiling); }});
  }
  return candidates;
}

}  // namespace

Solver decode_solver() { return {.name = "decode", .propose_attention = propose_decode}; }

}  // namespace dg::gpu
