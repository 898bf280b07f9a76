#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include <iomanip>

#include "fusion/kernels.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/text.hpp"
#include "passes/pipeline.hpp"
#include "passes/rewrite_check.hpp"

namespace dg::test {
namespace {

// Lines that define %w as f32 weights whose filters are whole multiples, from `least` on, of scales of their
// own.
std::string weights(const Extents& extents, int64_t least = -127, int64_t span = 255) {
  const Tensor values(DType::kF32, extents);
  const int64_t depth = values.count() / extents[0];
  for (int64_t i = 0; i < values.count(); ++i) {
    const int64_t filter = i / depth;
    values.set_float(
        i, static_cast<double>(least + (i * i * 7 % span)) * 0.0013F * static_cast<double>(1 + filter));
  }
  std::ostringstream numbers;
  for (int64_t i = 0; i < values.count(); ++i)
    numbers << (i > 0 ? ", " : "") << std::setprecision(9) << values.float_at(i);
  return cat("%w = constant[value=f32", extents, '{', numbers.str(), "}]()\n");
}

// Lines that define %`name` as `of` after quantisation and back.
std::string requantized(const std::string& name, const std::string& of, const std::string& dtype, int zero) {
  std::string text = cat("%$_scale = constant[value=f32[]{0.03125}]()\n%$_zero = constant[value=f32[]{", zero,
                         "}]()\n%$_ratio = div(", of, R"(, %$_scale)
    %$_whole = round(%$_ratio)
    %$_shifted = add(%$_whole, %$_zero)
    %$_codes = convert[dtype=)",
                         dtype, R"(](%$_shifted)
    %$_real = convert(%$_codes)
    %$_centred = sub(%$_real, %$_zero)
    %$ = mul(%$_centred, %$_scale)
  )");
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$')) text.replace(at, 1, name);
  return text;
}

// The operand types of its products.
std::string products_of(const Module& module) {
  std::vector<DType> types;
  for (const auto& instruction : module.instructions) {
    if (sums_of(instruction->op) != nullptr) types.push_back(instruction->inputs[0].dtype());
  }
  return join(types, " ");
}

std::string padded_conv(const std::string& dtype, int zero, const std::string& filters, int64_t channels,
                        int64_t groups = 1) {
  return cat("graph<n in 0..9>(%x: f32[n, 5, 4, ", channels, "], %bias: f32[4]) {",
             requantized("a", "%x", dtype, zero), filters,
             "%y = conv[strides={1, 1}, dilations={1, 1}, pads={1, 2}, output={5, 6}, bias=true, groups=",
             groups, "](%a, %w, %bias) return %y }");
}

TEST(MultiplyCodes, PaddingStandsForTheZeroPoint) {
  for (const auto& [dtype, zero] : {std::pair{"i8", 0}, {"i8", -128}, {"u8", 0}, {"u8", 131}}) {
    for (const int64_t channels : {3, 8})
      EXPECT_EQ(products_of(checked_optimized(
                    padded_conv(dtype, zero, weights({4, 3, 3, channels}), channels), 1e-4)),
                "i8");
  }
}

TEST(MultiplyCodes, WeightsWithAZeroPointCostASumOverTheInput) {
  EXPECT_EQ(products_of(checked_optimized(padded_conv("u8", 9, weights({4, 3, 3, 4}, -30), 8, 2), 1e-4)),
            "i8 i8");
  EXPECT_EQ(products_of(checked_optimized(
                cat("graph<n in 0..9>(%x: f32[n, 40]) {", requantized("a", "%x", "i8", 3),
                    weights({6, 40}, -220), "%y = matmul[transposed_b=true](%a, %w) return %y }"),
                1e-4)),
            "i8");
}

TEST(MultiplyCodes, BothOperandsMayBeComputed) {
  EXPECT_EQ(products_of(
                checked_optimized(cat("graph<n in 0..30>(%x: f32[2, 3, n], %z: f32[2, 5, n]) {",
                                      requantized("a", "%x", "u8", 100), requantized("b", "%z", "u8", 7), R"(
    %turned = transpose[permutation={0, 2, 1}](%b)
    %y = matmul(%a, %turned) return %y })"),
                                  1e-4)),
            "i8");
}

TEST(MultiplyCodes, IntegersWithAZeroPointFromDataAreExact) {
  EXPECT_EQ(products_of(checked_optimized(R"(graph<n in 0..9>(%x: u8[n, 3], %zero: u8[]) {
    %wide = convert[dtype=i32](%x)
    %wide_zero = convert[dtype=i32](%zero)
    %a = sub(%wide, %wide_zero)
    %w = constant[value=i32[3, 2]{-200, 3, 55, 0, 1, 250}]()
    %y = matmul(%a, %w)
    return %y })",
                                          0)),
            "i8");
}

TEST(MultiplyCodes, DeclinesWhatEightBitsCannotHold) {
  expect_declined("multiply_codes", "not quantised like the first",
                  padded_conv("i8", 0, weights({4, 3, 3, 8}, -200, 401), 8));
  expect_declined("multiply_codes", "might overflow",
                  cat("graph<n in 0..40000>(%x: f32[3, n], %z: f32[n, 2]) {", requantized("a", "%x", "i8", 0),
                      requantized("b", "%z", "i8", 0), "%y = matmul(%a, %b) return %y }"));
}

