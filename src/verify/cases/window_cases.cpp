#include "verify/cases/families.hpp"

namespace dg::cases {

Cases pool_cases() {
  const Case kinds{"kinds",
                   graph("<b in 0..3, h in 1..20, w in 1..20>(%x: f32[b, h, w, 19])",
                         for_each({"max", "sum", "argmax"}, R"(
                     %out_$ = pool[kind=$, taps={3, 2}, strides={2, 1}, dilations={1, 2}, pads={1, 0},
                                   output={(h + 1) / 2, w}](%x))")),
                   {whole(-9, 9)},
                   images()};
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
