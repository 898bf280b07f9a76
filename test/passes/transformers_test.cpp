#include <absl/strings/str_replace.h>

#include "base/text.hpp"
#include "ir/text.hpp"
#include "passes/pipeline.hpp"
#include "passes/rewrite_check.hpp"

namespace dg::test {
namespace {

using testing::HasSubstr;

constexpr double kSummation = 1e-5;

// `scoring` makes %scores from %products, and `weighing` %weights from %softmax.
struct Heads {
  std::string scoring = "%scores = add(%products, %bias)";
  std::string weighing = "%weights = reshape[shape={2, 3, n}](%softmax)";
  std::string results = "%y";
  int axis = 2;
  int width = 4;
  std::string dtype = "f32";

  std::string text() const {
    return cat("graph<n in 0..9>(%q: ", dtype, "[2, 3, ", width, "], %k: ", dtype, "[2, n, ", width,
               "], %v: ", dtype, "[2, n, 5], %bias: ", dtype, R"([2, 3, n], %visible: bool[2, 3, n]) {
      %zero = constant[value=f32[]{0}]()
      %least = constant[value=f32[]{-inf}]()
      %turned = transpose[permutation={0, 2, 1}](%k)
      %products = matmul(%q, %turned)
      )",
               scoring, "\n%most = reduce[kind=max, axes={", axis, R"(}](%scores)
      %mosts = broadcast[shape={2, 3, n}](%most)
      %shifted = sub(%scores, %mosts)
      %powers = exp(%shifted)
      %total = reduce[axes={)",
               axis, R"(}](%powers)
      %totals = broadcast[shape={2, 3, n}](%total)
      %softmax = div(%powers, %totals)
      )",
               weighing, "\n%y = matmul(%weights, %v) return ", results, " }");
  }
};

constexpr const char* kMasking = "%scores = where(%visible, %products, %least)";

TEST(Attention, TakesABiasAScaleAndAMask) {
  expect_operators(Heads().text(), "attention", kSummation);
  expect_operators(
      Heads{.scoring = "%root = constant[value=f32[]{2}]() %scores = div(%products, %root)"}.text(),
      "attention", kSummation);
  expect_operators(Heads{.scoring = kMasking}.text(), "attention", kSummation);
}

TEST(Attention, ARowThatSeesNothingIsZeroOnlyIfTheGraphSaysSo) {
  const Heads guarded = {.scoring = kMasking, .weighing = R"(
    %same = equal(%softmax, %softmax)
    %undefined = not(%same)
    %weights = where(%undefined, %zero, %softmax))"};
  expect_operators(guarded.text(), "attention", kSummation);
  EXPECT_THAT(to_text(optimized(guarded.text())), HasSubstr("zeroed=undefined"));
  EXPECT_THAT(to_text(optimized(Heads{.scoring = kMasking}.text())), testing::Not(HasSubstr("zeroed")));
}

TEST(Attention, DeclinesScoresAndWeightsThatOthersRead) {
  for (const char* results : {"%y, %softmax", "%y, %scores", "%y, %total"})
    expect_declined("attention", "other users", Heads{.results = results}.text());
}

TEST(Attention, DeclinesWhatIsNoSoftmaxOverTheKeys) {
  expect_declined("attention", "", Heads{.axis = 1}.text());
  expect_declined("attention", "", Heads{.weighing = "%weights = mul(%softmax, %bias)"}.text());
}

TEST(Attention, DeclinesHeadsThatNoKernelTakes) {
  expect_declined("attention", "product of heads", Heads{.width = 257}.text());
  expect_declined("attention", "product of heads", Heads{.scoring = "%scores = neg(%bias)"}.text());
  expect_declined("attention", "", Heads{.dtype = "f64"}.text());
}

TEST(Attention, DeclinesKeysWhoseWidthOnlyACheckFixes) {
  Module module = parse_module(absl::StrReplaceAll(
      Heads().text(), {{"<n in 0..9>", "<n in 0..9, d in 4..9>"}, {"[2, n, 4]", "[2, n, d]"}}));
  optimize(module);
  EXPECT_THAT(to_text(module), testing::Not(HasSubstr("attention")));
}

// %to = %from x constant weights.
std::string dense(const std::string& to, int64_t width, const std::string& from = "%x", double scale = 1) {
  const Tensor weights = seeded(DType::kF32, {4, width}, std::hash<std::string>()(to), -scale, scale);
  return cat(to, "_w = constant[value=", to_string(weights, kUnbounded), "]()\n", to, " = matmul(", from,
             ", ", to, "_w)\n");
}

std::string layers(const std::string& body) {
  return "graph<n in 0..9>(%x: f32[n, 4], %other: f32[n, 4]) {\n" + body + " }";
}

TEST(MergeProducts, SiblingsWithAndWithoutABiasBecomeSlicesOfOneProduct) {
  expect_operators(layers(dense("%q", 16) + dense("%k", 8) + dense("%sums", 8) + R"(
    %bias = constant[value=f32[1, 8]{1, 2, 3, 4, 5, 6, 7, 8}]()
    %biases = broadcast[shape={n, 8}](%bias)
    %v = add(%sums, %biases)
    return %q, %k, %v)"),
                   "matmul slice slice slice", kSummation);
}

TEST(MergeProducts, AGateAndItsValuesBecomeOneKernel) {
  expect_kernels(layers(dense("%gate", 8) + dense("%value", 8) +
                        "%open = sigmoid(%gate) %silu = mul(%gate, %open) %y = mul(%silu, %value) return %y"),
                 "contraction(matmul slice sigmoid mul slice mul)", kSummation);
}

TEST(MergeProducts, DeclinesWhatWouldCostAnEpilogueOrAnAlignment) {
  expect_declined("merge_products", "",
                  layers(dense("%a", 8) + dense("%b", 8) + "%c = tanh(%a) %d = exp(%b) return %c, %d"));
  expect_declined("merge_products", "", layers(dense("%a", 8) + dense("%b", 5) + "return %a, %b"));
  expect_declined("merge_products", "", layers(dense("%a", 8) + dense("%b", 8, "%other") + "return %a, %b"));
}

TEST(MergeProducts, DeclinesWeightsThatMustStayInF32) {
  expect_declined("merge_products", "mixed precision",
                  layers(dense("%a", 8) + dense("%b", 8, "%x", 1e6) + "return %a, %b"));
}

}  // namespace
}  // namespace dg::test
