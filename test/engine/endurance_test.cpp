#include <gmock/gmock.h>
#include <malloc.h>

#include "base/error.hpp"
#include "engine/recipe.hpp"
#include "ir/text.hpp"

namespace dg {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

int64_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

class Endurance : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      target_ = open_target(GetParam());
    } catch (const DeviceError& absent) {
      GTEST_SKIP() << absent.what();
    }
  }

  std::unique_ptr<Context> compile(const std::string& text) {
    executable_ = compile_module(parse_module(text), {}, target_);
    return executable_->make_context();
  }

 private:
  ChosenTarget target_;
  std::shared_ptr<const Executable> executable_;
};

TEST_P(Endurance, ARunThatExceedsMemoryLeavesTheProgramUsable) {
  const std::unique_ptr<Context> context = compile(R"(graph(%count: i64[]) {
    read_size[low=0](%count) defines n
    %numbers = iota[count=n]()
    %sums = cumulate(%numbers)
    return %sums })");
  const auto sums_below = [&](int64_t count) {
    return context->run(std::vector{Tensor::from_ints(DType::kI64, {}, {count})})[0].ints();
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT([&] { sums_below(int64_t{1} << 44); }, ThrowsMessage<Error>(HasSubstr("memory")));
    EXPECT_EQ(sums_below(4), (std::vector<int64_t>{0, 1, 3, 6}));
  }
}

// No pair of sizes comes a third time, so whatever is kept for each must be let go.
TEST_P(Endurance, RunsWithChangingSizesLeakNothing) {
  constexpr int64_t kRuns = 100'000;
  constexpr int64_t kLongest = 224;
  const std::unique_ptr<Context> context = compile(R"(
    graph<n in 0..1000, m in 0..1000>(%x: i64[n], %y: i64[m], %count: i64[]) {
      read_size[low=0](%count) defines k
      %both = concat(%x, %y)
      %front = slice[count=min(k, n + m)](%both)
      return %front })");
  int64_t settled = 0;
  for (int64_t run = 0; run < kRuns; ++run) {
    const int64_t n = run / 2 % kLongest;
    const int64_t m = run / 2 / kLongest;
    const int64_t count = run % 7;
    const std::vector<Tensor> results =
        context->run(std::vector{Tensor::zeros(DType::kI64, {n}), Tensor::zeros(DType::kI64, {m}),
                                 Tensor::from_ints(DType::kI64, {}, {count})});
    ASSERT_EQ(results[0].count(), std::min(count, n + m));
    if (run == kRuns / 10) settled = heap_bytes();
  }
  EXPECT_LT(heap_bytes() - settled, kRuns) << "bytes have been lost";
}

INSTANTIATE_TEST_SUITE_P(On, Endurance, testing::Values("ref", "cpu", "sim", "gpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace dg
