#include "base/text.hpp"
#include "verify/cases/families.hpp"

namespace dg::cases {

Cases movement_cases() {
  const std::vector<Run> runs = {{{33, 65}}, {{0, 4}},   {{1, 1}},  {{5, 0}},
                                 {{64, 32}}, {{1, 300}}, {{257, 3}}};
  const Case layout{"layout_@",
                    graph("<m in 0..300, n in 0..300>(%x: @[m, n, 6])", R"(
                      %out_rotated = transpose[permutation={2, 0, 1}](%x)
                      %split = reshape[shape={n, 2, m, 3}](%out_rotated)
                      %out_shuffled = transpose[permutation={0, 3, 1, 2}](%split)
                      %back = slice[axis=1, start=n - 1, count=n, step=-1](%x)
                      %odd = slice[axis=2, start=1, count=3, step=2](%back)
                      %out_sliced = slice[start=m / 2, count=m - m / 2](%odd))"),
                    {whole(0, 100)},
                    runs};
  const Case joins{"concat",
                   graph("<m in 0..300, n in 0..300>(%a: f32[m, 5], %b: f32[n, 5], %c: f32[m, n])", R"(
                     %none = slice[count=0](%a)
                     %negated = neg(%b)
                     %out_rows = concat(%a, %none, %negated, %a)
                     %wide = concat[axis=1](%c, %a, %c)
                     %out_columns = transpose[permutation={1, 0}](%wide))"),
                   {uniform(-1, 1)},
                   runs};
  const Case spread{"broadcast",
                    graph("<m in 0..300, n in 0..300>(%rows: f32[m, 1, 1], %columns: f32[1, n, 2])", R"(
                      %across = broadcast[shape={m, n, 2}](%rows)
                      %down = broadcast[shape={m, n, 2}](%columns)
                      %out_sums = add(%across, %down)
                      %positions = iota[count=2 * n]()
                      %row = reshape[shape={1, 2 * n}](%positions)
                      %out_positions = broadcast[shape={m, 2 * n}](%row))"),
                    {uniform(-1, 1)},
                    runs};
  const Case maybe_one{"broadcast_of_a_size_that_may_be_1",
                       graph("<m in 0..300, n in 0..300>(%x: i32[m, 3], %y: i32[n, 3])", R"(
                         check[condition=max(zero(m - 1), zero(m - n)), message="{} and {} differ", values={m, n}]()
                         %spread = broadcast[shape={n, 3}](%x)
                         %out_sum = add(%spread, %y))"),
                       {whole(-99, 99)},
                       {{{1, 90}}, {{90, 90}}, {{1, 0}}, failing({2, 90}, {}), {{1, 1}}, {{0, 0}}}};
  const Case unchanged{"outputs_that_are_inputs_constants_or_repeats",
                       graph("<n in 0..300>(%out_input: f32[n, 2], %unused: i64[3])", R"(
                         %out_reshaped = reshape[shape={2 * n}](%out_input)
                         %out_constant = constant[value=i16[2, 2]{1, -2, 3, -4}]()
                         %out_computed = abs(%out_input)
                         %out_computed_again = reshape[shape={2, n}](%out_computed))"),
                       {uniform(-1, 1)},
                       lengths({7, 0, 1, 300})};
  return joined({both_forms(variants({"f32"}, layout)),
                 variants({"u8"}, layout),
                 both_forms({joins, spread, maybe_one}),
                 {unchanged}});
}

Cases gather_cases() {
  const Fill data = whole(0, 100);
  const Case axes{"each_axis_@",
                  graph("<m in 0..400, n in 0..600>(%x: @[m, 7, 9], %at: i64[n], %own: i64[m, n])", R"(
                    %out_rows = gather(%x, %at)
                    %out_last = gather[axis=2](%x, %at)
                    %out_batched = gather[axis=1, batch=1](%x, %own))"),
                  {data, whole(-7, 6)},
                  {{{40, 33}},
                   {{0, 0}},
                   {{1, 1}, {data, all(-1)}},
                   failing({40, 33}, {data, repeating({0, 45, 40, 3, 9000}), all(0)}),
                   {{8, 0}},
                   failing({0, 2}, {data, all(0)}),
                   failing({9, 300}, {data, all(0), repeating({1, 7, -8, -0x1p62, 0x1p62})}),
                   {{7, 257}}}};
  const Case computed{
      "of_computed_rows",
      graph("<m in 1..9000, n in 0..600>(%a: f32[4, m], %b: f32[m, 4], %at: i64[n, 2], %one: i64[])", R"(
                        %rows = transpose[permutation={1, 0}](%a)
                        %sums = add(%rows, %b)
                        %both = concat(%sums, %b)
                        %taken = gather(%both, %at)
                        %out_column = gather[axis=2](%taken, %one))"),
      {uniform(-1, 1), uniform(-1, 1), whole(-2000, 1999), whole(-4, 3)},
      {{{1000, 300}},
       {{1, 1}, {data, data, all(1)}},
       failing({999, 600}, {data, data, repeating({5, 1998}), all(0)}),
       {{9000, 0}},
       failing({1000, 1}, {data, data, all(0), all(4)}),
       {{9000, 129}}}};
  const Case offsets{"ravel_unravel_locate",
                     graph("<m in 1..50, n in 0..600>(%coordinates: i64[n, 3], %indices: i64[m, n, 2])", R"(
                       %out_offsets = ravel[shape={m + 2, 5, 3}](%coordinates)
                       %out_coordinates = unravel[shape={m + 2, 5, 3}](%out_offsets)
                       %out_located = locate[shape={m + 1, 4, 3}, axis=1](%indices))"),
                     {whole(-3, 2)},
                     {{{9, 130}},
                      {{1, 0}},
                      failing({2, 70}, {repeating({0, 5, 0, 0, 6, 0}), all(0)}),
                      {{1, 1}},
                      failing({2, 70}, {all(0), repeating({0, 4, -5})}),
                      {{50, 11}}}};
  const Case unread{"bad_index_that_no_result_needs",
                    graph("<n in 2..600>(%x: f32[5, 2], %at: i64[n])", R"(
                      %rows = gather(%x, %at)
                      %out_first = slice[count=1](%rows))"),
                    {data, whole(0, 4)},
                    {{{9}}, failing({9}, {data, ramp(1)}), {{2}}}};
  const Case search{
      "search",
      graph("<m in 0..9000, n in 0..600>(%rising: i64[m], %keys: i64[n, 2])", R"(
                      %out_counts = search(%rising, %keys))"),
      {ramp(3), whole(-5, 3100)},
      {{{1000, 300}}, {{0, 4}}, {{9, 0}}, {{77, 50}, {all(2), whole(1, 3)}}, {{500, 9}, {extremes()}}}};
  return joined({both_forms(variants({"f32"}, axes)),
                 variants({"i16"}, axes),
                 both_forms({computed, offsets, search}),
                 {unread}});
}

Cases scatter_cases() {
  const Words combines = {"replace", "add", "mul", "min", "max"};
  // Sums and products of these are exact in any order.
  const Fill data = without_zero(whole(-2, 2));
  const Case rows{"rows",
                  graph("<m in 0..3000, n in 0..3000>(%x: f32[m, 5], %at: i64[n], %updates: f32[n, 5])",
                        for_each(combines, "%out_$ = scatter[combine=$](%x, %at, %updates)")),
                  {data, whole(-40, 39), data},
                  {{{40, 300}},
                   {{0, 0}},
                   {{1, 1}, {data, all(-1), data}},
                   {{50, 0}},
                   failing({40, 9}, {data, repeating({3, 41, 40}), data}),
                   {{3000, 1100}, {data, whole(0, 2999), data}},
                   {{300, 257}, {extremes(), ramp(1), extremes()}}}};
  const Case hubs{"long_and_uneven_runs",
                  graph("<m in 1..90000, n in 0..90000>(%x: f32[m, 12], %at: i64[n], %from: i64[n])", R"(
                    %messages = gather(%x, %from)
                    %out_sums = scatter[combine=add](%x, %at, %messages)
                    %out_greatest = scatter[combine=max](%out_sums, %at, %messages))"),
                  {whole(-9, 9), whole(0, 699), whole(0, 699)},
                  {{{700, 9000}},
                   {{3, 70001}, {whole(-9, 9), all(-2), whole(0, 2)}},
                   {{70000, 5000}, {whole(-9, 9), ramp(14), all(5)}},
                   failing({700, 5000}, {all(1), repeating({5, 700, -701}), all(0)}),
                   failing({700, 300}, {all(1), all(0), repeating({5, 700})}),
                   {{700, 256}},
                   {{700, 0}}}};
  const Case wide{"rows_of_any_width",
                  graph("<w in 0..300, n in 0..3000>(%x: f32[50, w], %at: i64[n], %updates: f32[n, w])", R"(
                    %out_sums = scatter[combine=add](%x, %at, %updates))"),
                  {data, whole(0, 49), data},
                  {{{131, 300}}, {{0, 9}}, {{1, 3000}}, {{32, 33}}}};
  const Case extreme{"atomic_extremes_@",
                     graph("<n in 0..3000>(%x: @[200, 3], %at: i64[n], %updates: @[n, 3])", R"(
                       %out_least = scatter[combine=min](%x, %at, %updates)
                       %out_greatest = scatter[combine=max](%x, %at, %updates))"),
                     {extremes(), whole(0, 199), extremes()},
                     {{{300}}, {{0}}, {{3000}, {all(-1), all(7), whole(-900, 900)}}}};
  const Case distinct{"distinct_rows",
                      graph("<n in 0..3000>(%x: f32[n, 4], %mask: bool[n])", R"(
                        %at = nonzero(%mask)
                        %rows = gather(%x, %at)
                        %out_squared = scatter[combine=mul](%x, %at, %rows))"),
                      {uniform(-1, 1), chance(0.5)},
                      lengths({300, 0, 1})};
  const Case elements{"elements_@",
                      graph("<m in 1..3000, n in 0..3000>(%x: @[m], %at: i64[n], %updates: @[n])", R"(
                        %out_added = scatter[combine=add](%x, %at, %updates))"),
                      {whole(0, 9), whole(0, 99), whole(0, 9)},
                      {{{100, 1500}}, {{100, 0}}, {{2049, 1}}}};
  const Case in_place{"data_that_is_read_again",
                      graph("<n in 0..300>(%x: i32[20, 3], %at: i64[n], %updates: i32[n, 3])", R"(
                        %doubled = add(%x, %x)
                        %once = scatter(%doubled, %at, %updates)
                        %twice = scatter[combine=add](%once, %at, %updates)
                        %out_change = sub(%twice, %doubled))"),
                      {extremes(), whole(0, 19), extremes()},
                      lengths({12, 0, 300})};
  return joined({both_forms({rows}),
                 variants({"u8", "f16"}, elements),
                 variants({"f32", "f64", "i64"}, extreme),
                 {hubs, wide, distinct, in_place}});
}

}  // namespace dg::cases
