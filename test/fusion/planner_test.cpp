#include <algorithm>

#include "fusion/kernels.hpp"
#include "ir/text.hpp"
#include "support/tensors.hpp"

namespace dg::test {
namespace {

using testing::ElementsAre;
using testing::SizeIs;

// Also checks that the fused graph gives the same results, or the same error. Integers lie in 0..9.
Module planned(const std::string& text, const FusionOptions& options = {}) {
  Module fused = fused_for_gpu(parse_module(text), options);
  Tensors inputs;
  for (const Value& input : fused.parameters) {
    const bool is_index = is_integer(input.dtype());
    inputs.push_back(seeded(input.dtype(), *static_extents(input.shape()), inputs.size(), is_index ? 0 : -1,
                            is_index ? 10 : 1));
  }
  Tensors expected, actual;
  EXPECT_EQ(error_of([&] { actual = run(fused, inputs); }), error_of([&] { expected = run(text, inputs); }));
  EXPECT_TRUE(same_tensors(actual, expected)) << to_text(fused);
  return fused;
}

std::string kernels(const std::string& text, const FusionOptions& options = {}) {
  return kernels_of(planned(text, options));
}

constexpr const char* kNorm = R"(graph(%x: f32[6, 96], %skip: f32[6, 96]) {
  %sum = add(%x, %skip)
  %total = reduce[axes={1}](%sum)
  %totals = broadcast[shape={6, 96}](%total)
  %centred = sub(%sum, %totals)
  %squares = mul(%centred, %centred)
  %variance = reduce[axes={1}](%squares)
  %deviation = sqrt(%variance)
  %deviations = broadcast[shape={6, 96}](%deviation)
  %normal = div(%centred, %deviations)
  %y = convert[dtype=f16](%normal)
  return %y, %sum })";

TEST(Rows, ANormWithItsResidualIsOneKernelWithTwoResults) {
  const Module fused = planned(kNorm);
  EXPECT_EQ(kernels_of(fused), "row(add reduce sub mul reduce sqrt div convert)");
  EXPECT_THAT(op::without_reshapes(fused.outputs[0]).instruction->types, SizeIs(2));
}

TEST(Rows, EachReductionIsAKernelWhenTheyAreOff) {
  EXPECT_THAT(kernels(kNorm, {.rows = false}),
              testing::StartsWith("row(add reduce) row(add sub mul reduce) loop("));
}

TEST(Rows, AReductionOverOtherAxesIsAnotherKernel) {
  EXPECT_EQ(kernels(R"(graph(%x: f32[40, 40]) {
    %rows = reduce[axes={1}](%x)
    %wide = broadcast[shape={40, 40}](%rows)
    %centred = sub(%x, %wide)
    %y = reduce[axes={0}](%centred)
    return %y })"),
            "row(reduce sub) row(reduce)");
}

TEST(Rows, WhatWaitsForAnOutsideReaderStaysOutside) {
  EXPECT_EQ(kernels(R"(graph(%x: f32[6, 96]) {
    %most = reduce[kind=max, axes={1}](%x)
    %wide = broadcast[shape={6, 96}](%most)
    %shifted = sub(%x, %wide)
    %running = cumulate[axis=1](%shifted)
    %y = mul(%running, %shifted)
    return %y })"),
            "row(reduce sub) input(cumulate) loop(mul)");
}

TEST(Rows, TwoGroupsThatFeedEachOtherFormNoCycle) {
  EXPECT_EQ(kernels(R"(graph(%x: f32[40, 40], %z: f32[40, 40]) {
    %rows = reduce[axes={1}](%x)
    %columns = reduce[axes={0}](%z)
    %by_row = broadcast[shape={40, 40}](%rows)
    %by_column = broadcast[shape={40, 40}](%columns)
    %a = sub(%x, %by_row)
    %b = div(%z, %by_column)
    %c = add(%a, %b)
    %d = mul(%b, %a)
    return %c, %d })"),
            "row(reduce div) row(reduce sub add mul)");
}

constexpr const char* kLayerWithGelu = R"(graph(%x: f32[5, 8], %w: f32[8, 12], %skip: f32[5, 12]) {
  %sums = matmul(%x, %w)
  %curve = erf(%sums)
  %gelu = mul(%sums, %curve)
  %sum = add(%gelu, %skip)
  %y = convert[dtype=f16](%sum)
  return %y })";

TEST(Epilogues, AnyPointwiseWorkJoinsAProduct) {
  EXPECT_EQ(kernels(kLayerWithGelu), "contraction(matmul erf mul add convert)");
  EXPECT_EQ(kernels(kLayerWithGelu, {.epilogues = false}), "contraction(matmul) loop(erf mul add convert)");
}

TEST(Epilogues, EndWhereAnotherKernelReadsAValue) {
  EXPECT_EQ(kernels(R"(graph(%x: f32[5, 8], %w: f32[8, 8]) {
    %sums = matmul(%x, %w)
    %a = tanh(%sums)
    %running = cumulate[axis=1](%a)
    %y = add(%a, %running)
    return %y })"),
            "contraction(matmul tanh) input(cumulate) loop(add)");
}

