#include <set>

#include "base/switches.hpp"
#include "ir/text.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/gpu_target.hpp"
#include "targets/gpu/solvers/cases.hpp"

namespace dg::gpu {
namespace {

class SizeClasses : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "gpu" && !gpu_present()) GTEST_SKIP() << "there is no GPU";
  }

  // Runs one program at each size, and gives the solvers that ran. Exactly one must, unless the size is 0.
  static std::set<std::string> solvers_at(const std::string& text, const Extents& sizes,
                                          const std::function<test::Tensors(int64_t)>& inputs_of) {
    const ScopedSwitch on("SIZE_CLASSES", "1");
    const std::unique_ptr<Context> context =
        make_target(GetParam() == "gpu" ? open_gpu() : open_simulator(GetParam()))
            ->compile(parse_module(text), {})
            ->make_context();
    std::set<std::string> all;
    for (const int64_t size : sizes) {
      const test::Tensors inputs = inputs_of(size);
      EXPECT_TRUE(test::same_tensors(context->run(inputs), test::run(text, inputs), 1e-3)) << size;
      if (size == 0) continue;
      std::vector<std::string> ran;
      context->run(inputs, {.observer = [&](const StepReport& report) {
                     if (!report.step.solver.empty()) ran.push_back(report.step.solver);
                   }});
      EXPECT_THAT(ran, testing::SizeIs(1)) << size;
      all.insert(ran.begin(), ran.end());
    }
    return all;
  }
};

TEST_P(SizeClasses, AProductIsRightOnBothSidesOfEachBorder) {
  const std::set<std::string> solvers = solvers_at(
      R"(graph<n in 0..100000>(%x: f16[n, 64], %w: f16[16, 64]) {
        %sums = matmul[transposed_b=true](%x, %w)
        %y = abs(%sums)
        return %y })",
      {17, 16, 0, 3073, 1, 512, 513, 3072}, [](int64_t n) -> test::Tensors {
        return {test::seeded(DType::kF16, {n, 64}, n), test::seeded(DType::kF16, {16, 64}, 1)};
      });
  EXPECT_THAT(solvers, testing::SizeIs(testing::Gt(1)));
}

TEST_P(SizeClasses, RowsThatTheDataChoosesFollowTheirBound) {
  solvers_at(R"(graph<n in 0..600>(%x: f16[n, 64], %keep: bool[n], %w: f16[16, 64]) {
    %at = nonzero(%keep)
    %rows = gather(%x, %at)
    %y = matmul[transposed_b=true](%rows, %w)
    return %y })",
             {20, 0, 16, 513}, [](int64_t n) -> test::Tensors {
               return {test::seeded(DType::kF16, {n, 64}, n), test::seeded(DType::kBool, {n}, 2),
                       test::seeded(DType::kF16, {16, 64}, 1)};
             });
}

TEST_P(SizeClasses, AConvolutionIsRightOnBothSidesOfEachBorder) {
  solvers_at(R"(graph<n in 0..1000>(%x: f16[n, 4, 4, 16], %w: f16[8, 3, 3, 16]) {
    %y = conv[strides={1, 1}, dilations={1, 1}, pads={1, 1}, output={4, 4}](%x, %w)
    return %y })",
             {2, 1, 0, 16, 17}, [](int64_t n) -> test::Tensors {
               return {test::seeded(DType::kF16, {n, 4, 4, 16}, n),
                       test::seeded(DType::kF16, {8, 3, 3, 16}, 1, -0.2, 0.2)};
             });
}

TEST_P(SizeClasses, AttentionIsRightOnBothSidesOfEachBorder) {
  solvers_at(R"(graph<m in 0..100000>(%q: f16[2, m, 8], %k: f16[2, 3, 8], %v: f16[2, 3, 8]) {
    %y = attention(%q, %k, %v) graph(%products: f32[2, m, 3]) { return %products }
    return %y })",
             {8193, 0, 8192, 8, 9}, [](int64_t m) -> test::Tensors {
               return {test::seeded(DType::kF16, {2, m, 8}, 1), test::seeded(DType::kF16, {2, 3, 8}, 2),
                       test::seeded(DType::kF16, {2, 3, 8}, 3)};
             });
}

INSTANTIATE_TEST_SUITE_P(On, SizeClasses, testing::Values("sm_90", "gpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace dg::gpu
