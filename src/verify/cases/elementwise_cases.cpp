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

// Forms in which a compiler finds minima, maxima and absolute values, and that some NVRTC then gets wrong.
// Each is alone in its kernel, since a second use of a value hides the fault.
Cases compiler_idioms() {
  const auto idiom = [](const std::string& name, std::string_view body) {
    return Case{name + "_@",
                graph("(%a: @[600], %b: @[600], %c: @[600])", body),
                {extremes()},
                {{}, {.fills = {whole(0, 50)}}}};
  };
  const std::string negated = for_each({"a", "b", "c"}, "%n$ = neg(%$)");
  const Case by_where = idiom("maximum_by_where", negated + R"(
    %first = less(%nb, %na)
    %better = where(%first, %na, %nb)
    %stays = less_equal(%nc, %better)
    %out_y = where(%stays, %better, %nc))");
  const Case by_mask = idiom("maximum_by_mask", negated + R"(
    %one = constant[value=@[]{1}]()
    %first = less(%nb, %na)
    %mask = convert[dtype=@](%first)
    %other = sub(%one, %mask)
    %of_a = mul(%mask, %na)
    %of_b = mul(%other, %nb)
    %better = add(%of_a, %of_b)
    %stays = less(%nc, %better)
    %last_mask = convert[dtype=@](%stays)
    %last_other = sub(%one, %last_mask)
    %of_better = mul(%last_mask, %better)
    %of_c = mul(%last_other, %nc)
    %out_y = add(%of_better, %of_c))");
  const Case widened =
      idiom("maximum_of_widened", negated + for_each({"a", "b", "c"}, "\n%w$ = convert[dtype=i64](%n$)") + R"(
    %better = max(%wa, %wb)
    %out_y = max(%better, %wc))");
  const Case abs_by_where = idiom("abs_by_where", R"(
    %zero = constant[value=@[]{0}]()
    %negative = less(%a, %zero)
    %na = neg(%a)
    %size = where(%negative, %na, %a)
    %out_y = less(%size, %b))");
  const Case abs_by_float = idiom("abs_by_float", R"(
    %zero = constant[value=f32[]{0}]()
    %real = convert[dtype=f32](%a)
    %negative = less(%real, %zero)
    %na = neg(%a)
    %size = where(%negative, %na, %a)
    %out_y = less(%size, %b))");
  const Case abs_by_shift = idiom("abs_by_shift", R"(
    %last_bit = constant[value=@[]{15}]()
    %sign = shift_right(%a, %last_bit)
    %flipped = xor(%a, %sign)
    %size = sub(%flipped, %sign)
    %out_y = less(%size, %b))");
  return joined({variants({"i16", "i32", "u32"}, by_where), variants({"i32"}, by_mask),
                 variants({"i32"}, widened), variants({"i16"}, abs_by_where), variants({"i16"}, abs_by_float),
                 variants({"i16"}, abs_by_shift)});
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
  return joined({function_tables(),
                 compiler_idioms(),
                 both_forms(variants({"f32"}, chain)),
                 variants({"f16"}, chain),
                 {division}});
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
