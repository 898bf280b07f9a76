// Puts a cheap, slightly wider test before a threshold on a costly function: most scores fail it, and their
// sigmoid is never computed. The exact test still decides.

#include <algorithm>
#include <cmath>

#include "ir/known_values.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/selection.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// A score can reach its threshold only where x > floor.
struct Screen {
  Value x;
  double floor = 0;
};

// Far more than the relative error of any target's exp, sqrt or sigmoid.
double slack(DType dtype) { return is_half(dtype) ? 1.0 / 32 : 1.0 / 4096; }

// Outside this range results are subnormal or overflow, and errors are no longer relative.
bool is_ordinary(DType dtype, double value) {
  return is_half(dtype) ? value > 1e-3 && value < 1e3 : value > 1e-30 && value < 1e30;
}

bool is_probability(Value value) {
  while (op::is_view(value.instruction->op)) value = value.input(0);
  return is_function(value, Fn::kSigmoid);
}

std::optional<Screen> find_screen(Rewriter& rw, Value score, double threshold, int depth);

std::optional<Screen> screen_of_product(Rewriter& rw, Value score, double least, int depth) {
  // Of two factors that can be screened, a broadcast one does not lie in memory as the mask does.
  const size_t first = score.input(0).as<op::Broadcast>() != nullptr ? 1 : 0;
  for (const size_t side : {first, 1 - first}) {
    const Value other = score.input(1 - side);
    const std::optional<double> most = is_probability(other) ? 1 : uniform_value(other);
    if (!most || !(*most > 0) || score.input(side).rank() != score.rank()) continue;
    if (auto screen = find_screen(rw, score.input(side), least / *most, depth + 1)) return screen;
  }
  return std::nullopt;
}

std::optional<Screen> find_screen(Rewriter& rw, Value score, double threshold, int depth) {
  constexpr int kDeepest = 12;
  if (depth > kDeepest || !is_ordinary(score.dtype(), threshold)) return std::nullopt;
  if (op::is_view(score.instruction->op)) {
    std::optional<Screen> screen = find_screen(rw, score.input(0), threshold, depth + 1);
    if (screen) screen->x = rw.rebuild(*score.instruction, score.instruction->op, {screen->x});
    return screen;
  }
  const double least = threshold * (1 - slack(score.dtype()));
  if (is_function(score, Fn::kExp)) return Screen{score.input(0), std::log(least)};
  if (is_function(score, Fn::kSigmoid) && threshold <= 1)
    return Screen{score.input(0), std::log(least / (1 - least))};
  if (is_function(score, Fn::kSqrt)) return find_screen(rw, score.input(0), least * least, depth + 1);
  if (is_function(score, Fn::kMul)) return screen_of_product(rw, score, least, depth);
  return std::nullopt;
}

// A test that holds wherever the mask does; null if there is no cheaper one.
Value wider_test(Rewriter& rw, Value mask) {
  mask = before_reshapes(mask);
  while (is_function(mask, Fn::kAnd) && mask.input(0).rank() > 0) mask = before_reshapes(mask.input(0));
  if (!is_function(mask, Fn::kLess) && !is_function(mask, Fn::kLessEqual)) return {};
  const Value score = mask.input(1);
  const std::optional<double> threshold = uniform_value(mask.input(0));
  if (!threshold || !is_float(score.dtype()) || score.rank() != mask.rank()) return {};
  const std::optional<Screen> screen = find_screen(rw, score, *threshold, 0);
  if (!screen) return {};
  // The floor is yet to be rounded to the type of x.
  const double floor = screen->floor - slack(score.dtype()) * (1 + std::abs(screen->floor));
  return rw.apply(Fn::kLess, {rw.scalar(score.dtype(), floor), rw.flatten(screen->x)});
}

// The masks of both nonzero and select_topk are the inputs at even positions.
Rewrite screen_masks(Rewriter& rw, const Match& m) {
  Values inputs = m.root.inputs;
  for (size_t i = 0; i < inputs.size(); i += 2) {
    rw.origins = before_reshapes(inputs[i]).instruction->origins;
    if (const Value wider = wider_test(rw, inputs[i])) inputs[i] = rw.apply(Fn::kAnd, {wider, inputs[i]});
  }
  if (inputs == m.root.inputs) return decline("no mask starts with a threshold on a costly, rising function");
  rw.origins = m.root.origins;
  const Instruction& screened = rw.add_instruction(m.root.op, inputs);
  return {screened.results(), screened.symbols};
}

}  // namespace

Rules threshold() {
  return {{"threshold", of<op::NonZero>(), screen_masks}, {"threshold", of<op::SelectTopK>(), screen_masks}};
}

}  // namespace dg::rules
