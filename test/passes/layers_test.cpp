#include "base/text.hpp"
#include "passes/rewrite_check.hpp"

namespace dg::test {
namespace {

constexpr double kRounding = 1e-5;

std::string constant(const std::string& name, const Extents& extents) {
  const Tensor value = seeded(DType::kF32, extents, std::hash<std::string>()(name));
  return cat(name, " = constant[value=", to_string(value, kUnbounded), "]()\n");
}

// A 1x1 convolution with three filters, channels-last.
std::string conv(const std::string& to, const std::string& from, const std::string& output,
                 int channels = 3) {
  return constant(to + "_w", {3, 1, 1, channels}) +
         cat(to, " = conv[strides={1, 1}, dilations={1, 1}, pads={0, 0}, output={", output, "}](", from, ", ",
             to, "_w)\n");
}

// Two convolutions as the importer gives them. `between` makes %b from %a, both channels-first.
std::string two_layers(const std::string& between, const std::string& output = "4, 5", int channels = 3) {
  return "graph<n in 0..2>(%x: f32[n, 4, 5, 3], %other: f32[n, 3, 4, 5]) {\n" + conv("%first", "%x", "4, 5") +
         "%a = transpose[permutation={0, 3, 1, 2}](%first)\n" + between +
         "\n%last = transpose[permutation={0, 2, 3, 1}](%b)\n" + conv("%y", "%last", output, channels) +
         "return %y }";
}

std::string per_channel(const std::string& name) {
  return constant(name + "_c", {1, 3, 1, 1}) + name + " = broadcast[shape={n, 3, 4, 5}](" + name + "_c)\n";
}

TEST(Layout, TransposesCancelAcrossASqueezeAndExcitation) {
  expect_operators(two_layers(R"(
    %sum = reduce[axes={2, 3}](%a)
    %gate = sigmoid(%sum)
    %wide = broadcast[shape={n, 3, 4, 5}](%gate)
    %b = mul(%wide, %a))"),
                   "conv reduce sigmoid broadcast mul conv", kRounding);
}

TEST(Layout, TransposesCancelAcrossSlicesGathersAndConcats) {
  expect_operators(two_layers(R"(
    %i = constant[value=i64[4]{0, 0, 3, 1}]()
    %rows = gather[axis=2](%a, %i)
    %part = slice[axis=1, start=1, count=2](%a)
    %b = concat[axis=1](%rows, %part))",
                              "4, 5", 5),
                   "conv slice gather concat conv");
}

TEST(Layout, TransposesCancelAcrossNearestUpsampling) {
  expect_operators(two_layers(R"(
    %split = reshape[shape={n, 3, 4, 1, 5, 1}](%a)
    %wide = broadcast[shape={n, 3, 4, 2, 5, 2}](%split)
    %b = reshape[shape={n, 3, 8, 10}](%wide))",
                              "8, 10"),
                   "conv reshape broadcast reshape conv");
}

TEST(Layout, AChannelsFirstOperandFollowsTheLayer) {
  expect_kernels(two_layers("%b = add(%other, %a)"), "contraction(conv transpose add) contraction(conv)",
                 kRounding);
}

TEST(Layout, AHeadIsAReshapeOfItsConvolution) {
  expect_operators(R"(graph(%x: f32[1, 4, 5, 6]) {
    %a = transpose[permutation={0, 3, 1, 2}](%x)
    %split = reshape[shape={1, 2, 3, 4, 5}](%a)
    %moved = transpose[permutation={0, 3, 4, 1, 2}](%split)
    %y = reshape[shape={1, 40, 3}](%moved)
    return %y })",
                   "reshape");
}

TEST(Layout, AHeadOfAnyHeightIsAReshapeToo) {
  expect_operators(R"(graph<h in 0..9>(%x: f32[1, h, 5, 6]) {
    %a = transpose[permutation={0, 3, 1, 2}](%x)
    %split = reshape[shape={1, select(zero(h), 0, 2), 3, select(zero(h), 5, h), 5}](%a)
    %moved = transpose[permutation={0, 3, 4, 1, 2}](%split)
    %y = reshape[shape={1, 10 * h, 3}](%moved)
    return %y })",
                   "reshape");
}

TEST(Layout, SamplesAreWeightedAndSummedInTheLayoutThatTheyAreGatheredIn) {
  expect_kernels(R"(graph(%x: f32[2, 50, 8], %weights: f32[5, 2, 1, 3]) {
    %at = constant[value=i64[2, 5, 3]{0, 9, 4, 7, 1, 49, 3, 3, 8, 20, 21, 22, 5, 6, 7,
                                      1, 8, 5, 6, 2, 48, 4, 4, 9, 30, 31, 32, 0, 1, 2}]()
    %samples = gather[axis=1, batch=1](%x, %at)
    %planes = transpose[permutation={0, 3, 1, 2}](%samples)
    %spread = broadcast[shape={5, 2, 8, 3}](%weights)
    %factors = transpose[permutation={1, 2, 0, 3}](%spread)
    %terms = mul(%planes, %factors)
    %sums = reduce[axes={3}](%terms)
    %y = transpose[permutation={0, 2, 3, 1}](%sums)
    return %y })",
                 "row(gather transpose mul reduce)", kRounding);
}

