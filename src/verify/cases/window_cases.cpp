#include "base/text.hpp"
#include "verify/cases/families.hpp"

namespace dg::cases {
namespace {

// Products and sums of these are exact in any order.
Fill small() { return whole(-3, 3); }

// A line that defines a constant of small whole numbers.
std::string weights(std::string_view name, std::string_view dtype, const Extents& extents) {
  Extents numbers;
  for (int64_t i = 0; i < element_count(extents); ++i) numbers.push_back((((i * i / 7) + i) % 5) - 2);
  return cat('%', name, " = constant[value=", dtype, extents, '{', join(numbers), "}]()\n");
}

// Batch, height and width.
const std::vector<Run> kImages = {{{2, 9, 11}}, {{0, 4, 4}}, {{1, 1, 1}}, {{1, 17, 16}}, {{3, 2, 5}}};

Cases static_convolutions() {
  const Case layer{"layer_@",
                   graph("(%x: @[2, 9, 11, 16], %skip: @[2, 9, 11, 24])",
                         cat(weights("w", "@", {24, 3, 3, 16}), weights("bias", "@", {24}), R"(
                     %out_y = conv[strides={1, 1}, dilations={1, 1}, pads={1, 1}, output={9, 11}, bias=true,
                                   residual=true, activation=relu](%x, %w, %bias, %skip))")),
                   {small()},
                   {{}, {}}};
  const Case stack{"stem_depthwise_pointwise",
                   graph("(%x: f32[1, 21, 18, 3])",
                         cat(weights("stem", "f32", {8, 5, 5, 3}), weights("depthwise", "f32", {8, 3, 3, 1}),
                             weights("pointwise", "f32", {70, 1, 1, 8}), weights("bias", "f32", {8}), R"(
                     %out_stem = conv[strides={2, 2}, dilations={1, 1}, pads={2, 2}, output={11, 9}, bias=true,
                                      activation=clip, alpha=-6, beta=6](%x, %stem, %bias)
                     %out_depthwise = conv[strides={1, 1}, dilations={1, 1}, pads={1, 1}, output={11, 9}, groups=8,
                                           activation=leaky_relu, alpha=0.25](%out_stem, %depthwise)
                     %out_pointwise = conv[strides={1, 1}, dilations={1, 1}, pads={0, 0}, output={11, 9}](
                         %out_depthwise, %pointwise))")),
                   {small()},
                   {{}, {}}};
  // Real numbers show a sum that is taken at less than full precision.
  const Case precise{"full_precision",
                     graph("(%x: f32[1, 8, 8, 32], %w: f32[16, 3, 3, 32])", R"(
                       %out_y = conv[strides={1, 1}, dilations={1, 1}, pads={0, 0}, output={6, 6},
                                     activation=silu](%x, %w))"),
                     {uniform(-1, 1)},
                     {{}, {}},
                     3e-5};
  const Case widened{
      "widened",
      graph("(%x: f16[1, 6, 7, 8])", cat(weights("w", "f16", {8, 1, 1, 8}), weights("bias", "f32", {8}), R"(
                       %out_y = conv[strides={2, 2}, dilations={1, 1}, pads={0, 0}, output={3, 4}, bias=true,
                                     widen=true](%x, %w, %bias))")),
      {whole(-999, 999)},
      {{}}};
  return joined({variants({"f32", "f16", "bf16"}, layer), {stack, precise, widened}});
}

}  // namespace

Cases conv_cases() {
  const Case sized{
      "any_size",
      graph("<b in 0..3, h in 1..20, w in 1..20>(%x: f32[b, h, w, 6], %filters: f32[10, 3, 2, 3])", R"(
                     %out_y = conv[strides={2, 1}, dilations={1, 2}, pads={1, 2}, output={(h + 1) / 2, w + 1},
                                   groups=2](%x, %filters))"),
      {small()},
      kImages};
  const Case transposed{"transposed",
                        graph("<b in 0..3, h in 1..20, w in 1..20>(%x: f32[b, h, w, 4])",
                              cat(weights("filters", "f32", {6, 3, 2, 4}),
                                  weights("grouped", "f32", {6, 2, 2, 2}), weights("bias", "f32", {6}), R"(
                          %out_y = conv[strides={2, 2}, dilations={1, 1}, pads={1, 0}, output={2 * h, 2 * w},
                                        transposed=true, bias=true, activation=relu](%x, %filters, %bias)
                          %out_grouped = conv[strides={3, 1}, dilations={1, 2}, pads={0, 1}, output={3 * h, w},
                                              transposed=true, groups=2](%x, %grouped))")),
                        {small()},
                        kImages};
  const Case wide{"many_channels",
                  graph("<b in 0..3, h in 1..20, w in 1..20>(%x: f32[b, h, w, 32], %skip: f32[b, h, w, 35])",
                        cat(weights("filters", "f32", {35, 3, 3, 32}), weights("bias", "f32", {35}), R"(
                    %out_y = conv[strides={1, 1}, dilations={1, 1}, pads={1, 1}, output={h, w}, bias=true,
                                  residual=true](%x, %filters, %bias, %skip))")),
                  {small()},
                  kImages};
  const Case line{"one_axis_negative_pad_@",
                  graph("<n in 4..400>(%x: @[2, n, 5], %w: @[3, 2, 5])", R"(
                    %out_y = conv[strides={1}, dilations={2}, pads={-1}, output={n - 3}](%x, %w))"),
                  {small()},
                  lengths({130, 4})};
  const Case volume{"three_axes",
                    graph("(%x: f32[1, 4, 5, 6, 3], %w: f32[4, 2, 3, 2, 3])", R"(
                      %out_y = conv[strides={1, 2, 1}, dilations={1, 1, 1}, pads={1, 1, 0}, output={4, 3, 5}](%x, %w))"),
                    {small()},
                    {{}}};
  return joined({static_convolutions(),
                 both_forms({sized}),
                 variants({"f32", "f64", "i32"}, line),
                 {wide, transposed, volume}});
}

Cases matmul_cases() {
  const Case sized{
      "any_size",
      graph("<m in 0..200, k in 0..300, n in 0..200>(%a: f32[m, k], %b: f32[k, n])", R"(
                     %out_product = matmul(%a, %b))"),
      {small()},
      {{{33, 17, 65}}, {{0, 3, 4}}, {{1, 1, 1}}, {{3, 0, 4}}, {{129, 64, 128}}, {{1, 300, 70}}, {{2, 3, 0}}}};
  const Case layer{"layer_@",
                   graph("(%x: @[2, 35, 40], %skip: @[2, 35, 24])",
                         cat(weights("w", "@", {24, 40}), weights("bias", "@", {24}), R"(
                     %out_y = matmul[transposed_b=true, bias=true, residual=true, activation=relu](%x, %w, %bias, %skip))")),
                   {small()},
                   {{}, {}}};
  const Case batched{
      "batched_@",
      graph("<b in 0..5>(%a: @[b, 2, 9, 16], %b: @[b, 2, 16, 7])", "%out_product = matmul(%a, %b)"),
      {small()},
      lengths({3, 0, 1})};
  const Case precise{"full_precision",
                     graph("(%a: f32[3, 20, 200], %b: f32[3, 24, 200])", R"(
                       %out_gates = matmul[transposed_b=true, activation=sigmoid](%a, %b))"),
                     {uniform(-1, 1)},
                     {{}, {}},
                     1e-5};
  return joined({both_forms({sized}),
                 variants({"f32", "f16", "bf16"}, layer),
                 variants({"f32", "f64", "i64"}, batched),
                 {precise}});
}

Cases pool_cases() {
  const Case kinds{"kinds",
                   graph("<b in 0..3, h in 1..20, w in 1..20>(%x: f32[b, h, w, 19])",
                         for_each({"max", "sum", "argmax"}, R"(
                     %out_$ = pool[kind=$, taps={3, 2}, strides={2, 1}, dilations={1, 2}, pads={1, 0},
                                   output={(h + 1) / 2, w}](%x))")),
                   {whole(-9, 9)},
                   kImages};
  const Case outside{"windows_outside_the_input_@",
                     graph("<n in 0..300>(%x: @[2, n, 3])", R"(
                       %out_max = pool[taps={2}, strides={1}, dilations={1}, pads={3}, output={n + 5}](%x))"),
                     {extremes()},
                     lengths({40, 0, 1})};
  const Case volume{"three_axes",
                    graph("(%x: f16[1, 4, 5, 6, 2])", R"(
                      %out_sum = pool[kind=sum, taps={2, 3, 2}, strides={2, 1, 2}, dilations={1, 1, 1}, pads={0, -1, 1},
                                      output={2, 2, 4}](%x))"),
                    {whole(-999, 999)},
                    {{}}};
  return joined({both_forms({kinds}), variants({"f32", "i8"}, outside), {volume}});
}

Cases roi_align_cases() {
  const std::vector<Fill> fills = {uniform(-1, 1), boxes(24, 16), whole(0, 1)};
  const Case mean{"mean",
                  graph("<n in 0..100>(%x: f32[2, 10, 12, 9], %boxes: f32[n, 4], %images: i64[n])", R"(
                    %out_bins = roi_align[height=4, width=2, scale=0.5](%x, %boxes, %images))"),
                  fills,
                  {{{33}}, {{0}}, {{1}}, failing({9}, {fills[0], fills[1], repeating({0, 2, -1})}), {{100}}},
                  1e-5};
  const Case largest{"max_@",
                     graph("<n in 0..100>(%x: @[2, 10, 12, 3], %boxes: f32[n, 4], %images: i64[n])", R"(
                       %out_bins = roi_align[height=2, width=2, samples=2, scale=0.5, half_pixel=false,
                                             maximum=true](%x, %boxes, %images))"),
                     fills, lengths({20, 1}), 1e-5};
  return joined({both_forms({mean}), variants({"f32", "f16"}, largest)});
}

}  // namespace dg::cases
