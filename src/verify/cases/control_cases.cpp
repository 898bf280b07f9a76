#include "verify/cases/families.hpp"

namespace dg::cases {
namespace {

// A run of a graph with no input sizes, whose first input is a number.
Run given(double number, const Fill& others) { return {.fills = {all(number), others}}; }

}  // namespace

Cases sizes_cases() {
  const Fill data = uniform(-1, 1);
  const Case arithmetic{"arithmetic",
                        graph("<n in 0..99>(%a: i32[], %b: i64[1], %x: f32[n])", R"(
                          read_size[low=-50, high=50](%a) defines a
                          read_size[low=-9, high=9](%b) defines b
                          %out_numbers = sizes[values={a * b + n, a / b, a % b, min(a, n), max(a, b), a / 4,
                                                       select(nonnegative(a), b, n), 3}, extents={2, 4}]()
                          %out_flag = sizes[values={zero(a - b)}, dtype=bool]())"),
                        {whole(-50, 50), whole(-9, 9), data},
                        {{{5}},
                         {{0}},
                         {{1}, {all(-7), all(2), data}},
                         {{9}, {all(7), all(-2), data}},
                         {{99}, {all(0)}},
                         {{2}, {all(1000), all(-0x1p62), data}}}};
  // NVRTC finds a three-way maximum here too: see the pointwise cases.
  const Case choices{"maximum_by_select",
                     graph("(%a: i32[], %b: i32[], %c: i32[])",
                           for_each({"a", "b", "c"}, "read_size[low=-50, high=50](%$) defines $") + R"(
                       %out_y = sizes[values={select(nonnegative(c + select(nonnegative(b - a), -a, -b)),
                                                     select(nonnegative(b - a), -a, -b), -c)}]())"),
                     {},
                     {{.fills = {all(-9), all(4), all(2)}},
                      {.fills = {all(9), all(-4), all(2)}},
                      {.fills = {all(9), all(4), all(-2)}},
                      {.fills = {all(9), all(4), all(7)}}}};
  const Case checked{"failed_check_stops_what_follows",
                     graph("(%count: i64[], %x: f32[40])", R"(
                       read_size[low=0, high=100000](%count) defines k
                       check[condition=nonnegative(40 - k), message="cannot take {} of {}", values={k, 40}]()
                       %taken = slice[start=40 - k, count=k](%x)
                       %out_negated = neg(%taken))"),
                     {},
                     {given(7, data), failing({}, {all(100000), data}), given(40, data),
                      failing({}, {all(41), data}), given(0, data), given(1, data)}};
  const Case unbounded{"without_a_bound",
                       graph("(%count: i64[], %x: f32[1, 3])", R"(
                         %doubled = add(%count, %count)
                         %negated = neg(%x)
                         read_size[low=0](%doubled) defines k
                         %out_positions = iota[count=k]()
                         %out_rows = broadcast[shape={k, 3}](%negated))"),
                       {},
                       {given(5, data), given(0, data), given(20000, data), given(-3, data), given(1, data)}};
  return joined({both_forms({arithmetic}), {choices, checked, unbounded}});
}

Cases if_cases() {
  const Fill data = uniform(-1, 1);
  const Case branches{"sizes_differ",
                      graph("<n in 0..3000>(%flag: bool[], %x: f32[n])", R"(
                        read_size[low=0, high=1](%flag) defines taken
                        %chosen, %out_tag = if[condition=taken](%x) graph(%a: f32[n]) {
                          %zero = constant[value=f32[]{0}]()
                          %positive = less(%zero, %a)
                          %at = nonzero(%positive)
                          %kept = gather(%a, %at)
                          %one = constant[value=i32[]{1}]()
                          return %kept, %one
                        } graph(%b: f32[n]) {
                          %two = constant[value=i32[]{2}]()
                          return %b, %two
                        }
                        %out_negated = neg(%chosen))"),
                      {all(1), data},
                      {{{700}}, {{700}, {all(0), data}}, {{0}}, {{1}, {all(0), data}}, {{1}}, {{3000}}}};
  const Case faults{"faults_only_in_the_branch_taken",
                    graph("(%choice: i64[], %x: i64[6])", R"(
                      read_size[low=0, high=2](%choice) defines c
                      %out_y = if[condition=zero(c)](%x) graph(%a: i64[6]) {
                        %picked = gather(%a, %a)
                        return %picked
                      } graph(%b: i64[6]) {
                        %inner = if[condition=zero(c - 1)](%b) graph(%d: i64[6]) {
                          %ones = div(%d, %d)
                          return %ones
                        } graph(%e: i64[6]) {
                          check[condition=nonnegative(1 - c), message="there is no choice {}", values={c}]()
                          return %e
                        }
                        return %inner
                      })"),
                    {},
                    {given(0, ramp(1)), given(1, all(77)), failing({}, {all(0), all(77)}),
                     failing({}, {all(1), ramp(1)}), failing({}, {all(2), all(1)}), given(0, all(0))}};
  const Case product{"product_in_a_branch",
                     graph("(%flag: bool[], %x: f32[20, 20])", R"(
                       read_size[low=0, high=1](%flag) defines taken
                       %out_y = if[condition=taken](%x) graph(%a: f32[20, 20]) {
                         %square = matmul(%a, %a)
                         return %square
                       } graph(%b: f32[20, 20]) {
                         %total = reduce[axes={0}](%b)
                         return %total
                       })"),
                     {},
                     {given(1, whole(-3, 3)), given(0, whole(-3, 3)), given(1, all(1))}};
  return joined({both_forms({branches}), {faults, product}});
}

}  // namespace dg::cases
