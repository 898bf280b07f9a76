#include "passes/mixed_precision.hpp"

#include "base/text.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/text.hpp"
#include "ir/verifier.hpp"
#include "support/tensors.hpp"

namespace dg::test {
namespace {

using testing::HasSubstr;

// %to = %from x an 8 by 8 constant.
std::string layer(const std::string& to, const std::string& from, double scale = 0.5,
                  const std::string& op = "matmul") {
  const Tensor weights = seeded(DType::kF32, {8, 8}, to.size(), -scale, scale);
  return cat('%', to, "_w = constant[value=", to_string(weights, kUnbounded), "]()\n%", to, " = ", op, "(%",
             from, ", %", to, "_w) from MatMul \"net/", to, "\"\n");
}

// Each computing instruction as NAME:OPERAND>RESULT, in order; converts are left out.
std::string types_of(const Module& module) {
  std::vector<std::string> parts;
  for (const auto& instruction : module.instructions) {
    for (const Module& body : instruction->modules) parts.push_back('{' + types_of(body) + '}');
    if (instruction->inputs.empty() || instruction->as<op::Convert>() || !instruction->modules.empty())
      continue;
    parts.push_back(
        cat(instruction->op.name(), ':', instruction->inputs[0].dtype(), '>', instruction->types[0].dtype));
  }
  return join(parts, " ");
}

// Also checks that the results keep their types, and their values to half precision.
Module narrowed(const std::string& text, const PassOptions& options = {.half = DType::kF16}) {
  Module module = parse_module(text);
  Tensors inputs;
  for (const Value& input : module.parameters)
    inputs.push_back(seeded(input.dtype(), *static_extents(input.shape()), inputs.size()));
  use_mixed_precision(module, options);
  verify(module);
  EXPECT_TRUE(
      same_tensors(run(module, inputs), run(text, inputs), options.half == DType::kBF16 ? 2e-2 : 3e-3));
  return module;
}

std::string graph(const std::string& body) { return "graph(%x: f32[4, 8]) {\n" + body + "\nreturn %y }"; }

TEST(MixedPrecision, ActivationsStayHalfAndTheLastResultIsWidened) {
  const std::string text =
      graph(layer("a", "x") + "%b = slice[axis=0, start=1, count=2](%a)\n" + layer("y", "b"));
  EXPECT_EQ(types_of(narrowed(text)), "matmul:f16>f16 slice:f16>f16 matmul:f16>f32");
  EXPECT_EQ(types_of(narrowed(text, {.half = DType::kBF16})),
            "matmul:bf16>bf16 slice:bf16>bf16 matmul:bf16>f32");
  EXPECT_EQ(types_of(narrowed(text, {})), "matmul:f32>f32 slice:f32>f32 matmul:f32>f32");
}

TEST(MixedPrecision, SumsAndGatesBetweenLayersComputeInF32FromHalfValues) {
  EXPECT_EQ(types_of(narrowed(graph(layer("a", "x") + R"(
    %sum = reduce[axes={0}](%a)
    %gate = sigmoid(%sum)
    %wide = broadcast[shape={4, 8}](%gate)
    %b = mul(%a, %wide)
    )" + layer("y", "b")))),
            "matmul:f16>f16 reduce:f32>f32 sigmoid:f32>f32 broadcast:f32>f32 mul:f32>f32 matmul:f16>f32");
}

TEST(MixedPrecision, WhatIsExponentiatedComparedOrDividedByIsNeverRounded) {
  for (const char* use :
       {"%b = exp(%a)", "%c = less(%a, %x)\n%b = where(%c, %x, %a)",
        "%c = abs(%a)\n%one = constant[value=f32[]{1}]()\n%d = add(%c, %one)\n%b = div(%x, %d)"}) {
    EXPECT_THAT(types_of(narrowed(graph(layer("a", "x") + use + "\n" + layer("y", "b")))),
                testing::StartsWith("matmul:f16>f32"))
        << use;
  }
}

TEST(MixedPrecision, AValueThatAlsoLeavesTheNetworkIsWidenedWithItsResidual) {
  EXPECT_EQ(
      types_of(narrowed("graph(%x: f32[4, 8]) {\n" + layer("a", "x") +
                        "%p = matmul(%a, %a_w)\n%b = add(%p, %a)\n" + layer("y", "b") + "return %y, %b }")),
      "matmul:f16>f32 matmul:f16>f32 add:f32>f32 matmul:f16>f32");
}

TEST(MixedPrecision, AComputedValueThatALayerReadsIsStoredOnlyAsHalf) {
  const Module module = narrowed(
      graph(layer("a", "x") + "%b = tanh(%a)\n" + layer("c", "b") + "%d = add(%b, %c)\n" + layer("y", "d")));
  const Value sum = module.outputs[0].input(0).input(0);
  EXPECT_EQ(sum.input(0).input(0).dtype(), DType::kF16);
  EXPECT_EQ(sum.input(0).input(0).input(0).instruction->op.name(), "tanh");
}

TEST(MixedPrecision, WeightsOutsideTheRangeOfF16KeepTheirLayerInF32) {
  for (const double scale : {1e6, 1e-6}) {
    const std::string text = graph(layer("y", "x", scale));
    EXPECT_EQ(types_of(narrowed(text)), "matmul:f32>f32");
    Module module = parse_module(text);
    use_mixed_precision(module, {.half = DType::kBF16});
    EXPECT_EQ(types_of(module), "matmul:bf16>f32");
  }
}

TEST(MixedPrecision, KeptNodesGetUnroundedInputs) {
  const std::string text = graph(layer("a", "x") + layer("kept", "a") + layer("y", "kept"));
  EXPECT_EQ(types_of(narrowed(text, {DType::kF16, {"*/k?pt"}})),
            "matmul:f16>f32 matmul:f32>f32 matmul:f16>f32");
}

TEST(MixedPrecision, AProductThatSpellsAnotherOperatorIsLeftAlone) {
  EXPECT_EQ(types_of(narrowed(graph(layer("y", "x", 0.5, "matmul[exact=true]")))), "matmul:f32>f32");
}

TEST(MixedPrecision, BranchesSeeTheWeightsThatTheyAreGiven) {
  const std::string branch = R"( graph(%a: f32[4, 8], %w: f32[8, 8], %v: f32[8, 8]) {
    %b = matmul(%a, %v)
    %c = matmul(%b, %w)
    return %c })";
  const std::string text = graph(layer("big", "x", 1e-6) + layer("usual", "x") +
                                 "%y = if[condition=1](%x, %big_w, %usual_w)" + branch + branch);
  EXPECT_THAT(types_of(narrowed(text)), HasSubstr("{matmul:f16>f32 matmul:f32>f32}"));
}

TEST(MixedPrecision, AnImagesChannelsArePadded) {
  const Module module = narrowed(R"(
    graph(%x: f32[1, 5, 5, 3], %w: f32[2, 3, 3, 3]) {
      %y = conv[strides={1, 1}, dilations={1, 1}, pads={1, 1}, output={5, 5}](%x, %w)
      return %y })");
  EXPECT_EQ(cat(module.outputs[0].input(0).type()), "f16[1, 5, 5, 4]");
}

}  // namespace
}  // namespace dg::test
