#include <algorithm>
#include <bit>

#include "ir/ops/dequantize.hpp"
#include "ir/ops/movement.hpp"
#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"

// The solver for kernels/packed_gemv.hpp. The others have the weights widened first, into scratch space.
namespace dg::gpu {
namespace {

constexpr int kPackedThreads = 128;

struct PackedTiling {
  int64_t filters, lanes, words, unroll;
};

void lower_packed(const Site& site, const PackedTiling& tiling) {
  const Problem& problem = site.problem;
  const Instruction& packed = *problem.packed;
  const op::Dequantize& op = *packed.as<op::Dequantize>();
  const Value codes = op::without_reshapes(packed.inputs[0]);
  KernelWriter writer = start_contraction(
      site, problem, {site.buffer_of(codes), Matrices::dense(1, problem.filters, packed.inputs[0].dim(1))},
      kPackedThreads, tiling.filters);
  writer.include("kernels/packed_gemv.hpp");
  writer.cooperative();
  ElementWriter code(writer, site.buffers.bindings);
  code.open("");
  const Code steps = code.lambda("steps", {"Index", "Index"}, "Vec<f32, 2>", [&](const Names& at) {
    return vector_of(code.steps_of_block(packed, code.index(at[0], problem.filters),
                                         code.index(at[1], packed.inputs[1].dim(1))));
  });
  writer.run(call("packed_gemv",
                  {kPackedThreads, tiling.lanes, op.bits, op.block, tiling.words, tiling.unroll},
                  {"problem", steps}));
  code.close();
  launch_striding(std::move(writer),
                  ceil_div(floor_div(problem.sums(), tiling.filters) * tiling.lanes, kPackedThreads));
}

// `each` counts a thread's loads for one filter.
double estimate_packed(const PackedTiling& tiling, int64_t each, const Problem& problem,
                       const Machine& machine) {
  constexpr double kLaunch = 1.5, kLoad = 0.5, kForWeight = 2.4, kForInput = 3.5, kForJoin = 12;
  const ComputeUnit& unit = machine.architecture.compute_unit;
  const auto filters = static_cast<double>(tiling.filters), lanes = static_cast<double>(tiling.lanes);
  const double instructions =
      (problem.typically(problem.channels) / lanes * ((filters * kForWeight) + kForInput)) +
      ((filters + 4) * kForJoin);
  const double threads = problem.typically(problem.sums()) / filters * lanes;
  const double turns = std::max(threads / (machine.compute_units * unit.f32_lanes), 1.5);
  return kLaunch + (kLoad * static_cast<double>(each) / static_cast<double>(tiling.unroll)) +
         (instructions * turns / unit.cycles_per_microsecond);
}

std::vector<Candidate> propose_packed(const Problem& problem, const Machine& machine) {
  if (problem.packed == nullptr || sum_type(problem.dtype) != DType::kF32 ||
      !problem.channels.is_constant() || problem.channels == 0)
    return {};
  const op::Dequantize& op = *problem.packed->as<op::Dequantize>();
  const int64_t words = std::min<int64_t>(op.block * op.bits / 32, 4);
  const int64_t loads = problem.channels.constant() * op.bits / 32 / words;
  const auto most_lanes = std::min<int64_t>(std::bit_ceil<uint64_t>(loads), kPackedThreads);
  const int64_t most_filters = vector_width(problem.filters, 8);
  std::vector<Candidate> candidates;
  for (int64_t lanes = most_lanes; lanes >= std::min<int64_t>(most_lanes, 16); lanes /= 2) {
    // The kernel numbers the lanes of all results in the type of its offsets.
    if (problem.has_small_offsets() && problem.sums().interval().max >= kMostSmallOffset / lanes) continue;
    for (int64_t filters = most_filters;
         filters >= std::max(most_filters / 4, problem.epilogue.sums_per_result()); filters /= 2) {
      const int64_t each = (loads + lanes - 1) / lanes;
      const PackedTiling tiling = {filters, lanes, words, std::min(each, 8 / filters)};
      candidates.push_back({cat("filters", filters, "_lanes", lanes),
                            estimate_packed(tiling, each, problem, machine),
                            [tiling](const Site& site) { lower_packed(site, tiling); }});
    }
  }
  return candidates;
}

}  // namespace

Solver packed_solver() { return {.name = "packed", .propose = propose_packed, .reads_packed = true}; }

}  // namespace dg::gpu
