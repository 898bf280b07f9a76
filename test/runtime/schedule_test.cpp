#include "runtime/schedule.hpp"

#include <gmock/gmock.h>

#include "ir/text.hpp"

namespace dg {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Stages, BoundedSizesNeedNoBreak) {
  Module module = parse_module(R"(graph<m in 0..2147483647>(%mask: bool[m], %k: i64[]) {
    %at = nonzero(%mask) defines n
    read_size(%k) defines k
    %first = slice[count=max(min(k, n), 0)](%at)
    return %first })");
  const StagedModule staged = cut_into_stages(module);
  EXPECT_EQ(staged.stages.size(), 1);
  EXPECT_THAT(staged.breaks, IsEmpty());
}

TEST(Stages, FloatArithmeticOnShapesRunsOnTheHost) {
  Module module = parse_module(R"(graph<m in 1..2147483647>(%x: f32[m]) {
    %size = sizes[values={m}, extents={}]()
    %real = convert[dtype=f32](%size)
    %root = sqrt(%real)
    %whole = convert[dtype=i64](%root)
    read_size[low=0](%whole) defines side
    %steps = iota[count=side]()
    return %steps })");
  const StagedModule staged = cut_into_stages(module);
  ASSERT_EQ(staged.stages.size(), 1);
  EXPECT_FALSE(std::get<StageAction>(staged.schedule.actions.back()).defines_sizes);
}

TEST(Stages, AnAxisThatMayBeEmptyDoesNotHideAnUnboundedOne) {
  Module module = parse_module(R"(graph<m in 1..2147483647>(%x: f32[1, 1], %k: i64[], %rows: f32[m]) {
    read_size[low=0](%k) defines k
    %y = broadcast[shape={k, m - 1}](%x)
    return %y })");
  EXPECT_EQ(cut_into_stages(module).stages.size(), 2);
}

TEST(Stages, IndependentUnboundedSizesShareOneBreak) {
  Module module = parse_module(R"(graph(%a: i64[], %b: i64[]) {
    read_size[low=0](%a) defines m from Range "first"
    %x = iota[count=m]() from Range "first"
    read_size[low=0](%b) defines n
    %y = iota[count=n]()
    return %x, %y })");
  const StagedModule staged = cut_into_stages(module);
  ASSERT_EQ(staged.stages.size(), 2);
  EXPECT_EQ(staged.stages[1].host_sizes.size(), 2);
  EXPECT_THAT(staged.breaks,
              ElementsAre("Range 'first': its size, which comes from Range 'first', has no useful bound"));
}

TEST(Stages, AViewIsRepeatedOnlyInTheStagesThatUseIt) {
  Module module = parse_module(R"(graph(%x: i64[1, 1], %k: i64[]) {
    %view = transpose[permutation={1, 0}](%x)
    %early = neg(%view)
    read_size[low=0](%k) defines k
    %wide = broadcast[shape={k, 1}](%view)
    %late = neg(%wide)
    return %early, %late })");
  const StagedModule staged = cut_into_stages(module);
  ASSERT_EQ(staged.stages.size(), 2);
  const auto count = [&](size_t stage, std::string_view name) {
    return std::ranges::count(staged.stages[stage].module.instructions, name,
                              [](const auto& instruction) { return instruction->op.name(); });
  };
  EXPECT_EQ(count(0, "transpose"), 1);
  EXPECT_EQ(count(1, "transpose"), 1);
  EXPECT_EQ(count(0, "broadcast"), 0);
  EXPECT_EQ(count(1, "broadcast"), 1);
}

}  // namespace
}  // namespace dg
