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

// Lines that define `name` as the greater of `of` and 0.
std::string relu(std::string_view name, std::string_view dtype, std::string_view of) {
  return cat("\n%zero = constant[value=", dtype, "[]{0}]()\n", name, " = max(", of, ", %zero)\n");
}

Cases static_convolutions() {
  const Case layer{"layer_@",
                   graph("(%x: @[2, 9, 11, 16], %skip: @[2, 9, 11, 24])",
                         cat(weights("w", "@", {24, 3, 3, 16}), weights("bias", "@", {24}), R"(
                     %y = conv[strides={1, 1}, dilations={1, 1}, pads={1, 1}, output={9, 11}, bias=true](%x, %w, %bias)
                     %sum = add(%y, %skip))",
                             relu("%out_y", "@", "%sum"))),
                   {small()},
                   {{}, {}}};
  const Case stack{"stem_depthwise_pointwise",
                   graph("(%x: f32[1, 21, 18, 3])",
                         cat(weights("stem", "f32", {8, 5, 5, 3}), weights("depthwise", "f32", {8, 3, 3, 1}),
                             weights("pointwise", "f32", {70, 1, 1, 8}), weights("bias", "f32", {8}), R"(
                     %wide = conv[strides={2, 2}, dilations={1, 1}, pads={2, 2}, output={11, 9}, bias=true](%x, %stem, %bias)
                     %low = constant[value=f32[]{-6}]()
                     %high = constant[value=f32[]{6}]()
                     %raised = max(%wide, %low)
                     %out_stem = min(%raised, %high)
                     %each = conv[strides={1, 1}, dilations={1, 1}, pads={1, 1}, output={11, 9}, groups=8](%out_stem, %depthwise)
                     %slope = constant[value=f32[]{0.25}]()
                     %leak = mul(%each, %slope)
                     %out_depthwise = max(%each, %leak)
                     %out_pointwise = conv[strides={1, 1}, dilations={1, 1}, pads={0, 0}, output={11, 9}](
                         %out_depthwise, %pointwise))")),
                   {small()},
                   {{}, {}}};
  // Real numbers show a sum that is taken at less than full precision.
  const Case precise{"full_precision",
                     graph("(%x: f32[1, 8, 8, 32], %w: f32[16, 3, 3, 32])", R"(
                       %y = conv[strides={1, 1}, dilations={1, 1}, pads={0, 0}, output={6, 6}](%x, %w)
                       %gate = sigmoid(%y)
                       %out_y = mul(%y, %gate))"),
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

Cases narrow_products() {
  const Case bytes{"bytes",
                   graph("<n in 0..3>(%x: i8[n, 9, 7, 32], %w: i8[24, 3, 3, 32], %bias: i32[24])", R"(
                     %out_y = conv[strides={1, 1}, dilations={1, 1}, pads={1, 1}, output={9, 7}, bias=true,
                                   fill=-128](%x, %w, %bias))"),
                   {whole(-128, 127)},
                   {{{2}}, {{0}}}};
  const Case float8{"float8",
                    graph("<m in 0..300>(%a: f32[m, 160], %b: f32[40, 160], %wide: f32[2000])", R"(
                      %rows = convert[dtype=f8](%a)
                      %columns = convert[dtype=f8](%b)
                      %out_y = matmul[transposed_b=true](%rows, %columns)
                      %cubes = mul(%wide, %wide)
                      %spread = mul(%cubes, %wide)
                      %narrow = convert[dtype=f8](%spread)
                      %out_rounded = convert(%narrow))"),
                    {small(), small(), uniform(-9, 9)},
                    {{{130}}, {{0}}}};
  const Case packed{
      "packed",
      graph("<m in 0..2>(%x: f16[m, 96], %codes: u8[6, 48], %scales: f16[6, 3], %zeros: u8[6, 3])", R"(
                      %w = dequantize[dtype=f16](%codes, %scales, %zeros)
                      %out_y = matmul[transposed_b=true, widen=true](%x, %w))"),
      {small(), whole(0, 255), small(), whole(0, 15)},
      {{{2}}, {{0}}}};
  return {bytes, float8, packed};
}

// Products with work before and after them, which a target may do in the same kernel.
Cases fused_products() {
  const Case tall{"many_tiles_@",
                  graph("<m in 0..700>(%x: @[m, 136], %skip: f32[m, 264])",
                        cat(weights("w", "@", {264, 136}), weights("bias", "f32", {264}), R"(
                    %y = matmul[transposed_b=true, bias=true, widen=true](%x, %w, %bias)
                    %out_y = add(%y, %skip))")),
                  {small()},
                  lengths({300, 0, 1, 513})};
  const Case gate{"gate_@",
                  graph("<m in 0..200>(%x: @[m, 64])", cat(weights("w", "@", {144, 64}), R"(
                    %both = matmul[transposed_b=true](%x, %w)
                    %pairs = reshape[shape={m, 72, 2}](%both)
                    %gate = slice[axis=2, count=1](%pairs)
                    %up = slice[axis=2, start=1, count=1](%pairs)
                    %open = sign(%gate)
                    %gated = mul(%open, %up)
                    %out_y = reshape[shape={m, 72}](%gated))")),
                  {whole(-1, 1)},
                  lengths({131, 0, 1})};
  const Case heads{"views_of_heads_@",
                   graph("<b in 0..3, n in 0..90>(%x: @[b, n, 96], %bias: @[n, n])", R"(
                     %left = slice[axis=2, count=48](%x)
                     %right = slice[axis=2, start=48, count=48](%x)
                     %left_heads = reshape[shape={b, n, 3, 16}](%left)
                     %right_heads = reshape[shape={b, n, 3, 16}](%right)
                     %q = transpose[permutation={0, 2, 1, 3}](%left_heads)
                     %k = transpose[permutation={0, 2, 1, 3}](%right_heads)
                     %products = matmul[transposed_b=true](%q, %k)
                     %one = reshape[shape={1, 1, n, n}](%bias)
                     %each = broadcast[shape={b, 3, n, n}](%one)
                     %scores = sub(%products, %each)
                     %out_scores = transpose[permutation={0, 2, 1, 3}](%scores))"),
                   {small()},
                   {{{2, 70}}, {{0, 3}}, {{1, 1}}, {{2, 0}}}};
  return joined(
      {variants({"f16", "bf16"}, tall), variants({"f32", "f16"}, gate), variants({"f32", "f16"}, heads)});
}

}  // namespace

Cases conv_cases() {
  const Case sized{
      "any_size",
      graph("<b in 0..3, h in 1..20, w in 1..20>(%x: f32[b, h, w, 6], %filters: f32[10, 3, 2, 3])", R"(
                     %out_y = conv[strides={2, 1}, dilations={1, 2}, pads={1, 2}, output={(h + 1) / 2, w + 1},
                                   groups=2](%x, %filters))"),
      {small()},
      images()};
  const Case transposed{"transposed",
                        graph("<b in 0..3, h in 1..20, w in 1..20>(%x: f32[b, h, w, 4])",
                              cat(weights("filters", "f32", {6, 3, 2, 4}),
                                  weights("grouped", "f32", {6, 2, 2, 2}), weights("bias", "f32", {6}), R"(
                          %y = conv[strides={2, 2}, dilations={1, 1}, pads={1, 0}, output={2 * h, 2 * w},
                                    transposed=true, bias=true](%x, %filters, %bias)
                          %out_y = abs(%y)
                          %out_grouped = conv[strides={3, 1}, dilations={1, 2}, pads={0, 1}, output={3 * h, w},
                                              transposed=true, groups=2](%x, %grouped))")),
                        {small()},
                        images()};
  const Case wide{"many_channels",
                  graph("<b in 0..3, h in 1..20, w in 1..20>(%x: f32[b, h, w, 32], %skip: f32[b, h, w, 35])",
                        cat(weights("filters", "f32", {35, 3, 3, 32}), weights("bias", "f32", {35}), R"(
                    %y = conv[strides={1, 1}, dilations={1, 1}, pads={1, 1}, output={h, w}, bias=true](%x, %filters, %bias)
                    %out_y = add(%skip, %y))")),
                  {small()},
                  images()};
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
                     %y = matmul[transposed_b=true, bias=true](%x, %w, %bias)
                     %sum = add(%y, %skip))",
                             relu("%out_y", "@", "%sum"))),
                   {small()},
                   {{}, {}}};
  const Case batched{
      "batched_@",
      graph("<b in 0..5>(%a: @[b, 2, 9, 16], %b: @[b, 2, 16, 7])", "%out_product = matmul(%a, %b)"),
      {small()},
      lengths({3, 0, 1})};
  const Case precise{"full_precision",
                     graph("(%a: f32[3, 20, 200], %b: f32[3, 24, 200])", R"(
                       %y = matmul[transposed_b=true](%a, %b)
                       %out_gates = sigmoid(%y))"),
                     {uniform(-1, 1)},
                     {{}, {}},
                     1e-5};
  const Case grouped{"grouped_@",
                     graph("<m in 0..400>(%x: @[m, 64], %ends: i64[5])",
                           cat(weights("w", "@", {5, 40, 64}), "\n%y = grouped_matmul(%x, %w, %ends)",
                               relu("%out_y", "@", "%y"))),
                     {small(), repeating({70, 70, 71, 290, 300})},
                     {{{300}},
                      {{0}},
                      {{3}},
                      {{131}, {small(), repeating({-4, 90, 20, 0x1p40, 0})}},
                      {{65}, {small(), all(0)}}}};
  return joined({both_forms({sized}),
                 both_forms(variants({"f32"}, grouped)),
                 variants({"f16"}, grouped),
                 variants({"f32", "f16", "bf16"}, layer),
                 variants({"f32", "f64", "i64"}, batched),
                 {precise},
                 fused_products(),
                 narrow_products()});
}

}  // namespace dg::cases