TEST(Layout, AReshapeThatMixesTheMovedAxesKeepsItsTranspose) {
  expect_declined("sink_transposes", "joins axes", R"(graph(%x: f32[1, 4, 5, 6]) {
    %a = transpose[permutation={0, 3, 1, 2}](%x)
    %y = reshape[shape={1, 24, 5}](%a)
    return %y })");
}

TEST(Layout, PooledRowsReachAFullyConnectedLayerUnmoved) {
  expect_operators("graph(%pooled: f32[2, 2, 2, 3], %rows: i64[2]) {" + constant("%w", {12, 4}) + R"(
    %zero = constant[value=f32[1, 1, 1, 1]{0}]()
    %zeros = broadcast[shape={3, 3, 2, 2}](%zero)
    %a = transpose[permutation={0, 3, 1, 2}](%pooled)
    %all = scatter(%zeros, %rows, %a)
    %flat = reshape[shape={3, 12}](%all)
    %y = matmul(%flat, %w)
    return %y })",
                   "scatter reshape matmul", kRounding);
}

TEST(Epilogue, TakesBatchNormResidualAndRelu6) {
  expect_kernels(two_layers(per_channel("%scale") + per_channel("%shift") + R"(
    %zero = constant[value=f32[]{0}]()
    %top = constant[value=f32[]{0.6}]()
    %scaled = mul(%a, %scale)
    %normal = add(%scaled, %shift)
    %again = div(%normal, %scale)
    %centred = sub(%again, %shift)
    %skip = transpose[permutation={0, 3, 1, 2}](%x)
    %sum = add(%skip, %centred)
    %relu = max(%sum, %zero)
    %b = min(%relu, %top))"),
                 "contraction(conv add max min) contraction(conv)", 1e-4);
}

TEST(Epilogue, TakesSiluAndLeakyRelu) {
  expect_kernels(two_layers("%s = sigmoid(%a) %b = mul(%s, %a)"),
                 "contraction(conv sigmoid mul) contraction(conv)", kRounding);
  expect_kernels(two_layers(R"(
    %zero = constant[value=f32[]{0}]()
    %slope = constant[value=f32[]{0.1}]()
    %negative = less(%a, %zero)
    %small = mul(%a, %slope)
    %b = where(%negative, %small, %a))"),
                 "contraction(conv less mul where) contraction(conv)", kRounding);
}

TEST(Epilogue, WhatComesAfterAnActivationStaysThere) {
  expect_declined("fold_scale", "", two_layers(per_channel("%k") + "%s = sigmoid(%a) %b = mul(%s, %k)"));
  expect_declined("fuse_bias", "", two_layers(per_channel("%k") + "%s = sigmoid(%a) %b = add(%s, %k)"));
  expect_kernels(two_layers("%s = sigmoid(%a) %b = sub(%s, %a)"),
                 "contraction(conv sigmoid sub) contraction(conv)", kRounding);
}

TEST(Epilogue, DeclinesOperandsThatAreNotPerChannel) {
  const std::string per_row = constant("%c", {1, 1, 4, 1}) + "%k = broadcast[shape={n, 3, 4, 5}](%c)\n";
  expect_declined("fold_scale", "one constant for each channel", two_layers(per_row + "%b = mul(%a, %k)"));
  expect_declined("fuse_bias", "", two_layers(per_row + "%b = add(%a, %k)"));
  expect_declined("fold_scale", "not be finite",
                  two_layers("%k = constant[value=f32[]{0}]() %b = div(%a, %k)"));
}

std::string padded_with(const std::string& value) {
  return two_layers("%c = constant[value=f32[1, 1, 1, 1]{" + value + R"(}]()
    %left = broadcast[shape={n, 3, 4, 2}](%c)
    %right = broadcast[shape={n, 3, 4, 1}](%c)
    %b = concat[axis=3](%left, %a, %right))",
                    "4, 8");
}

TEST(Epilogue, OnlyZerosBecomeAWindowsPadding) {
  expect_operators(padded_with("0"), "conv conv");
  expect_declined("fold_padding", "", padded_with("1"));
}

TEST(Epilogue, AMatMulReadsATransposedOperandAsItLies) {
  expect_rewrite(R"(graph(%q: f32[2, 3, 4], %k: f32[2, 5, 4], %bias: f32[1, 1, 5]) {
    %t = transpose[permutation={0, 2, 1}](%k)
    %p = matmul(%q, %t)
    %wide = broadcast[shape={2, 3, 5}](%bias)
    %y = add(%p, %wide)
    return %y })",
                 R"(graph(%q: f32[2, 3, 4], %k: f32[2, 5, 4], %bias: f32[1, 1, 5]) {
    %flat = reshape[shape={5}](%bias)
    %y = matmul[transposed_b=true, bias=true](%q, %k, %flat)
    return %y })",
                 kRounding);
}

}  // namespace
}  // namespace dg::test
