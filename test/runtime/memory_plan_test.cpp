#include "runtime/memory_plan.hpp"

#include <gtest/gtest.h>

#include <bitset>
#include <random>

namespace dg {
namespace {

using Waits = std::vector<std::vector<size_t>>;

MemoryPlan plan_of(std::vector<MemoryPlan::Buffer> buffers, Waits after) {
  return {std::move(buffers), after};
}

TEST(MemoryPlan, AChainTakesTurnsInTwoPlaces) {
  const MemoryPlan plan = plan_of({{1000, {0, 1}}, {1000, {1, 2}}, {1000, {2, 3}}}, {{}, {0}, {1}, {2}});
  const MemoryPlan::Layout layout = plan.lay_out(SizeValues());
  EXPECT_EQ(layout.offsets, (std::vector<size_t>{0, 1024, 0}));
  EXPECT_EQ(layout.bytes, 2024);
}

TEST(MemoryPlan, BranchesThatRunSideBySideShareNothing) {
  // Steps 0 and 1 are listed before 2 and 3, but nothing makes them end first.
  EXPECT_EQ(plan_of({{256, {0, 1}}, {256, {2, 3}}}, {{}, {0}, {}, {2}}).lay_out(SizeValues()).bytes, 512);
}

TEST(MemoryPlan, FollowsTheHostsSizes) {
  const Dim rows = Dim::symbol("rows", {0, 1 << 30});
  const MemoryPlan plan = plan_of({{rows * 4, {0}}, {512, {0}}}, {{}});
  SizeValues sizes;
  sizes.bind(rows, 0);
  EXPECT_EQ(plan.lay_out(sizes).bytes, 512);
  sizes.bind(rows, 1024);
  EXPECT_EQ(plan.lay_out(sizes).offsets, (std::vector<size_t>{0, 4096}));
}

constexpr size_t kManySteps = (2 * MemoryPlan::kRoundSteps) + 100;

TEST(MemoryPlan, AChainOfSeveralRoundsStaysSmall) {
  std::vector<MemoryPlan::Buffer> buffers;
  Waits after(kManySteps);
  for (size_t step = 1; step < kManySteps; ++step) {
    after[step] = {step - 1};
    buffers.push_back({256, {step - 1, step}});
  }
  EXPECT_LE(plan_of(buffers, after).lay_out(SizeValues()).bytes, 3 * 256);
}

std::vector<std::bitset<kManySteps>> ancestors_under(const Waits& after) {
  std::vector<std::bitset<kManySteps>> ancestors(kManySteps);
  for (size_t step = 0; step < kManySteps; ++step) {
    for (const size_t earlier : after[step]) (ancestors[step] |= ancestors[earlier]).set(earlier);
  }
  return ancestors;
}

TEST(MemoryPlan, BuffersThatOverlapAreNeverInUseTogether) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<MemoryPlan::Buffer> buffers;
  Waits given(kManySteps);
  for (size_t step = 0; step < kManySteps; ++step) {
    for (size_t inputs = step > 0 ? random() % 3 : 0; inputs > 0; --inputs) {
      const size_t source =
          step - 1 - (random() % std::min<size_t>(step, random() % 8 == 0 ? kManySteps : 6));
      given[step].push_back(source);
      buffers[source].steps.push_back(step);
    }
    buffers.push_back({static_cast<int64_t>(1 + (random() % 2000)), {step}});
  }
  Waits after = given;
  const MemoryPlan::Layout layout = MemoryPlan(buffers, after).lay_out(SizeValues());
  const auto ancestors = ancestors_under(after);
  int shared = 0;
  for (size_t b = 0; b < kManySteps; ++b) {
    for (const size_t earlier : given[b]) EXPECT_TRUE(ancestors[b][earlier]) << "a wait was lost";
    for (size_t a = 0; a < b; ++a) {
      if (layout.offsets[a] + layout.sizes[a] <= layout.offsets[b]) continue;
      if (layout.offsets[b] + layout.sizes[b] <= layout.offsets[a]) continue;
      ++shared;
      for (const size_t step : buffers[a].steps) ASSERT_TRUE(ancestors[b][step]) << a << " and " << b;
    }
  }
  EXPECT_GT(shared, 100);
}

}  // namespace
}  // namespace dg
