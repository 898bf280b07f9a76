#include <gmock/gmock.h>

#include "fusion/kernels.hpp"
#include "ir/ops/control.hpp"
#include "passes/rewrite_check.hpp"

namespace dg::test {
namespace {

// A loop that appends two rows in each iteration. `rows` makes them from %table and the %list so far.
std::string appending(const std::string& rows) {
  return R"(graph<m in 0..9>(%first: f32[1, 3], %x: f32[2, 3], %counted: f32[m]) {
    %y = loop[trips=m, carried=1](%first, %x) graph<k in 0..99>(%i: i64[], %list: f32[k, 3], %table: f32[2, 3]) {
      %on = constant[value=bool[]{1}]()
  )" + rows +
         R"(
      %longer = concat(%list, %rows)
      return %on, %longer
    } return %y })";
}

TEST(StackAppended, RowsThatAreOnlyAppendedAreStacked) {
  const std::string text = appending("%f = convert(%i) %rows = mul(%table, %f)");
  expect_operators(text, "loop reshape concat");
  EXPECT_EQ(optimized(text).outputs[0].dim(0).interval(), (Interval{1, 19}));
}

TEST(StackAppended, DeclinesABodyThatReadsTheListOrItsLength) {
  expect_declined("stack_appended", "",
                  appending("%s = reduce[axes={0}](%list) %rows = broadcast[shape={2, 3}](%s)"));
  expect_declined("stack_appended", "",
                  appending("%s = sizes[values={k}]() %f = convert(%s) %rows = mul(%table, %f)"));
}

// A loop as TensorFlow writes it. `test` makes %again from the counter %next and the %limit.
std::string counting(const std::string& test, const std::string& results = "%all") {
  return R"(graph<m in 0..9>(%x: f32[m], %flag: bool[]) {
    %start = constant[value=i32[]{0}]()
    %length = sizes[values={m}, dtype=i32]()
    %count, %same, %all = loop[trips=50, carried=2](%start, %length, %flag)
        graph(%i: i64[], %n: i32[], %limit: i32[], %other: bool[]) {
      %one = constant[value=i32[]{1}]()
      %next = add(%n, %one)
  )" + test +
         R"(
      return %again, %next, %limit, %n
    } return )" +
         results + "}";
}

TEST(CountedLoop, ACounterWithALimitBecomesAMap) {
  for (const char* test : {"%again = less(%next, %limit)", "%again = less_equal(%n, %limit)"}) {
    const Module module = checked_optimized(counting(test, "%all, %count, %same"), 0);
    EXPECT_TRUE(op::is_map(*module.outputs[0].instruction)) << test;
  }
}

TEST(CountedLoop, OtherConditionsStay) {
  const Module both =
      checked_optimized(counting("%below = less(%next, %limit) %again = and(%other, %below)"), 0);
  const Instruction& loop = *both.outputs[0].instruction;
  EXPECT_TRUE(op::may_stop_early(loop.modules[0]));
  EXPECT_EQ(loop.as<op::Loop>()->trips.interval().max, 9);
  expect_declined("counted_loop", "", counting("%again = less(%limit, %next)"));
  expect_declined("counted_loop", "", counting("%square = mul(%n, %n) %again = less(%square, %limit)"));
}

TEST(SizesInStep, CachesThatGrowAlikeShareTheirLength) {
  const auto lengths = [](const std::string& added) {
    const Module module = checked_optimized(R"(graph<m in 0..9>(%x: f32[1, 1], %counted: f32[m]) {
      %keys, %values = loop[trips=m, carried=2](%x, %x, %x)
          graph<a in 0..99, b in 0..99>(%i: i64[], %k: f32[1, a], %v: f32[1, b], %new: f32[1, 1]) {
        %on = constant[value=bool[]{1}]()
        %more_k = concat[axis=1](%k, %new)
        %more_v = concat[axis=1](%v, )" + added +
                                                R"()
        return %on, %more_k, %more_v
      } return %keys, %values })",
                                            0);
    return module.outputs[0].instruction->modules[0].input_sizes.size();
  };
  EXPECT_EQ(lengths("%new"), 1);
  EXPECT_EQ(lengths("%new, %new"), 2);
}

TEST(GatesAsRows, ARecurrentCellOnOneRowIsOneKernel) {
  const auto cell = [](const std::string& rows) {
    return R"(graph<m in 0..9>(%x: f32[m, )" + rows + ", 96], %start: f32[" + rows + R"(, 32]) {
      %steps = iota[count=3072]()
      %real = convert(%steps)
      %waves = sin(%real)
      %w = reshape[shape={96, 32}](%waves)
      %last = loop[trips=m, carried=1](%start, %x, %w)
          graph(%i: i64[], %h: f32[)" +
           rows + ", 32], %all: f32[m, " + rows + R"(, 96], %r: f32[96, 32]) {
        %given = gather(%all, %i)
        %recurred = matmul[transposed_b=true](%h, %r)
        %sums = add(%given, %recurred)
        %a = slice[axis=1, count=32](%sums)
        %b = slice[axis=1, start=32, count=32](%sums)
        %c = slice[axis=1, start=64, count=32](%sums)
        %gate = sigmoid(%b)
        %gated = mul(%gate, %c)
        %both = add(%a, %gated)
        %next = tanh(%both)
        %on = constant[value=bool[]{1}]()
        return %on, %next
      } return %last })";
  };
  const Module module = fused_for_gpu(checked_optimized(cell("1"), 1e-3));
  const auto loop = std::ranges::find_if(
      module.instructions, [](const auto& any) { return any->template as<op::Loop>() != nullptr; });
  EXPECT_THAT(kernels_of((*loop)->modules[0]), testing::MatchesRegex(R"(row\([a-z ]*\))"));
  expect_declined("gates_as_rows", "", cell("8"));
}

}  // namespace
}  // namespace dg::test
