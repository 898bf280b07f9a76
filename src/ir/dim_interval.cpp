#include <algorithm>

#include "ir/dim_node.hpp"

// An expression's value always fits int64, or evaluating it fails; so clamping an end to that range is sound.
namespace dg {
namespace {

using Wide = __int128;

Interval clamped(Wide low, Wide high) {
  const Interval all;
  return {static_cast<int64_t>(std::clamp<Wide>(low, all.min, all.max)),
          static_cast<int64_t>(std::clamp<Wide>(high, all.min, all.max))};
}

Interval hull(const Interval& a, const Interval& b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max)};
}

Interval product_interval(const Interval& a, const Interval& b) {
  const auto [low, high] =
      std::minmax({Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
  return clamped(low, high);
}

Interval sum_interval(const DimNode& node) {
  Wide low = node.offset;
  Wide high = node.offset;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Interval term =
        product_interval(node.operands[i].interval(), {node.coefficients[i], node.coefficients[i]});
    low += term.min;
    high += term.max;
  }
  return clamped(low, high);
}

Interval quotient_interval(const Interval& a, const Interval& b) {
  if (b.min < 0) {
    const Wide largest = std::max(-Wide{a.min}, Wide{a.max});
    return clamped(-largest, largest);
  }
  const int64_t least = std::max<int64_t>(b.min, 1);
  const int64_t most = std::max<int64_t>(b.max, 1);
  const Interval range = {divide_down(a.min, a.min < 0 ? least : most),
                          divide_down(a.max, a.max < 0 ? most : least)};
  return b.min == 0 ? hull(range, {0, 0}) : range;
}

Interval remainder_interval(const Interval& a, const Interval& b) {
  const Interval range = {b.min < 0 ? b.min + 1 : 0, b.max > 0 ? b.max - 1 : 0};
  return a.min >= 0 ? Interval{range.min, std::min(range.max, a.max)} : range;
}

}  // namespace

int64_t divide_down(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<int64_t>(-static_cast<uint64_t>(a));
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t modulo(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Interval interval_of(const DimNode& node) {
  const auto operand = [&](size_t i) { return node.operands[i].interval(); };
  const auto fold = [&](auto combine) {
    Interval range = operand(0);
    for (size_t i = 1; i < node.operands.size(); ++i) range = combine(range, operand(i));
    return range;
  };
  switch (node.kind) {
    case Dim::Kind::kSum:
      return sum_interval(node);
    case Dim::Kind::kProduct:
      return fold(product_interval);
    case Dim::Kind::kDiv:
      return quotient_interval(operand(0), operand(1));
    case Dim::Kind::kMod:
      return remainder_interval(operand(0), operand(1));
    case Dim::Kind::kMin:
      return fold(
          [](Interval a, Interval b) { return Interval{std::min(a.min, b.min), std::min(a.max, b.max)}; });
    case Dim::Kind::kMax:
      return fold(
          [](Interval a, Interval b) { return Interval{std::max(a.min, b.min), std::max(a.max, b.max)}; });
    case Dim::Kind::kSelect:
      return hull(operand(1), operand(2));
    default:
      return {0, 1};
  }
}

}  // namespace dg
