#include <cmath>

#include "verify/cases/families.hpp"

namespace dg::cases {

Cases attention_cases() {
  const Case packed{"packed_heads_@",
                    graph("<b in 0..3, n in 0..300>(%x: @[b, n, 3, 2, 64], %mask: f32[b, 1, 1, n])",
                          for_each({"0", "1", "2"}, R"(
                      %part$ = slice[axis=2, start=$, count=1](%x)
                      %heads$ = reshape[shape={b, n, 2, 64}](%part$)
                      %operand$ = transpose[permutation={0, 2, 1, 3}](%heads$))") +
                              R"(
                      %y = attention[zeroed=undefined](%operand0, %operand1, %operand2, %mask)
                          graph(%products: f32[b, 2, n, n], %added: f32[b, 1, 1, n]) {
                        %scale = constant[value=f32[]{0.5}]()
                        %scaled = mul(%products, %scale)
                        %spread = broadcast[shape={b, 2, n, n}](%added)
                        %scores = add(%scaled, %spread)
                        return %scores
                      }
                      %out_y = transpose[permutation={0, 2, 1, 3}](%y))"),
                    {uniform(-1, 1), repeating({0, 0, -HUGE_VAL, -1, 0})},
                    {{{2, 77}},
                     {{0, 3}},
                     {{2, 0}},
                     {{1, 1}},
                     {{1, 261}},
                     {{1, 70}, {uniform(-1, 1), all(-HUGE_VAL)}},
                     {{1, 9}, {uniform(-1, 1), repeating({0, NAN})}}},
                    1e-5};
  const Case across{
      "other_keys_@",
      graph("<m in 0..200, n in 0..300>(%q: @[2, m, 24], %k: @[2, n, 24], %v: @[2, n, 40])", R"(
                      %out_y = attention(%q, %k, %v) graph(%products: f32[2, m, n]) { return %products })"),
      {uniform(-1, 1)},
      {{{5, 150}}, {{130, 3}}, {{3, 0}}, {{0, 3}}, {{4, 140}, {whole(-9, 9), whole(-9, 9), uniform(-1, 1)}}},
      1e-5};
  // Early keys are masked for whole tiles, so a row's running maximum starts at minus infinity.
  const Case masked{
      "masked_rows_@",
      graph("<n in 0..200>(%q: f16[n, 5], %k: f16[n, 5], %v: f16[n, 3], %first: f32[n, 1], %at: f32[1, n])",
            R"(
                      %out_y = attention[zeroed=@](%q, %k, %v, %first, %at)
                          graph(%products: f32[n, n], %from: f32[n, 1], %key: f32[1, n]) {
                        %froms = broadcast[shape={n, n}](%from)
                        %keys = broadcast[shape={n, n}](%key)
                        %hidden = less(%keys, %froms)
                        %least = constant[value=f32[]{-inf}]()
                        %scores = where(%hidden, %least, %products)
                        return %scores
                      })"),
      {uniform(-1, 1), uniform(-1, 1), uniform(-1, 1), whole(0, 200), ramp(1)},
      lengths({150, 1}),
      1e-5};
  const Case wide{"wide_heads_@",
                  graph("(%q: f16[1, 70, @], %k: f16[1, 90, @], %v: f16[1, 90, @])", R"(
                    %out_y = attention[widen=true](%q, %k, %v) graph(%products: f32[1, 70, 90]) { return %products })"),
                  {uniform(-0.5, 0.5)},
                  {{}},
                  5e-4};  // the weights are rounded to f16
  // Fixed sizes and nothing but a scale, as cuDNN takes it. The later runs spoil every third query or so.
  const auto spoilt = [](double value) {
    std::vector<double> values(211, 0.25);
    values[5] = value;
    return repeating(values);
  };
  const Case scaled{"scaled_@",
                    graph("(%x: f16[2, 70, 3, 64], %k: f16[2, 3, 90, 64], %packed: f16[2, 90, 6, 64])", R"(
                      %q = transpose[permutation={0, 2, 1, 3}](%x)
                      %part = slice[axis=2, start=3, count=3](%packed)
                      %v = transpose[permutation={0, 2, 1, 3}](%part)
                      %y = attention[zeroed=@](%q, %k, %v) graph(%products: f32[2, 3, 70, 90]) {
                        %scale = constant[value=f32[]{0.375}]()
                        %scores = mul(%products, %scale)
                        return %scores
                      }
                      %out_y = transpose[permutation={0, 2, 1, 3}](%y))"),
                    {uniform(-1, 1)},
                    {Run{}, Run{{}, {spoilt(-HUGE_VAL), uniform(0.5, 1), uniform(-1, 1)}},
                     Run{{}, {spoilt(HUGE_VAL), uniform(-1, 1)}}, Run{{}, {spoilt(NAN), uniform(-1, 1)}},
                     Run{{}, {uniform(-1, 1), uniform(-1, 1), all(0)}}},
                    1e-5};
  return joined({variants({"f32", "f16", "bf16"}, packed), variants({"f32"}, across),
                 both_forms(variants({"f16"}, across)), variants({"none", "masked"}, masked),
                 variants({"32", "128", "256"}, wide), variants({"none", "masked"}, scaled)});
}

}  // namespace dg::cases
