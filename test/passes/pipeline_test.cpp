#include "passes/pipeline.hpp"

#include "base/switches.hpp"
#include "base/text.hpp"
#include "ir/text.hpp"
#include "passes/extra_rule.hpp"
#include "passes/rewrite_check.hpp"

namespace dg::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kTwoNegations = R"(graph(%x: f32[4]) {
  %a = neg(%x) from Neg "first"
  %b = neg(%a) from Neg "second"
  %y = exp(%b) from Exp "last"
  return %y })";

std::string stderr_with(const std::string& name, const std::string& value) {
  const ScopedSwitch set(name, value);
  testing::internal::CaptureStderr();
  optimized(kTwoNegations);
  return testing::internal::GetCapturedStderr();
}

Rule replacing_exp(const std::string& name, Value (*with)(Rewriter&, Value x)) {
  return {name, match::apply(Fn::kExp),
          [=](Rewriter& rw, const match::Match& m) { return with(rw, m.input(0)); }};
}

TEST(Matcher, TriesBothOrdersAndHoldsACaptureToOneValue) {
  const Module module = parse_module(R"(graph(%x: f32[4], %y: f32[4]) {
    %s = sigmoid(%x)
    %silu = mul(%s, %x)
    %other = mul(%y, %s)
    return %silu, %other })");
  const match::Capture x;
  const match::Pattern silu = match::apply(Fn::kMul, {x, match::apply(Fn::kSigmoid, {x})});
  EXPECT_TRUE(match::find(silu, *module.outputs[0].instruction,
                          [&](const match::Match& m) { return m[x] == module.parameters[0]; }));
  EXPECT_FALSE(match::find(silu, *module.outputs[1].instruction, [](const match::Match&) { return true; }));
}

TEST(Switches, TraceAndTime) {
  EXPECT_EQ(stderr_with("TRACE_MATCHES", "1"), "rule identities at neg of Neg 'second': rewritten\n");
  EXPECT_THAT(stderr_with("TRACE_PASSES", "1"), HasSubstr("after the pass layout:\ngraph("));
  EXPECT_THAT(stderr_with("TIME_PASSES", "1"),
              testing::ContainsRegex("pass simplify: [0-9.]+ ms, 2 instructions"));
}

TEST(Switches, DisableAPassOrOneRule) {
  for (const char* name : {"simplify", "identities"}) {
    const ScopedSwitch disabled("DISABLE_PASSES", name);
    expect_rewrite(kTwoNegations, kTwoNegations);
  }
  EXPECT_THAT(stderr_with("DISABLE_PASSES", "sibling"), HasSubstr("did you mean 'siblings'?"));
}

TEST(ExtraRule, AppliesWhileItLivesAndKeepsTheOrigin) {
  {
    const ExtraRule planted(
        replacing_exp("planted", [](Rewriter& rw, Value x) { return rw.apply(Fn::kSin, {x}); }));
    EXPECT_THAT(to_text(optimized(kTwoNegations)), HasSubstr(R"(sin(%x) : f32[4] from Exp "last")"));
    EXPECT_THAT(pass_names(), Contains("planted"));
    const ScopedSwitch disabled("DISABLE_PASSES", "planted");
    expect_operators(kTwoNegations, "exp");
  }
  EXPECT_THAT(pass_names(), Not(Contains("planted")));
  EXPECT_THAT(error_of([] { const ExtraRule lost({"lost"}, "nowhere"); }), HasSubstr("no pass 'nowhere'"));
}

TEST(ExtraRule, OneThatNeverRestsIsNamed) {
  const ExtraRule endless(
      replacing_exp("endless", [](Rewriter& rw, Value x) { return rw.apply(Fn::kExp, {x}); }));
  EXPECT_THAT(error_of([] { optimized(kTwoNegations); }), HasSubstr("the rule 'endless' keeps firing"));
}

TEST(ExtraRule, OneThatBreaksATypeIsNamedWithItsPass) {
  const ExtraRule broken(
      replacing_exp("broken", [](Rewriter& rw, Value x) { return rw.convert(x, DType::kI32); }), "layout");
  EXPECT_EQ(
      error_of([] { optimized(kTwoNegations); }),
      "in the pass 'layout': the rule 'broken' failed at Exp 'last': it gives i32[4] in place of f32[4]");
}

TEST(Engine, CarriesATransposeThroughAChainLongerThanAnyStackOrSweepLimit) {
  constexpr int kLength = 5000;
  std::string text = "graph(%x: f32[2, 3]) { %v0 = transpose[permutation={1, 0}](%x)\n";
  for (int i = 1; i <= kLength; ++i) text += cat("%v", i, " = sin(%v", i - 1, ")\n");
  text += cat("%y = transpose[permutation={1, 0}](%v", kLength, ") return %y }");
  EXPECT_EQ(optimized(text).instructions.size(), 1 + kLength);
}

}  // namespace
}  // namespace dg::test
