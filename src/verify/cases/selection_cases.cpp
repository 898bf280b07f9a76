#include "base/text.hpp"
#include "verify/cases/families.hpp"

namespace dg::cases {

Cases nonzero_cases() {
  const Case positions{"positions",
                       graph("<n in 0..400000>(%mask: bool[n], %rows: f32[n, 2])", R"(
                         %out_positions = nonzero(%mask)
                         %out_rows = gather(%rows, %out_positions))"),
                       {chance(0.5), ramp(1)},
                       {{{1025}},
                        {{0}},
                        {{1}, {all(1)}},
                        {{1}, {all(0)}},
                        {{300007}, {chance(0.01), ramp(1)}},
                        {{4096}, {all(1), ramp(1)}},
                        {{4097}, {all(0)}},
                        {{70000}},
                        {{63}}}};
  const Case nested{"of_a_computed_mask_twice",
                    graph("(%x: f32[3000], %low: f32[], %high: f32[])", R"(
                      %above = less(%low, %x)
                      %first = nonzero(%above) defines n
                      %kept = gather(%x, %first)
                      %below = less(%kept, %high)
                      %second = nonzero(%below) defines k
                      %out_values = gather(%kept, %second)
                      %out_counts = sizes[values={n, k, n - k}, extents={3}]())"),
                    {uniform(0, 1), all(0.5), all(0.75)},
                    {{}, {{}, {uniform(0, 1), all(1)}}, {{}, {uniform(0, 1), all(-1), all(2)}}, {}}};
  return joined({both_forms({positions}), {nested}});
}

Cases topk_cases() {
  const Fill distinct = uniform(-1, 1);
  const Case rows{"rows",
                  graph("<m in 0..3000, n in 0..90000>(%x: f32[m, n])", R"(
                    %out_values, %out_indices = topk[axis=1, k=min(100, n)](%x))"),
                  {distinct},
                  {{{3, 1025}},
                   {{0, 9}},
                   {{1, 1}},
                   {{4, 0}},
                   {{2, 300}, {extremes()}},
                   {{1, 90000}},
                   {{2, 5000}, {whole(0, 3)}},
                   {{1, 4096}, {all(7)}},
                   {{20, 64}}}};
  const Case short_rows{"many_short_rows",
                        graph("<m in 0..3000>(%x: f32[m, 7])", R"(
                          %out_values, %out_indices = topk[axis=1, k=3, largest=false](%x))"),
                        {whole(0, 5)},
                        {{{1000}}, {{0}}, {{65}, {extremes()}}}};
  const Case large_k{"large_k_and_whole_sorts",
                     graph("<n in 0..30000, k in 0..30000>(%x: f32[n], %wanted: bool[k])", R"(
                       %out_values, %out_indices = topk[k=min(k, n)](%x))"),
                     {distinct, all(1)},
                     {{{3000, 1025}},
                      {{9, 0}},
                      {{5000, 5000}, {whole(0, 50), all(1)}},
                      {{30000, 2500}, {ramp(1), all(1)}},
                      {{2048, 2048}, {extremes()}},
                      {{700, 1}}}};
  const Case types{"middle_axis_@",
                   graph("<n in 0..3000>(%x: @[2, n, 3])", R"(
                     %out_values, %out_indices = topk[axis=1, k=min(20, n)](%x))"),
                   {extremes()},
                   lengths({30, 1, 1100})};
  const Case sorts{"sort_@",
                   graph("<n in 0..90000>(%x: @[n])", R"(
                     %out_values, %out_indices = topk[k=n](%x))"),
                   {extremes()},
                   {{{9001}}, {{0}}, {{4097}, {all(3)}}, {{5000}, {whole(0, 100)}}}};
  const Case long_rows{"sorts_of_several_rows",
                       graph("<m in 0..300, n in 0..200000>(%x: f32[n, m])", R"(
                         %out_values, %out_indices = topk[k=n - n / 9, largest=false](%x))"),
                       {distinct},
                       {{{3, 9001}}, {{0, 5000}}, {{1, 70000}, {ramp(-1)}}, {{2, 300}}}};
  return joined({both_forms({rows, long_rows}),
                 {short_rows, large_k},
                 variants({"f16", "f64", "i64", "u8"}, types),
                 variants({"f32", "f16", "bf16", "f64", "i8", "i64", "u32"}, sorts)});
}

Cases select_topk_cases() {
  const Fill scores = uniform(0, 1);
  const Case masked{"one_segment",
                    graph("<m in 0..400000>(%mask: bool[m], %keys: f32[m])", R"(
                      %out_keys, %out_positions = select_topk[limits={300}](%mask, %keys) defines n
                      %out_count = sizes[values={n}]())"),
                    {chance(0.5), scores},
                    {{{1025}},
                     {{0}},
                     {{1}, {all(1)}},
                     {{5000}, {all(0), scores}},
                     {{300}, {all(1), scores}},
                     {{301}, {all(1), scores}},
                     {{900}, {chance(0.5), extremes()}},
                     {{70000}, {all(1)}},
                     {{100003}, {chance(0.001), scores}},
                     {{63}}}};
  const Case large{
      "large_limit",
      graph("<m in 0..90000>(%mask: bool[m], %keys: f32[m])", R"(
                     %out_keys, %out_positions = select_topk[limits={6000}](%mask, %keys) defines n
                     %out_count = sizes[values={n}]())"),
      {chance(0.5), scores},
      {{{20000}}, {{0}}, {{900}}, {{9000}, {all(0), scores}}, {{9000}, {chance(0.5), extremes()}}}};
  // These orders defeat a cut that is guessed from a sample or from the first elements.
  const Case orders{"long_orders",
                    graph("(%keys: f32[300000], %floor: f32[])", R"(
                      %mask = less(%floor, %keys)
                      %out_keys, %out_positions = select_topk[limits={1500}](%mask, %keys))"),
                    {scores, all(0.999)},
                    {{},
                     {{}, {ramp(1), all(-1)}},
                     {{}, {ramp(-1), all(-200000)}},
                     {{}, {ramp(1, 256), all(3)}},
                     {{}, {scores, all(0)}},
                     {{}, {scores, all(1)}}}};
  // Ties in keys of 64 bits leave no floor that keeps the list short.
  const Case overflow{"overflowing_list",
                      graph("<m in 0..400000>(%mask: bool[m], %keys: i64[m])", R"(
                        %out_keys, %out_positions = select_topk[limits={1100}](%mask, %keys) defines n
                        %out_count = sizes[values={n}]())"),
                      {chance(0.9), all(4)},
                      {{{400000}}, {{390001}, {all(1), ramp(1e-5)}}, {{500}}}};
  // Steps of 1/4 keep the sigmoids far apart, so that their order does not hang on the last bit.
  const std::string level = R"(
    %steps_$ = mul(%$, %quarter)
    %screen_$ = less(%loose, %steps_$)
    %score_$ = sigmoid(%steps_$)
    %exact_$ = less(%threshold, %score_$)
    %mask_$ = and(%screen_$, %exact_$))";
  const Case segments{
      "screened_segments",
      graph("<m in 0..90000, k in 0..3000>(%a: f32[m], %b: f32[k], %c: f32[77])",
            cat("%quarter = constant[value=f32[]{0.25}]()\n%loose = constant[value=f32[]{-3.3}]()\n",
                "%threshold = constant[value=f32[]{0.05}]()", for_each({"a", "b", "c"}, level, ""), R"(
              %out_a, %out_at_a, %out_b, %out_at_b, %out_c, %out_at_c = select_topk[limits={1000, k / 2, 10}](
                  %mask_a, %score_a, %mask_b, %score_b, %mask_c, %score_c) defines in_a, in_b, in_c
              %out_counts = sizes[values={in_a, in_b, in_c}, extents={3}]())")),
      {whole(-200, 4)},
      {{{9001, 700}}, {{0, 0}}, {{90000, 1}, {whole(-16, 16)}}, {{4099, 3000}, {all(-50), whole(-16, 16)}}},
      1e-6};
  const Case types{"smallest_@",
                   graph("<m in 0..9000>(%mask: bool[m], %keys: @[m])", R"(
                     %out_keys, %out_positions = select_topk[limits={50}, largest=false](%mask, %keys))"),
                   {chance(0.7), extremes()},
                   lengths({60, 9000})};
  return joined({both_forms({masked}), {orders, large, overflow, segments}, variants({"f16", "i64"}, types)});
}

Cases nms_cases() {
  const Fill scores = uniform(0, 1);
  const Case one_class{
      "one_class",
      graph("<m in 0..3000>(%boxes: f32[1, m, 4], %scores: f32[1, 1, m], %overlap: f32[])", R"(
                         %out_kept = nms[per_class=5000](%boxes, %scores, %overlap))"),
      {boxes(60, 30), scores, all(0.5)},
      {{{257}},
       {{0}},
       {{1}},
       {{2100}, {boxes(200, 40), scores, all(0.3)}},
       {{300}, {boxes(2, 1), whole(0, 2), all(0.5)}},
       {{65}, {repeating({0, 0, 4, 4}), all(1), all(0.5)}},
       {{64}, {boxes(60, 30), extremes(), all(0)}},
       {{130}, {boxes(9, 9), scores, all(1)}}}};
  constexpr std::string_view kBatch =
      "<b in 0..3, c in 0..20, m in 0..1500>(%boxes: f32[b, m, 4], %scores: f32[b, c, m], %overlap: f32[], "
      "%floor: f32[])";
  const std::vector<Fill> batch = {boxes(40, 30), whole(0, 99), all(0.4), all(50)};
  const std::vector<Run> runs = {{{2, 5, 100}},
                                 {{0, 2, 9}},
                                 {{2, 0, 9}},
                                 {{3, 20, 6}},
                                 {{1, 2, 1500}},
                                 {{2, 3, 70}, {boxes(40, 30), scores, all(0.4), all(1)}},
                                 {{1, 1, 1}, {all(1), all(1), all(0)}}};
  const Case classes{"images_and_classes",
                     graph(kBatch, "%out_kept = nms[per_class=12](%boxes, %scores, %overlap, %floor)"), batch,
                     runs};
  const Case limited{
      "centered_with_a_limit",
      graph(kBatch,
            "%out_kept = nms[per_class=m / 3, limit=45, centered=true](%boxes, %scores, %overlap, %floor)"),
      batch, runs};
  const Case long_list{
      "long_list_with_no_limit",
      graph("<m in 0..90000>(%boxes: f32[1, m, 4], %scores: f32[1, 1, m], %overlap: f32[])", R"(
                         %out_kept = nms[per_class=90000](%boxes, %scores, %overlap))"),
      {boxes(4, 30), whole(0, 999), all(0.1)},
      {{{33000}, {repeating({0, 0, 4, 4, 3, 3, 9, 9, 1, 1, 4, 5}), whole(0, 999), all(0.1)}},
       {{0}},
       {{700}}}};
  const Case siblings{
      "one_for_each_class",
      graph("<m in 0..90000>(%boxes: f32[m, 4], %a: f32[m], %b: f32[m], %c: f32[m], %limit: f32[])",
            for_each({"a", "b", "c"}, R"(
                        %mask_$ = less(%limit, %$)
                        %out_at_$ = nonzero(%mask_$) defines n$
                        %boxes_$ = gather(%boxes, %out_at_$)
                        %scores_$ = gather(%$, %out_at_$)
                        %box_list_$ = reshape[shape={1, n$, 4}](%boxes_$)
                        %score_list_$ = reshape[shape={1, 1, n$}](%scores_$)
                        %out_kept_$ = nms[per_class=100](%box_list_$, %score_list_$, %limit))")),
      {boxes(60, 30), scores, uniform(0, 0.52), all(0), all(0.5)},
      lengths({300, 0, 1, 5000})};
  return joined({both_forms({one_class}), {classes, limited, long_list, siblings}});
}

}  // namespace dg::cases