TEST(Epilogues, TheLaterOfTwoProductsTakesTheirSum) {
  EXPECT_EQ(kernels(R"(graph(%x: f32[5, 8], %w: f32[8, 8]) {
    %first = matmul(%x, %w)
    %second = matmul(%first, %w)
    %y = add(%first, %second)
    return %y })"),
            "contraction(matmul) contraction(matmul add)");
}

std::string gate_of(const std::string& shape, int axis) {
  return cat("graph(%x: f32[5, 8], %w: f32[8, 12]) { %sums = matmul(%x, %w) %pairs = reshape[shape={", shape,
             "}](%sums) %gate = slice[axis=", axis, ", start=0, count=1](%pairs) %value = slice[axis=", axis,
             ", start=1, count=1](%pairs) %open = sigmoid(%gate) %y = mul(%open, %value) return %y }");
}

TEST(Epilogues, AGateJoinsOnlyIfItsColumnsAlternate) {
  EXPECT_EQ(kernels(gate_of("5, 6, 2", 2)), "contraction(matmul slice slice sigmoid mul)");
  EXPECT_EQ(kernels(gate_of("5, 2, 6", 1)), "contraction(matmul) loop(slice slice sigmoid mul)");
}

TEST(Epilogues, HalfSumsAreRoundedOnce) {
  const Module fused = fused_for_gpu(parse_module(R"(graph(%x: f16[1, 2], %w: f16[2, 1], %scale: f16[]) {
    %sums = matmul(%x, %w)
    %y = mul(%sums, %scale)
    return %y })"));
  const auto f16 = [](const Extents& extents, const std::vector<double>& values) {
    return f32(extents, values).converted(DType::kF16);
  };
  const Tensors inputs = {f16({1, 2}, {256, 256}), f16({2, 1}, {256, 256}), f16({}, {0.125})};
  EXPECT_THAT(run(fused, inputs)[0].floats(), ElementsAre(16384));
}

TEST(Operands, AProductReadsASliceWhereItLies) {
  const auto from = [](int start) {
    return kernels(cat("graph(%x: f32[5, 32], %w: f32[8, 8]) { %part = slice[axis=1, start=", start,
                       ", count=8](%x) %y = matmul(%part, %w) return %y }"));
  };
  EXPECT_EQ(from(8), "contraction(slice matmul)");
  EXPECT_EQ(from(3), "loop(slice) contraction(matmul)");
}

TEST(Faults, AGatherIsComputedWholeThoughOnlyAPartIsUsed) {
  const std::string text = R"(graph(%x: f32[2], %at: i64[40]) {
    %taken = gather(%x, %at)
    %none = slice[count=0](%taken)
    %y = exp(%none)
    return %y })";
  EXPECT_THAT(kernels(text), testing::StartsWith("loop(gather)"));
}

TEST(Faults, AnIntegerDivisionIsNoEpilogue) {
  const auto with = [](const char* fn) {
    return kernels(cat("graph(%x: i32[5, 8], %w: i32[8, 8]) { %sums = matmul(%x, %w) %y = ", fn,
                       "(%sums, %x) return %y }"));
  };
  EXPECT_EQ(with("mul"), "contraction(matmul mul)");
  EXPECT_EQ(with("div"), "contraction(matmul) loop(div)");
}

TEST(Faults, ADivisionBeforeANormStillFails) {
  EXPECT_EQ(kernels(R"(graph(%x: i32[6, 96], %by: i32[6, 96]) {
    %ratio = div(%x, %by)
    %total = reduce[axes={1}](%ratio)
    %wide = broadcast[shape={6, 96}](%total)
    %y = sub(%ratio, %wide)
    return %y })"),
            "row(div reduce sub)");
}

TEST(Loops, IndependentSmallOnesShareALaunch) {
  const std::string text = "graph(%x: f32[4], %z: f32[9]) { %a = exp(%x) %b = sin(%z) return %a, %b }";
  EXPECT_EQ(kernels(text), "loop(exp sin)");
  EXPECT_EQ(kernels(text, {.shared_launches = false}), "loop(exp) loop(sin)");
}

TEST(Loops, AnInputMayHaveMoreElementsThanASizeCanCount) {
  EXPECT_EQ(kernels_of(fused_for_gpu(parse_module(R"(graph<n in 0..9>(%x: f32[9223372036854775807, 2, n]) {
    %first = slice[count=1](%x)
    %y = exp(%first)
    return %y })"))),
            "loop(slice exp)");
}

TEST(Loops, ALongChainOfViewsIsCut) {
  constexpr int kLength = 2500;
  std::string text = "graph(%v0: f32[4]) {\n";
  for (int i = 1; i <= kLength; ++i)
    text += cat("%v", i, " = slice[start=3, count=4, step=-1](%v", i - 1, ")\n");
  EXPECT_EQ(std::ranges::count(kernels(cat(text, "return %v", kLength, " }")), '('), 3);
}

}  // namespace
}  // namespace dg::test
