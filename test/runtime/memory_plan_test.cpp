#include "runtime/memory_plan.hpp"

#include <gtest/gtest.h>

namespace dg {
namespace {

TEST(MemoryPlan, AChainTakesTurnsInTwoPlaces) {
  const MemoryPlan plan({{1000, {0, 1}}, {1000, {1, 2}}, {1000, {2, 3}}}, {{}, {0}, {1}, {2}});
  const MemoryPlan::Layout layout = plan.lay_out({});
  EXPECT_EQ(layout.offsets, (std::vector<size_t>{0, 1024, 0}));
  EXPECT_EQ(layout.bytes, 2024);
}

TEST(MemoryPlan, BranchesThatRunSideBySideShareNothing) {
  // Steps 0 and 1 are listed before 2 and 3, but nothing makes them end first.
  const MemoryPlan plan({{256, {0, 1}}, {256, {2, 3}}}, {{}, {0}, {}, {2}});
  EXPECT_EQ(plan.lay_out({}).bytes, 512);
}

TEST(MemoryPlan, FollowsTheHostsSizes) {
  const Dim rows = Dim::symbol("rows", {0, 1 << 30});
  const MemoryPlan plan({{rows * 4, {0}}, {512, {0}}}, {{}});
  SizeValues sizes;
  sizes.bind(rows, 0);
  EXPECT_EQ(plan.lay_out(sizes).bytes, 512);
  sizes.bind(rows, 1024);
  EXPECT_EQ(plan.lay_out(sizes).offsets, (std::vector<size_t>{0, 4096}));
}

}  // namespace
}  // namespace dg
