#include "base/text.hpp"
#include "verify/cases/families.hpp"

namespace dg::cases {
namespace {

const Words kFloats = {"f16", "bf16", "f32", "f64"};
const Words kIntegers = {"i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"};
const Words kTypes = {"bool", "i8",  "i16", "i32",  "i64", "u8", "u16",
                      "u32",  "u64", "f16", "bf16", "f32", "f64"};

constexpr std::string_view kTwoRows = "<n in 0..5000>(%a: @[1, n], %b: @[1, n])";

// One output, and so one kernel, with a row for each function in the order given and then for each
// comparison.
std::string table(const Words& unary, const Words& binary) {
  return cat(for_each(unary, "%$ = $(%a)"), '\n', for_each(binary, "%$ = $(%a, %b)"), '\n',
             for_each({"equal", "less", "less_equal"}, "%is_$ = $(%a, %b)\n%$ = convert[dtype=@](%is_$)"),
             "\n%where = where(%is_less, %b, %a)\n%out_rows = concat(", for_each(unary, "%$, ", ""),
             for_each(binary, "%$, ", ""), "%equal, %less, %less_equal, %where)");
}

Cases function_tables() {
  const std::vector<Run> runs = lengths({1025, 0, 1, 2000});
  const Case exact{"exact_@",
                   graph(kTwoRows, table({"neg", "abs", "sign", "floor", "ceil", "round", "sqrt"},
                                         {"add", "sub", "mul", "div", "rem", "mod", "min", "max"})),
                   {extremes()},
                   runs};
  const Case transcendental{
      "transcendental_@",
      graph(kTwoRows, table({"exp", "log", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "sinh",
                             "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "sigmoid"},
                            {"pow"})),
      {extremes()},
      runs,
      2e-6};
  const Case integer{"integer_@",
                     graph(kTwoRows, table({"neg", "abs", "sign", "not"},
                                           {"add", "sub", "mul", "div", "rem", "mod", "pow", "min", "max",
                                            "and", "or", "xor", "shift_left", "shift_right"})),
                     {extremes(), without_zero(extremes())},
                     runs};
  const Case logic{
      "logic_@", graph(kTwoRows, table({"not"}, {"and", "or", "xor", "min", "max"})), {extremes()}, runs};
  return joined({variants(kFloats, exact), variants(kFloats, transcendental), variants(kIntegers, integer),
                 variants({"bool"}, logic)});
}

}  // namespace

Cases pointwise_cases() {
  // A fused multiply-add, or a half result kept in f32, would round differently.
  const Case chain{"each_step_rounds_@",
                   graph("<n in 0..70000>(%a: @[n, 3], %b: @[n, 3], %scalar: @[])", R"(
                     %product = mul(%a, %b)
                     %sum = add(%product, %scalar)
                     %third = constant[value=@[]{3}]()
                     %out_chain = div(%sum, %third)
                     %out_mask = less(%scalar, %sum)
                     %out_scalar = neg(%scalar))"),
                   {uniform(-2, 2)},
                   lengths({85, 0, 1, 86, 22000, 342})};
  const Case division{"division_by_zero",
                      graph("<n in 0..5000>(%a: i32[n], %b: i32[n], %c: i64[n], %d: i64[n])", R"(
                        %out_quotient = div(%a, %b)
                        %out_remainder = mod(%c, %d))"),
                      {whole(1, 9)},
                      {{{700}},
                       failing({700}, {all(1), ramp(1, 699), all(1)}),
                       {{3}},
                       failing({1}, {all(1), all(1), all(1), all(0)}),
                       failing({5}, {all(0)}),
                       {{0}}}};
  return joined(
      {function_tables(), both_forms(variants({"f32"}, chain)), variants({"f16"}, chain), {division}});
}

Cases convert_cases() {
  const Case conversions{"to_@",
                         graph(cat("<n in 0..5000>(", for_each(kTypes, "%from_$: $[1, n]", ", "), ")"),
                               cat(for_each(kTypes, "%was_$ = convert[dtype=@](%from_$)"),
                                   "\n%out_rows = concat(", for_each(kTypes, "%was_$", ", "), ")")),
                         {extremes()},
                         lengths({600, 0, 1})};
  const Case bits{"bitcast",
                  graph("<n in 0..5000>(%a: f32[n, 2], %b: f16[n, 2], %c: f64[n, 2], %d: i8[n, 2])", R"(
                    %a_bits = bitcast[dtype=i32](%a)
                    %b_bits = bitcast[dtype=u16](%b)
                    %c_bits = bitcast[dtype=i64](%c)
                    %d_bits = bitcast[dtype=u8](%d)
                    %a_wide = convert[dtype=i64](%a_bits)
                    %b_wide = convert[dtype=i64](%b_bits)
                    %d_wide = convert[dtype=i64](%d_bits)
                    %out_bits = concat[axis=1](%a_wide, %b_wide, %c_bits, %d_wide)
                    %out_bf16 = bitcast[dtype=bf16](%b_bits))"),
                  {uniform(-200, 200)},
                  lengths({300, 0, 1, 513})};
  return joined({variants(kTypes, conversions), both_forms({bits})});
}

}  // namespace dg::cases
