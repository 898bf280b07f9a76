#include <gmock/gmock.h>

#include "base/switches.hpp"
#include "ir/builder.hpp"
#include "ir/edit.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"
#include "ir/text.hpp"
#include "ir/verifier.hpp"
#include "support/tensors.hpp"

namespace dg {
namespace {

using test::error_of;
using testing::HasSubstr;

constexpr const char* kEveryForm = R"(graph<n0 in 0..12>(%x: f32[n0, 4], %"a \"mask\"\x0a": bool[n0]) {
  %0 = nonzero(%"a \"mask\"\x0a") defines n1 : i64[n1]
  %1 = gather(%x, %0) : f32[n1, 4] from Gather "head/Gather_7"
  %2 = if[condition=zero(n1 % 3)](%1) graph(%3: f32[n1, 4]) {
    %4 = slice[count=min(3, n1)](%3) : f32[min(3, n1), 4]
    return %4
  } graph(%5: f32[n1, 4]) {
    return %5
  } : f32[select(zero(n1 % 3), min(3, n1), n1), 4]
  %6 = constant[value=f32[3]{0.1, -inf, 1e-40}]() : f32[3]
  %7 = reduce[kind=argmax, axes={0}, last=true](%6) : i64[1]
  check[condition=nonnegative(-n0 + 2*n1 - 3), message="only {}", values={(n0 + 1) / 2}]()
  return %2 as "boxes", %7
}
)";

TEST(Text, ParsesBack) {
  const Module module = parse_module(kEveryForm);
  verify(module);
  EXPECT_EQ(to_text(module), kEveryForm);
  EXPECT_EQ(to_text(module.clone()), kEveryForm);
}

TEST(Text, SaysWhereAMistakeIs) {
  EXPECT_EQ(error_of([] { parse_module("graph(%x: f32[2]) {\n  %y = neg(%z)\n return %y }"); }),
            "line 2, column 14: %z is not defined");
  EXPECT_THAT(error_of([] { parse_module("graph(%x: f32[2]) { %y = neg(%x) : f32[3] return %y }"); }),
              HasSubstr("the types are f32[2]"));
  EXPECT_THAT(error_of([] { parse_module("graph(%x: f32[" + std::string(100000, '(')); }),
              HasSubstr("too deeply"));
}

TEST(Text, RefusesWhatWouldNotBeAValidModule) {
  std::string divisions = "graph<n in 0..99, m in 0..9>(%x: f32[n, m], %y: f32[n";
  for (int i = 0; i < 300; ++i) divisions += " / m";
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"graph<n in 0..9>(%x: f32[n + 1]) { return %x }", "no parameter has the size n"},
      {"graph(%x: f32[2]) { %y = neg(%x) graph() { return } return %y }", "neg takes no graph"},
      {"graph(%x: f32[9223372036854775807 + 1]) { return %x }", "overflows"},
      {divisions, "too deeply"},
      {std::string("graph() { return }") + '\0', "expected the end"},
      {R"(graph() {
         loop() graph(%i: i64[]) { read_size(%i) defines n  %on = constant[value=bool[]{0}]() return %on }
         %y = iota[count=n]()
         return %y })",
       "only inside its loop"}};
  for (const auto& mistake : mistakes) {
    EXPECT_THAT(error_of([&] { parse_module(mistake.first); }),
                testing::AllOf(testing::StartsWith("line "), HasSubstr(mistake.second)));
  }
}

TEST(Verifier, CatchesStaleTypesAndWrongOrder) {
  const std::string text =
      "graph(%m: bool[4]) { %at = nonzero(%m) defines n  %i = iota[count=n]() return %i }";
  Module stale = parse_module(text);
  stale.instructions.back()->types[0].dtype = DType::kF32;
  EXPECT_THAT(error_of([&] { verify(stale); }), HasSubstr("should have i64"));

  Module swapped = parse_module(text);
  std::swap(swapped.instructions[1], swapped.instructions[2]);
  EXPECT_THAT(error_of([&] { verify(swapped); }), HasSubstr("used before it is defined"));
  tidy(swapped);
  EXPECT_EQ(to_text(swapped), to_text(parse_module(text)));
}

