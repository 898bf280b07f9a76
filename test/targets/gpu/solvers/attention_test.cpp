#include <absl/strings/str_replace.h>

#include <random>

#include "base/switches.hpp"
#include "base/text.hpp"
#include "ir/text.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/gpu_target.hpp"
#include "targets/gpu/solvers/cases.hpp"

// Forces each solver's candidates on attention: all on a GPU, and on the simulator one for each problem.
// --gtest_random_seed=N draws other ones.
namespace dg::gpu {
namespace {

// A key is hidden from the queries whose entry in %first is above its own in %at.
constexpr const char* kMaskedHeads = R"(
  graph<m in 0..300, n in 0..300>(%q: $T[2, m, $D], %k: $T[2, n, $D], %v: $T[2, n, $E],
                                  %first: f32[1, m, 1], %at: f32[2, 1, n]) {
    %y = attention[zeroed=$Z](%q, %k, %v, %first, %at)
        graph(%products: f32[2, m, n], %from: f32[1, m, 1], %key: f32[2, 1, n]) {
      %froms = broadcast[shape={2, m, n}](%from)
      %keys = broadcast[shape={2, m, n}](%key)
      %hidden = less(%keys, %froms)
      %least = constant[value=f32[]{-inf}]()
      %scores = where(%hidden, %least, %products)
      return %scores }
    return %y })";

// An architecture to simulate, or "gpu" for the machine's own, and a solver.
class AttentionSweep : public testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override {
    if (on_gpu && !gpu_present()) GTEST_SKIP() << "there is no GPU";
    device = on_gpu ? open_gpu() : open_simulator(std::get<0>(GetParam()));
  }

  template <class T>
  T one_of(const std::vector<T>& values) {
    return values[random() % values.size()];
  }

  // False if the solver has no candidate.
  bool force_on_some_problem() {
    const auto dtype = one_of<DType>({DType::kF16, DType::kF16, DType::kBF16, DType::kF32});
    const auto depth = one_of<int64_t>({1, 5, 8, 20, 32, 64, 80, 128, 256});
    const auto width = one_of<int64_t>({depth, depth, 3, 24, 64});
    const std::string text =
        absl::StrReplaceAll(kMaskedHeads, {{"$T", cat(dtype)},
                                           {"$D", cat(depth)},
                                           {"$E", cat(width)},
                                           {"$Z", one_of<std::string>({"none", "masked", "undefined"})}});
    std::vector<std::string> names =
        candidates_for(parse_module(text), solver, machine_of(*device->compiler(), device.get(), {}));
    if (names.empty()) return false;
    if (!on_gpu) names = {one_of(names)};
    for (const std::string& name : names) compare(text, name, {{9, 270}, {133, 17}, {3, 0}, {0, 3}, {1, 1}});
    return true;
  }

  // At each pair of numbers of queries and keys.
  void compare(const std::string& text, const std::string& name,
               const std::vector<std::pair<int64_t, int64_t>>& sizes) const {
    const Module module = parse_module(text);
    const DType dtype = module.parameters[1].dtype();
    const int64_t depth = module.parameters[1].dim(2).constant(),
                  width = module.parameters[2].dim(2).constant();
    const ScopedSwitch force("FORCE_SOLVERS", name);
    const auto program = make_target(device)->compile(parse_module(text), {});
    EXPECT_EQ(solver_of(*program), name);
    const std::unique_ptr<Context> context = program->make_context();
    for (const auto& [m, n] : sizes) {
      const test::Tensors inputs = {
          test::seeded(dtype, {2, m, depth}, 1), test::seeded(dtype, {2, n, depth}, 2),
          test::seeded(dtype, {2, n, width}, 3), test::seeded(DType::kF32, {1, m, 1}, 4, -1.5, 1.5),
          test::seeded(DType::kF32, {2, 1, n}, 5)};
      EXPECT_TRUE(test::same_tensors(context->run(inputs), test::run(text, inputs), Case{dtype}.tolerance()))
          << name << " with m = " << m << " and n = " << n << " on" << text;
    }
  }

  const bool on_gpu = std::get<0>(GetParam()) == "gpu";
  const std::string solver = std::get<1>(GetParam());
  std::shared_ptr<Device> device;
  std::mt19937_64 random{
      std::hash<std::string>()(cat(std::get<0>(GetParam()), solver, GTEST_FLAG_GET(random_seed)))};
};

TEST_P(AttentionSweep, SeededProblemsEqualTheReference) {
  constexpr int kMostDraws = 100;
  const int wanted = on_gpu ? 8 : 3;
  int done = 0;
  for (int draws = 0; done < wanted && draws < kMostDraws; ++draws) done += force_on_some_problem() ? 1 : 0;
  if (on_gpu && done == 0) GTEST_SKIP() << "this GPU lacks " << solver;
  EXPECT_EQ(done, wanted);
}

class DecodeSweep : public AttentionSweep {};

// Few queries, and from no keys to more than all the parts of a block take at once.
TEST_P(DecodeSweep, FewQueriesOverManyKeys) {
  for (const auto& [dtype, depth, width] :
       {std::tuple(DType::kF16, 128, 128), {DType::kBF16, 64, 24}, {DType::kF32, 20, 3}}) {
    const std::string text = absl::StrReplaceAll(kMaskedHeads, {{"m in 0..300", "m in 0..8"},
                                                                {"n in 0..300", "n in 0..4096"},
                                                                {"$T", cat(dtype)},
                                                                {"$D", cat(depth)},
                                                                {"$E", cat(width)},
                                                                {"$Z", depth == 64 ? "none" : "masked"}});
    std::vector<std::string> names =
        candidates_for(parse_module(text), solver, machine_of(*device->compiler(), device.get(), {}));
    ASSERT_FALSE(names.empty()) << text;
    if (!on_gpu) names = {names.front(), names.back()};
    for (const std::string& name : names) compare(text, name, {{1, 1100}, {5, 33}, {2, 0}, {0, 3}, {8, 1}});
  }
}

std::string name_of_sweep(const testing::TestParamInfo<AttentionSweep::ParamType>& test) {
  return std::get<0>(test.param) + '_' + std::get<1>(test.param);
}

INSTANTIATE_TEST_SUITE_P(Simulated, AttentionSweep,
                         testing::ValuesIn(std::vector<AttentionSweep::ParamType>{{"gfx90a", "direct"},
                                                                                  {"gfx803", "fma"},
                                                                                  {"sm_90", "fma"},
                                                                                  {"sm_80", "mma"},
                                                                                  {"sm_90", "wgmma"},
                                                                                  {"gfx90a", "mfma"},
                                                                                  {"gfx950", "mfma"},
                                                                                  {"gfx1100", "wmma"},
                                                                                  {"gfx1201", "wmma"}}),
                         name_of_sweep);

INSTANTIATE_TEST_SUITE_P(On, DecodeSweep,
                         testing::Combine(testing::Values("sm_90", "gfx90a", "gpu"),
                                          testing::Values("decode")),
                         name_of_sweep);

INSTANTIATE_TEST_SUITE_P(Real, AttentionSweep,
                         testing::Combine(testing::Values("gpu"),
                                          testing::Values("direct", "fma", "mma", "wgmma", "mfma", "wmma")),
                         name_of_sweep);

}  // namespace
}  // namespace dg::gpu
