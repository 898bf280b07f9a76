#include "base/text.hpp"
#include "verify/cases/families.hpp"

namespace dg::cases {
namespace {

// Short and long rows, and few and many of them, on both sides of the sizes of waves and blocks.
const std::vector<Run> kMatrices = {{{33, 65}},  {{0, 4}},    {{1, 1}},     {{5, 0}},    {{700, 3}},
                                    {{3, 1025}}, {{64, 256}}, {{1, 70001}}, {{20001, 2}}};

// Their products are exact in any order.
Fill signs() { return without_zero(whole(-1, 1)); }

}  // namespace

Cases reduce_cases() {
  // Sums of small whole numbers are exact in any order.
  const Case sums{"sums",
                  graph("<m in 0..30000, n in 0..80000>(%x: f32[m, n])", R"(
                    %out_rows = reduce[axes={1}](%x)
                    %out_columns = reduce[axes={0}](%x)
                    %out_total = reduce[axes={0, 1}](%x))"),
                  {whole(-9, 9)},
                  kMatrices};
  const Case axes{"inner_and_scattered_axes",
                  graph("<m in 0..40, n in 0..300>(%x: f32[m, n, 3, 5], %scale: f32[1, n, 1, 5])", R"(
                    %spread = broadcast[shape={m, n, 3, 5}](%scale)
                    %scaled = mul(%x, %spread)
                    %out_inner = reduce[axes={1, 2}](%scaled)
                    %out_scattered = reduce[kind=max, axes={0, 2}](%spread))"),
                  {uniform(0, 1)},
                  {{{7, 49}}, {{0, 3}}, {{1, 1}}, {{2, 0}}, {{2, 300}}},
                  1e-5};
  const Case kinds{
      "kinds_@",
      graph("<m in 0..300, n in 0..3000>(%x: @[m, n], %small: @[m, n])", R"(
                     %out_min = reduce[kind=min, axes={1}](%x)
                     %out_max = reduce[kind=max, axes={0}](%x)
                     %out_sum = reduce[axes={1}](%small)
                     %out_product = reduce[kind=product, axes={1}](%small))"),
      {extremes(), signs()},
      {{{9, 11}}, {{0, 4}}, {{1, 1}}, {{5, 0}}, {{2, 3000}, {whole(0, 99), signs()}}, {{300, 2}}}};
  const Case flags{"any_and_all",
                   graph("<n in 0..3000>(%x: bool[4, n])", R"(
                     %out_all = reduce[kind=min, axes={1}](%x)
                     %out_any = reduce[kind=max, axes={0}](%x))"),
                   {chance(0.5)},
                   {{{2}}, {{0}}, {{600}, {chance(0.999)}}, {{300}, {all(0)}}}};
  const Case positions{
      "positions_@",
      graph("<m in 1..800, n in 1..40000>(%x: @[m, n])", R"(
                         %out_first_max = reduce[kind=argmax, axes={1}](%x)
                         %out_last_min = reduce[kind=argmin, axes={1}, last=true](%x)
                         %out_first_min = reduce[kind=argmin, axes={0}](%x))"),
      {whole(0, 20)},
      {{{33, 65}}, {{1, 1}}, {{40, 9}, {extremes()}}, {{800, 3}}, {{1, 40000}}, {{3, 700}, {all(5)}}}};
  return joined({both_forms({sums, axes}),
                 variants({"f32", "f16", "f64", "i64", "u8"}, kinds),
                 both_forms(variants({"f32"}, positions)),
                 variants({"i32"}, positions),
                 {flags}});
}

Cases cumulate_cases() {
  const Case sums{"sums",
                  graph("<m in 0..30000, n in 0..80000>(%x: f32[m, n])", R"(
                    %out_rows = cumulate[axis=1](%x)
                    %out_columns = cumulate[exclusive=true, reverse=true](%x))"),
                  {whole(-9, 9)},
                  kMatrices};
  const Case kinds{"kinds_@",
                   graph("<n in 0..3000>(%x: @[3, n, 2])", R"(
                     %out_product = cumulate[kind=product, axis=1, exclusive=true](%x)
                     %out_sum = cumulate[axis=1, reverse=true](%x))"),
                   {signs()},
                   lengths({65, 0, 1, 1025})};
  const Case short_rows{"short_rows",
                        graph("<m in 0..300>(%x: i32[m, 11], %y: f32[m, 100])", R"(
                          %out_before = cumulate[axis=1, exclusive=true](%x)
                          %out_through = cumulate[axis=1](%y))"),
                        {whole(-9, 9)},
                        lengths({70, 0, 1})};
  return joined({both_forms({sums}), variants({"i64", "bf16"}, kinds), {short_rows}});
}

}  // namespace dg::cases