TEST(MultiplyCodes, OnlyBytesPassBetweenLayersAndThroughAResidualSum) {
  const Module module = fused_for_gpu(
      optimized(cat("graph(%x: f32[64, 8]) {", requantized("a", "%x", "u8", 0), weights({8, 8}),
                    "%first = matmul[transposed_b=true](%a, %w)", requantized("b", "%first", "u8", 20),
                    "%second = matmul[transposed_b=true](%b, %w) %sum = add(%second, %a)",
                    requantized("c", "%sum", "u8", 0),
                    "%third = matmul[transposed_b=true](%c, %w) %y = add(%third, %c) return %y }")));
  std::vector<DType> stored;
  for (const auto& instruction : module.instructions) {
    if (instruction->as<op::Fusion>() == nullptr) continue;
    for (const TensorType& type : instruction->types) stored.push_back(type.dtype);
  }
  EXPECT_EQ(join(stored, " "), "i8 i8 i8 f32 f32");
}

// Sums of codes are whole, so with these scales no value lies near the middle between two codes.
TEST(Requantize, LeavesNoDivisionAndNoClipBetweenLayers) {
  const std::string text =
      cat("graph<n in 0..9>(%x: f32[n, 8]) {", requantized("a", "%x", "u8", 0), weights({8, 8}),
          R"(%first = matmul[transposed_b=true](%a, %w)
             %zero = constant[value=f32[]{0}]()
             %raised = max(%first, %zero))",
          requantized("b", "%raised", "u8", 0), "%y = matmul[transposed_b=true](%b, %w) return %y }");
  const std::string after = to_text(checked_optimized(text, 1e-4));
  const std::string between = after.substr(after.find("matmul"));
  EXPECT_THAT(between, testing::Not(testing::ContainsRegex("div|max|xor")));
}

TEST(Requantize, AnInputRoundsAsTheModelSays) {
  expect_declined("requantize", "it rounds as the model says",
                  cat("graph<n in 0..9>(%x: f32[n, 8]) {", requantized("a", "%x", "i8", 3), "return %a }"));
}

TEST(FoldStrides, TheStepsOfAnImageBecomeItsChannels) {
  const auto stem = [](int64_t stride, int64_t output) {
    return cat("graph<n in 0..3>(%x: f32[n, 13, 13, 3]) {", requantized("a", "%x", "u8", 114),
               weights({8, 7, 7, 3}), "%y = conv[strides={", stride, ", ", stride,
               "}, dilations={1, 1}, pads={3, 3}, output={", output, ", ", output, "}](%a, %w) return %y }");
  };
  EXPECT_THAT(to_text(checked_optimized(stem(2, 7), 1e-4)), testing::HasSubstr("i8[8, 4, 4, 16]"));
  expect_declined("fold_strides", "would not pay", stem(1, 13));
}

TEST(PackedWeights, OfOneOperandShareAProduct) {
  const auto branch = [](int number) {
    return absl::StrReplaceAll(
        R"(
      %codes$ = constant[value=u8[8, 32]{CODES}]()
      %scales$ = constant[value=f32[8, 1]{0.5, 1, 2, 0.25, $, 3, 1, 0.125}]()
      %w$ = dequantize[block=64](%codes$, %scales$, %zero)
      %y$ = matmul[transposed_b=true](%x, %w$))",
        {{"$", cat(number)}, {"CODES", join(seeded(DType::kU8, {256}, number, 0, 255).ints())}});
  };
  const Module module =
      checked_optimized(cat("graph<n in 0..9>(%x: f32[n, 64]) { %zero = constant[value=u8[]{8}]()", branch(1),
                            branch(2), "return %y1, %y2 }"),
                        1e-5);
  EXPECT_EQ(products_of(module), "f32");
  EXPECT_THAT(to_text(module), testing::HasSubstr("u8[16, 32]"));
}

TEST(PackedWeights, ThoseWithAScaleForEachFilterArePackedAgain) {
  const auto product = [](const std::string& filters) {
    return cat("graph<n in 0..2>(%x: f32[n, 4096]) {", filters,
               "%y = matmul[transposed_b=true](%x, %w) return %y }");
  };
  EXPECT_THAT(to_text(checked_optimized(product(weights({64, 4096}, -8, 16)), 1e-4), {.most_elements = 0}),
              testing::HasSubstr("u8[64, 2048]"));
  EXPECT_THAT(to_text(checked_optimized(product(weights({64, 4096}, -200, 251)), 1e-3), {.most_elements = 0}),
              testing::HasSubstr("u8[64, 4096]"));
  expect_declined("pack_weights", "", product(weights({64, 4096}, -500, 1009)));
}

TEST(KeepCodes, ClippingAndMaxPoolingNeedNoSecondRounding) {
  const auto text = [](int second_zero) {
    return cat("graph<n in 0..9>(%x: f32[n, 6, 2]) {", requantized("a", "%x", "u8", 70), R"(
      %limit = constant[value=f32[]{0.11}]()
      %raised = max(%a, %limit)
      %pooled = pool[taps={3}, strides={2}, dilations={1}, pads={1}, output={3}](%raised))",
               requantized("b", "%pooled", "u8", second_zero), "return %b }");
  };
  expect_operators(text(70), "div round add convert max pool convert sub mul");
  expect_declined("keep_codes", "", text(71));
}

TEST(PackedWeights, StayPackedInsideAProduct) {
  const std::string text = R"(graph<n in 0..9>(%x: f32[n, 16]) {
    %codes = constant[value=u8[1, 8]{1, 35, 69, 103, 137, 171, 205, 239}]()
    %scales = constant[value=f32[1, 1]{0.5}]()
    %zero = constant[value=u8[]{8}]()
    %w = dequantize[block=16](%codes, %scales, %zero)
    %y = matmul[transposed_b=true](%x, %w)
    return %y })";
  expect_kernels(text, "contraction(dequantize matmul)");
}

}  // namespace
}  // namespace dg::test
