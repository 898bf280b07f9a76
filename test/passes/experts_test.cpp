#include <absl/strings/str_replace.h>

#include "base/text.hpp"
#include "ir/text.hpp"
#include "passes/rewrite_check.hpp"

namespace dg::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr double kReorderedSums = 1e-5;

// Three experts on %x. In each part, $ stands for the expert's number.
struct Mixture {
  std::string mask = "%mask$ = equal(%choice, %number$)";
  std::string work = "%z$ = tanh(%y$)";
  std::string update = "%total$ = scatter[combine=add](@, %rows$, %z$)";
  std::string results = "%total2";

  std::string text() const {
    std::string text = R"(graph<n in 0..40>(%x: f32[n, 2], %scores: f32[n, 3], %start: f32[n, 2]) {
      %best = reduce[kind=argmax, axes={1}](%scores)
      %choice = reshape[shape={n}](%best)
      %zero = constant[value=f32[]{0}]()
      %classes = constant[value=i64[1, 3]{0, 1, 2}]()
      %all_classes = broadcast[shape={n, 3}](%classes)
      %all_best = broadcast[shape={n, 3}](%best)
      %one_hot = equal(%all_best, %all_classes))";
    const std::string expert = cat(R"(
      %number$ = constant[value=i64[]{$}]()
      %column$ = slice[axis=1, start=$, count=1](%scores)
      )",
                                   mask, R"(
      %rows$ = nonzero(%mask$) defines k$
      %x$ = gather(%x, %rows$)
      %w$ = constant[value=f32[2, 2]{$.5, -1, 0.25, -$}]()
      %b$ = constant[value=f32[2]{$, 0.5}]()
      %y$ = matmul[transposed_b=true, bias=true](%x$, %w$, %b$)
      )",
                                   work, "\n", update);
    for (int number = 0; number < 3; ++number) {
      text += absl::StrReplaceAll(
          expert, {{"$", cat(number)}, {"@", number == 0 ? "%start" : cat("%total", number - 1)}});
    }
    return cat(text, " return ", results, " }");
  }
};

// Returns the bound on the product's rows, at 40 tokens.
int64_t expect_merged(const Mixture& mixture) {
  const Module module = checked_optimized(mixture.text(), kReorderedSums);
  const std::string text = to_text(module);
  EXPECT_THAT(text, Not(HasSubstr("= matmul")));
  EXPECT_EQ(text.find("= scatter"), text.rfind("= scatter"));
  for (const auto& instruction : module.instructions) {
    if (instruction->op.name() == "grouped_matmul") return instruction->types[0].shape[0].interval().max;
  }
  ADD_FAILURE() << text;
  return 0;
}

TEST(Experts, ChoicesOfOneTensorReserveEachTokenOnce) {
  EXPECT_EQ(expect_merged({}), 40);
  EXPECT_EQ(expect_merged({.mask = R"(%own$ = slice[axis=1, start=$, count=1](%one_hot)
                                      %mask$ = reshape[shape={n}](%own$))"}),
            40);
}

TEST(Experts, MasksMayOverlap) {
  const std::string mask = "%flat$ = reshape[shape={n}](%column$) %mask$ = less(%zero, %flat$)";
  EXPECT_EQ(expect_merged({.mask = mask}), 120);
  EXPECT_EQ(expect_merged({.mask = mask, .update = "%total$ = scatter(@, %rows$, %z$)"}), 120);
  EXPECT_EQ(expect_merged({.mask = "%same$ = constant[value=i64[]{1}]() %low$ = less(%choice, %number$) "
                                   "%hit$ = equal(%choice, %same$) %mask$ = or(%hit$, %low$)"}),
            120);
}

TEST(Experts, EachMayHaveItsOwnScaleAndColumnOfScores) {
  expect_merged({.work = R"(%share$ = gather(%column$, %rows$)
                            %shares$ = broadcast[shape={k$, 2}](%share$)
                            %scale$ = constant[value=f32[]{1.$5}]()
                            %scaled$ = mul(%y$, %scale$)
                            %z$ = mul(%scaled$, %shares$))"});
}

TEST(Experts, SumsMayBeWrittenAsGatherAndReplace) {
  expect_merged({.update = R"(%old$ = gather(@, %rows$)
                              %new$ = add(%old$, %z$)
                              %total$ = scatter(@, %rows$, %new$))"});
}

TEST(Experts, WorkAcrossRowsOrWithOtherUsersStaysApart) {
  expect_declined("experts", "the experts do not take the same steps, row by row",
                  Mixture{.work = "%z$ = cumulate(%y$)"}.text());
  expect_declined("experts", "an expert's work has other users", Mixture{.results = "%total2, %y1"}.text());
}

}  // namespace
}  // namespace dg::test
