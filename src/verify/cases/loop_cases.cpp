#include "verify/cases/families.hpp"

namespace dg::cases {
namespace {

// A run of a graph with no input sizes, whose first input is a number.
Run starting_with(double number, const Fill& others) { return {.fills = {all(number), others}}; }

Cases carrying_cases() {
  const Fill data = whole(-3, 3);
  const Case counted{"carries_and_stacks",
                     graph("<n in 0..600>(%trips: i64[], %start: f32[n], %step: f32[n])", R"(
                       read_size[low=0, high=100](%trips) defines trips
                       %out_last, %out_all = loop[trips=trips, carried=1](%start, %step)
                           graph(%i: i64[], %sum: f32[n], %add: f32[n]) {
                         %next = add(%sum, %add)
                         %again = constant[value=bool[]{1}]()
                         return %again, %next, %sum
                       })"),
                     {all(4), data},
                     {{{300}}, {{5}, {all(0), data}}, {{0}}, {{1}, {all(1), data}}, {{600}, {all(9), data}}}};
  const Case growing{
      "grows_until_told_to_stop",
      graph("(%last: i64[], %table: i64[6])", R"(
                       %none = slice[count=0](%table)
                       %out_list = loop[carried=1](%none, %last, %table)
                           graph<length in 0..1000000>(%i: i64[], %list: i64[length], %end: i64[], %items: i64[6]) {
                         %at = reshape[shape={1}](%i)
                         %item = gather(%items, %at)
                         %longer = concat(%list, %item)
                         %again = less(%i, %end)
                         return %again, %longer
                       })"),
      {},
      {starting_with(3, data), starting_with(0, data), failing({}, {all(9), data}), starting_with(5, data)}};
  const Case cache{
      "attends_to_a_growing_cache",
      graph("(%last: i64[], %x: f32[2, 1, 8])", R"(
                     %none = slice[axis=1, count=0](%x)
                     %out_keys, %out_query, %out_lengths = loop[carried=2](%none, %x, %last)
                         graph<m in 0..1000000000>(%i: i64[], %keys: f32[2, m, 8], %query: f32[2, 1, 8], %end: i64[]) {
                       %longer = concat[axis=1](%keys, %query)
                       %scores = matmul[transposed_b=true](%query, %longer)
                       %seen = matmul(%scores, %longer)
                       %seven = constant[value=f32[]{7}]()
                       %next = rem(%seen, %seven)
                       %length = sizes[values={m}]()
                       %again = less(%i, %end)
                       return %again, %longer, %next, %length
                     })"),
      {},
      {starting_with(2, data), starting_with(70, data), starting_with(0, data), starting_with(70, data)}};
  const Case shapes{
      "items_must_keep_their_shape",
      graph("<n in 0..9>(%lengths: i64[n], %start: i64[])", R"(
                      %out_count, %out_all = loop[trips=n, carried=1](%start, %lengths)
                          graph(%i: i64[], %count: i64[], %given: i64[n]) {
                        %length = gather(%given, %i)
                        read_size[low=0](%length) defines k
                        %steps = iota[count=k]()
                        %item = add(%steps, %count)
                        %more = add(%count, %length)
                        %again = constant[value=bool[]{1}]()
                        return %again, %more, %item
                      })"),
      {all(3), data},
      {{{4}}, failing({4}, {ramp(1), data}), {{0}}, {{9}, {all(200), data}}, {{2}, {all(0), data}}}};
  return joined({both_forms({counted}), {growing, cache, shapes}});
}

Cases map_cases() {
  const Fill data = whole(-3, 3);
  const Case bags{"bags_of_any_length",
                  graph("<n in 0..9000>(%lengths: i64[n], %words: i64[30], %table: f32[20, 3])", R"(
                    %out_sums = loop[trips=n](%lengths, %words, %table)
                        graph(%i: i64[], %sizes: i64[n], %all: i64[30], %rows: f32[20, 3]) {
                      %length = gather(%sizes, %i)
                      read_size[low=0, high=30](%length) defines k
                      %bag = slice[count=k](%all)
                      %picked = gather(%rows, %bag)
                      %sum = reduce[axes={0}](%picked)
                      %again = constant[value=bool[]{1}]()
                      return %again, %sum
                    })"),
                  {whole(0, 30), whole(0, 19), data},
                  {{{5}},
                   failing({40}, {ramp(1), ramp(1), data}),
                   {{0}},
                   {{4100}, {whole(0, 1), whole(0, 19), data}},
                   {{1}}}};
  const Case unbounded{"trips_differ_in_size",
                       graph("<n in 0..99>(%lengths: i64[n], %weights: f32[16, 16])", R"(
                         %out_totals, %out_best = loop[trips=n](%lengths, %weights)
                             graph(%i: i64[], %sizes: i64[n], %w: f32[16, 16]) {
                           %length = gather(%sizes, %i)
                           read_size(%length) defines k
                           %steps = iota[count=max(k, 2)]()
                           %running = cumulate(%steps)
                           %five = constant[value=i64[]{5}]()
                           %rest = rem(%running, %five)
                           %column = reshape[shape={max(k, 2), 1}](%rest)
                           %real = convert(%column)
                           %rows = broadcast[shape={max(k, 2), 16}](%real)
                           %products = matmul(%rows, %w)
                           %total = reduce[axes={0}](%products)
                           %values, %best = topk[k=2](%rest)
                           %again = constant[value=bool[]{1}]()
                           return %again, %total, %best
                         })"),
                       {whole(-5, 40), data},
                       {{{6}}, {{3}, {whole(100, 700), data}}, {{0}}, {{6}}}};
  const Case nested{"nested_with_a_branch",
                    graph("<n in 0..99>(%starts: i64[n], %table: i64[12])", R"(
                      %out_steps = loop[trips=n](%starts, %table) graph(%i: i64[], %all: i64[n], %t: i64[12]) {
                        %start = gather(%all, %i)
                        %end = loop[trips=200, carried=1](%start, %t) graph(%j: i64[], %x: i64[], %u: i64[12]) {
                          %three = constant[value=i64[]{3}]()
                          %rest = mod(%x, %three)
                          read_size[low=0, high=2](%rest) defines r
                          %less = if[condition=zero(r)](%x, %u) graph(%a: i64[], %v: i64[12]) {
                            %inner = loop[trips=2](%a, %v) graph(%l: i64[], %b: i64[], %y: i64[12]) {
                              %ten = constant[value=i64[]{10}]()
                              %tens = div(%b, %ten)
                              %item = gather(%y, %tens)
                              %on = constant[value=bool[]{1}]()
                              return %on, %item
                            }
                            %sum = reduce[axes={0}](%inner)
                            %one = reshape(%sum)
                            %smaller = sub(%a, %one)
                            return %smaller
                          } graph(%c: i64[], %z: i64[12]) {
                            %unit = constant[value=i64[]{1}]()
                            %before = sub(%c, %unit)
                            return %before
                          }
                          %zero = constant[value=i64[]{0}]()
                          %more = less(%zero, %less)
                          return %more, %less
                        }
                        %again = constant[value=bool[]{1}]()
                        return %again, %end
                      })"),
                    {whole(0, 40), whole(1, 2)},
                    {{{5}}, {{3}, {all(2), all(1)}}, failing({4}, {whole(125, 140), all(1)}), {{0}}, {{5}}}};
  const Case inner{"inside_a_loop",
                   graph("(%rounds: i64[], %x: f32[5, 300])", R"(
                     read_size[low=0, high=50](%rounds) defines rounds
                     %out_last = loop[trips=rounds, carried=1](%x) graph(%i: i64[], %rows: f32[5, 300]) {
                       %next = loop[trips=5](%rows) graph(%j: i64[], %all: f32[5, 300]) {
                         %row = gather(%all, %j)
                         %zero = constant[value=f32[]{0}]()
                         %positive = less(%zero, %row)
                         %at = nonzero(%positive) defines k
                         %kept = gather(%row, %at)
                         %front = slice[count=300 - k](%row)
                         %negated = neg(%front)
                         %both = concat(%kept, %negated)
                         %on = constant[value=bool[]{1}]()
                         return %on, %both
                       }
                       %again = constant[value=bool[]{1}]()
                       return %again, %next
                     })"),
                   {},
                   {starting_with(2, data), starting_with(0, data), starting_with(11, data)}};
  return {bags, unbounded, nested, inner};
}

}  // namespace

Cases loop_cases() { return joined({carrying_cases(), map_cases()}); }

}  // namespace dg::cases