TEST(Tidy, MergesSymbolsAndDropsWhatThatProves) {
  Module module = parse_module(R"(graph(%m: bool[4]) {
    %a = nonzero(%m) defines n
    %b = nonzero(%m) defines twin
    %positive = convert[dtype=bool](%a)
    %i = iota[count=twin]()
    check[condition=zero(n - twin)]()
    check[condition=nonnegative(twin - 2)]()
    return %positive, %i })");
  Substitution merged;
  merged.add(module.instructions[2]->symbols[0], module.instructions[1]->symbols[0]);
  tidy(module, merged);
  EXPECT_EQ(to_text(module), to_text(parse_module(R"(graph(%m: bool[4]) {
    %a = nonzero(%m) defines n
    check[condition=nonnegative(n - 2)]()
    %positive = convert[dtype=bool](%a)
    %i = iota[count=n]()
    return %positive, %i })")));
}

TEST(Builder, TurnsShapeArithmeticIntoSizes) {
  Module module;
  Builder builder(module);
  const Value at = builder.add(op::NonZero{}, {module.add_parameter("mask", {DType::kBool, {5000}})});
  const Value both_limits = builder.concat({builder.sizes({1000}), builder.sizes(at.shape())}, 0);
  const Value least = builder.convert(builder.reduce(Reduction::kMin, both_limits, {0}), DType::kI32);
  EXPECT_NE(least.as<op::Sizes>(), nullptr);
  EXPECT_EQ(builder.as_dim(least), min(1000, at.dim(0)));
}

TEST(Builder, ReadsOnlyTheElementsThatItCannotKnow) {
  Module module;
  Builder builder(module);
  const Value given = module.add_parameter("k", {DType::kU8, {1}});
  const std::vector<Dim> dims =
      builder.as_dims(builder.concat({builder.sizes({7}), builder.convert(given, DType::kI64)}, 0));
  EXPECT_EQ(dims[0], 7);
  EXPECT_EQ(dims[1].interval(), (Interval{0, 255}));
}

TEST(Builder, ReadsASumOfManyElementsOnceAndKeepsItsRange) {
  Module module;
  Builder builder(module);
  const Value flags = builder.convert(module.add_parameter("flags", {DType::kBool, {64}}), DType::kI64);
  const Dim count = builder.as_dim(builder.reduce(Reduction::kSum, flags, {0}));
  EXPECT_TRUE(count.is_symbol());
  EXPECT_EQ(count.interval(), (Interval{0, 64}));
}

TEST(Builder, ChecksWhatItCannotProve) {
  Module module = parse_module("graph<n in 0..9>(%x: f32[n], %y: f32[4]) { return %x }");
  Builder builder(module);
  builder.origins = {{"Add", "sum"}};
  module.outputs = {builder.apply(Fn::kAdd, module.parameters)};
  const Tensor y = test::f32({1, 2, 3, 4});
  EXPECT_TRUE(test::same_tensors(test::run(module, {test::f32({10}), y}), {test::f32({11, 12, 13, 14})}));
  EXPECT_EQ(error_of([&] { test::run(module, {test::f32({1, 2}), y}); }),
            "Add 'sum': on axis 0, cannot broadcast the size 2 to 4");
  EXPECT_EQ(error_of([&] { builder.reshape(module.parameters[1], {3}); }), "cannot reshape [4] to [3]");
}

TEST(Builder, DoesNotFoldAFault) {
  Module module;
  Builder builder(module);
  module.outputs = {builder.gather(builder.constant(test::f32({1, 2})), builder.size(2))};
  EXPECT_FALSE(constant_of(module.outputs[0]));
  EXPECT_EQ(error_of([&] { test::run(module, {}); }),
            "gather: index 2 is outside [-2, 1], on an axis of size 2");
}

TEST(Loop, StopsAtTheLimitOfIterations) {
  const ScopedSwitch limit("MAX_LOOP_ITERATIONS", "50");
  EXPECT_THAT(error_of([] {
                test::run(R"(graph(%x: f32[1]) {
                  %y = loop[carried=1](%x) graph(%i: i64[], %v: f32[1]) {
                    %on = constant[value=bool[]{1}]()
                    return %on, %v }
                  return %y })",
                          {test::f32({1})});
              }),
              HasSubstr("not ended after 50 iterations"));
}

}  // namespace
}  // namespace dg
