#include <gmock/gmock.h>

#include "base/stop.hpp"
#include "base/switches.hpp"
#include "ir/text.hpp"
#include "support/tensors.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/gpu_target.hpp"

namespace dg::gpu {
namespace {

constexpr const char* kUntil = R"(graph(%last: i64[], %start: i64[]) {
  %sum = loop[carried=1](%start, %last) graph(%i: i64[], %before: i64[], %end: i64[]) {
    %after = add(%before, %i)
    %again = less(%i, %end)
    return %again, %after } from Loop "until"
  return %sum })";

constexpr const char* kRanges = R"(graph<n in 0..100000>(%lengths: i64[n]) {
  %sums = loop[trips=n](%lengths) graph(%i: i64[], %all: i64[n]) {
    %length = gather(%all, %i)
    read_size(%length) defines k
    check[condition=nonnegative(k), message="a length is {}", values={k}]() from Range "range"
    %steps = iota[count=max(k, 0)]()
    %running = cumulate(%steps)
    %sum = reduce[axes={0}](%running)
    %again = constant[value=bool[]{1}]()
    return %again, %sum } from Loop "each"
  return %sums })";

class Loops : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "gpu" && !gpu_present()) GTEST_SKIP() << "this machine has no GPU";
    const std::shared_ptr<Device> device = GetParam() == "gpu" ? open_gpu() : open_simulator(GetParam());
    repeats = device->info().repeats;
    target_ = make_target(device);
  }

  void compile(const std::string& text) {
    text_ = text;
    context = target_->compile(parse_module(text), {})->make_context();
  }

  RunStats run(const test::Tensors& inputs) const {
    EXPECT_TRUE(test::same_tensors(context->run(inputs), test::run(text_, inputs)));
    return context->stats();
  }

  RunStats until(int64_t trips) const { return run({test::i64({}, {trips - 1}), test::i64({}, {5})}); }
  RunStats ranges(int64_t count, int64_t longest) const {
    return run({test::seeded(DType::kI64, {count}, 1, 0, static_cast<double>(longest))});
  }

  std::unique_ptr<Context> context;
  bool repeats = false;

 private:
  std::shared_ptr<Target> target_;
  std::string text_;
};

TEST_P(Loops, WaitsGrowWithTheLogarithmOfTheTripsAndASteadyRunHasNone) {
  const ScopedSwitch on_host("GPU_HOST_LOOPS", "1");
  compile(kUntil);
  const RunStats first = until(1000);
  EXPECT_EQ(first.host_syncs, 9);
  const RunStats steady = until(1000);
  EXPECT_EQ(steady.host_syncs, 0);
  EXPECT_LT(steady.kernel_launches, first.kernel_launches);
  // A guess that is too high costs idle trips once, and one that is too low a second run.
  EXPECT_EQ(until(3).host_syncs, 0);
  EXPECT_LT(until(3).kernel_launches, 20);
  EXPECT_EQ(until(3).host_syncs, 0);
  EXPECT_EQ(until(12).host_syncs, 3);
}

TEST_P(Loops, ADeviceThatRepeatsTheBodyItselfNeverWaits) {
  if (!repeats) GTEST_SKIP() << "the host repeats loops for this device";
  compile(kUntil);
  for (const int64_t trips : {1000, 1000, 1000, 3, 1, 12, 12, 12, 700}) {
    const RunStats stats = until(trips);
    EXPECT_EQ(stats.host_syncs, 0) << trips;
    EXPECT_GE(stats.kernel_launches, trips) << trips;
  }
}

TEST_P(Loops, EachTripOfOneMayRunAnotherForAsLongAsItsDataSays) {
  compile(R"(graph(%last: i64[], %start: i64[]) {
    %sum = loop[carried=1](%start, %last) graph(%i: i64[], %before: i64[], %end: i64[]) {
      %after = loop[carried=1](%before, %i) graph(%j: i64[], %inner: i64[], %inner_end: i64[]) {
        %more = add(%inner, %j)
        %goes_on = less(%j, %inner_end)
        return %goes_on, %more }
      %again = less(%i, %end)
      return %again, %after }
    return %sum })");
  for (const int64_t trips : {9, 9, 9, 2, 30}) {
    const RunStats stats = until(trips);
    if (repeats) {
      EXPECT_EQ(stats.host_syncs, 0) << trips;
    }
  }
}

TEST_P(Loops, OneWithNoEndCanBeStopped) {
  const ScopedSwitch limit("MAX_LOOP_ITERATIONS", "1000000000000");
  compile(kUntil);
  until(5);
  {
    int polls = 0;
    const StopScope scope([&] { return ++polls > 2; });
    EXPECT_THROW(context->run({{test::i64({}, {kUnbounded}), test::i64({}, {0})}}), Stopped);
  }
  until(40);
}

TEST_P(Loops, OneWithNoEndFailsAtItsLimit) {
  const ScopedSwitch limit("MAX_LOOP_ITERATIONS", "300");
  compile(kUntil);
  EXPECT_THAT(test::error_of([&] { context->run({{test::i64({}, {kUnbounded}), test::i64({}, {0})}}); }),
              testing::StartsWith("Loop 'until': it has not ended after 300 iterations"));
  until(300);
}

TEST_P(Loops, TheLaunchesOfAMapDoNotGrowWithItsTrips) {
  compile(kRanges);
  const RunStats few = ranges(2, 20), many = ranges(200, 20);
  EXPECT_EQ(few.kernel_launches, many.kernel_launches);
  EXPECT_EQ(many.host_syncs, 0);
  EXPECT_GT(ranges(20, 1500).host_syncs, 0);
  EXPECT_EQ(ranges(20, 1500).host_syncs, 0);
}

TEST_P(Loops, AMapRunsInRoundsWhereMemoryIsShort) {
  const ScopedSwitch limit("MEMORY_LIMIT", "400000");
  compile(kRanges);
  ranges(60, 1000);
  const RunStats stats = ranges(60, 1000);
  EXPECT_GT(stats.kernel_launches, 4 * ranges(1, 1000).kernel_launches);
  EXPECT_LE(stats.device_bytes, 400'000);
  EXPECT_EQ(stats.host_syncs, 0);
}

TEST_P(Loops, AFailureNamesTheNodeAndTheFirstTripThatFails) {
  compile(kRanges);
  EXPECT_EQ(test::error_of([&] { context->run({{test::i64({3, 1, -4, 1, -5})}}); }),
            "Range 'range': a length is -4 (in iteration 2 of Loop 'each')");
  ranges(5, 9);
}

TEST_P(Loops, ChangingSizesSettleAtASteadyCapacity) {
  compile(kRanges);
  const auto run_all = [&] {
    int64_t waits = 0;
    for (int64_t i = 0; i < 40; ++i) waits += ranges(i % 7, i * 37 % 300).host_syncs;
    return std::pair(waits, context->stats().device_bytes);
  };
  run_all();
  const auto [waits, bytes] = run_all();
  EXPECT_EQ(waits, 0);
  EXPECT_EQ(run_all().second, bytes);
}

INSTANTIATE_TEST_SUITE_P(On, Loops, testing::Values("gfx942", "sm_90", "gpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace dg::gpu
