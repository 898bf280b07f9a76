// A pixel of an image is too few bytes to load well. With a stride, the pixels of each step can be read as
// one with more channels.

#include <numeric>

#include "ir/known_values.hpp"
#include "ir/ops/contraction.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

constexpr int64_t kWholeLoadBytes = 16;
constexpr double kMostGrowth = 1.8;  // of the multiplications

Value extended(Rewriter& rw, Value x, int64_t axis, const Dim& before, const Dim& after, double fill) {
  const auto edge = [&](const Dim& size) {
    return rw.filled({x.dtype(), with_axis(x.shape(), axis, size)}, fill);
  };
  Values parts = {x};
  if (before != 0) parts.insert(parts.begin(), edge(before));
  if (after != 0) parts.push_back(edge(after));
  return rw.concat(parts, axis);
}

// [n, sizes..., channels] -> [n, sizes / strides..., strides x channels], after `leads` more in front.
Value folded(Rewriter& rw, Value x, const Extents& strides, const Extents& leads, double fill) {
  const auto rank = std::ssize(strides);
  Shape split = {x.dim(0)}, result = split;
  Extents order(2 + (2 * rank));
  for (int64_t a = 0; a < rank; ++a) {
    const Dim size = x.dim(a + 1) + leads[a], steps = ceil_div(size, strides[a]);
    x = extended(rw, x, a + 1, leads[a], (steps * strides[a]) - size, fill);
    split.insert(split.end(), {steps, strides[a]});
    result.push_back(steps);
    order[1 + a] = 1 + (2 * a);
    order[1 + rank + a] = 2 + (2 * a);
  }
  order.back() = 1 + (2 * rank);
  split.push_back(x.shape().back());
  result.push_back(x.shape().back() * element_count(strides));
  return rw.reshape(rw.transpose(rw.reshape(x, split), order), result);
}

Rewrite fold_strides(Rewriter& rw, const Match& m) {
  op::Conv conv = *m.root.as<op::Conv>();
  Window& window = conv.window;
  const Value x = m.input(0), weights = m.input(1);
  const auto size = static_cast<int64_t>(size_of(x.dtype()));
  if (size > 2 || conv.groups != 1 || conv.transposed || weights.as<op::Constant>() == nullptr ||
      weights.count() == 0)
    return decline();
  const int64_t pixel_bytes = weights.shape().back().constant() * size;
  if (pixel_bytes >= kWholeLoadBytes) return decline();
  const Extents strides = std::exchange(window.strides, Extents(window.rank(), 1));
  Extents leads;
  double growth = 1;
  for (int64_t a = 0; a < window.rank(); ++a) {
    if (window.dilations[a] != 1 || !window.pads[a].is_constant()) return decline();
    const Dim pad = std::exchange(window.pads[a], ceil_div(window.pads[a], strides[a])),
              &taps = weights.dim(a + 1);
    leads.push_back(((window.pads[a] * strides[a]) - pad).constant());
    growth *= static_cast<double>(ceil_div(taps + leads.back(), strides[a]).constant() * strides[a]) /
              static_cast<double>(taps.constant());
  }
  if (growth > kMostGrowth || pixel_bytes * element_count(strides) % kWholeLoadBytes != 0)
    return decline("the wider pixels would not pay");
  const Value wider = folded(rw, weights, strides, leads, 0);
  const std::optional<Tensor> constant = constant_of(wider, wider.count().constant());
  if (!constant) return decline();
  Values inputs = m.root.inputs;
  inputs[0] = folded(rw, x, strides, Extents(strides.size()), static_cast<double>(conv.fill));
  inputs[1] = rw.constant(*constant);
  return rw.add(conv, inputs);
}

}  // namespace

Rules folded_strides() { return {{"fold_strides", of<op::Conv>(), fold_strides}}; }

}  // namespace dg::rules
