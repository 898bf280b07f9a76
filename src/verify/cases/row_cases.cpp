#include <numeric>

#include "base/text.hpp"
#include "verify/cases/families.hpp"

// Reductions with the work around them, which a target may do in one pass over each row.
namespace dg::cases {

Cases row_cases() {
  const Case softmax{"softmax",
                     graph("<m in 0..300, n in 1..50000>(%x: f32[m, n])", R"(
                       %top = reduce[kind=max, axes={1}](%x)
                       %tops = broadcast[shape={m, n}](%top)
                       %shifted = sub(%x, %tops)
                       %powers = exp(%shifted)
                       %total = reduce[axes={1}](%powers)
                       %totals = broadcast[shape={m, n}](%total)
                       %out_shares = div(%powers, %totals))"),
                     {uniform(-9, 9)},
                     {{{70, 81}}, {{0, 3}}, {{1, 1}}, {{2, 2000}}, {{1, 19999}}},
                     2e-6};
  const Case normalized{"normalized_@",
                        graph("<m in 0..70>(%x: f16[m, @], %skip: f32[m, @], %gain: f32[1, @])", R"(
                          %wide = convert(%x)
                          %out_sum = add(%wide, %skip)
                          %count = constant[value=f32[]{@}]()
                          %total = reduce[axes={1}](%out_sum)
                          %out_mean = div(%total, %count)
                          %means = broadcast[shape={m, @}](%out_mean)
                          %centred = sub(%out_sum, %means)
                          %squares = mul(%centred, %centred)
                          %spread = reduce[axes={1}](%squares)
                          %norm = sqrt(%spread)
                          %norms = broadcast[shape={m, @}](%norm)
                          %unit = div(%centred, %norms)
                          %gains = broadcast[shape={m, @}](%gain)
                          %scaled = mul(%unit, %gains)
                          %out_y = convert[dtype=f16](%scaled))"),
                        {uniform(-2, 2)},
                        lengths({19, 0, 1}),
                        1e-5};
  // The rows start at every place in a vector.
  std::vector<int> gains(301);
  std::iota(gains.begin(), gains.end(), 1);
  const Case weighted{
      "odd_rows_with_constant_gains",
      graph("<m in 0..70>(%x: f16[m, 301])", cat("%gain = constant[value=f32[1, 301]{", join(gains), R"(}]()
                        %gains = broadcast[shape={m, 301}](%gain)
                        %wide = convert(%x)
                        %scaled = mul(%wide, %gains)
                        %total = reduce[axes={1}](%scaled)
                        %totals = broadcast[shape={m, 301}](%total)
                        %out_y = add(%totals, %gains))")),
      {whole(-9, 9)},
      lengths({19, 0, 1})};
  const Case columns{"columns",
                     graph("<b in 0..3, n in 0..9000, c in 0..70>(%x: f32[b, n, c])", R"(
                       %total = reduce[axes={1}](%x)
                       %totals = broadcast[shape={b, n, c}](%total)
                       %out_rest = sub(%totals, %x)
                       %out_top = reduce[kind=max, axes={1}](%out_rest))"),
                     {whole(-9, 9)},
                     {{{2, 49, 70}}, {{0, 3, 2}}, {{1, 0, 2}}, {{1, 1, 1}}, {{1, 8193, 3}}}};
  const Case groups{"groups_of_channels",
                    graph("<b in 0..3, n in 0..5000>(%x: f32[b, n, 4, 8])", R"(
                      %total = reduce[axes={1, 3}](%x)
                      %totals = broadcast[shape={b, n, 4, 8}](%total)
                      %out_rest = sub(%totals, %x))"),
                    {whole(-9, 9)},
                    {{{2, 49}}, {{0, 3}}, {{1, 0}}, {{1, 4100}}}};
  const Case best{"value_and_position",
                  graph("<m in 0..300, n in 1..3000>(%x: f32[m, n])", R"(
                    %size = abs(%x)
                    %out_top = reduce[kind=max, axes={1}](%size)
                    %out_where = reduce[kind=argmax, axes={1}](%size))"),
                  {whole(-30, 30)},
                  {{{70, 81}}, {{0, 3}}, {{2, 3000}}, {{9, 11}, {extremes()}}}};
  // Too long for one block's registers. The totals are narrower and wider than a word.
  const Case wide{"totals_of_long_rows_@",
                  graph("<m in 0..9>(%x: @[m, 20011])", R"(
                    %size = abs(%x)
                    %top = reduce[kind=max, axes={1}](%size)
                    %tops = broadcast[shape={m, 20011}](%top)
                    %gaps = sub(%tops, %size)
                    %out_where = reduce[kind=argmin, axes={1}](%gaps)
                    %widest = reduce[kind=max, axes={1}](%gaps)
                    %widests = broadcast[shape={m, 20011}](%widest)
                    %out_rest = sub(%widests, %gaps))"),
                  {whole(-99, 99)},
                  lengths({3, 0})};
  return joined({both_forms({softmax, columns}),
                 variants({"i8", "f64"}, wide),
                 variants({"6", "100", "768", "4096", "40001"}, normalized),
                 {weighted, groups, best}});
}

}  // namespace dg::cases
