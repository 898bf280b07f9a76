// Transposed convolutions. Each tap is a product of its own, which is added to the pixels that it reaches, so
// nothing is spent on the gaps that a stride leaves.

#include <algorithm>

#include "base/threads.hpp"
#include "targets/cpu/blocks.hpp"
#include "targets/cpu/contraction.hpp"
#include "targets/cpu/integers.hpp"
#include "targets/cpu/panels.hpp"

namespace dg::cpu {
namespace {

// One entry for each tap. Integers are taken in pairs; there are none if they do not fit.
struct Taps {
  std::vector<Panels> panels;
  std::vector<IntegerWeights> integers;
};

Taps pack_taps(const Tensor& weights, int64_t groups) {
  const Filters filters = {weights.extent(0), weights.extents().back(), true, 1, groups};
  const int64_t taps = weights.count() / filters.count / filters.length;
  const Tensor rows(weights.dtype(), {filters.count, filters.length});
  Taps packed;
  for (int64_t tap = 0; tap < taps; ++tap) {
    copy_block(rows.data(), filters.length, weights.data(),
               {tap * filters.length, filters.length, 1, filters.count, taps * filters.length},
               size_of(weights.dtype()));
    if (weights.dtype() == DType::kF32) {
      packed.panels.emplace_back(filters, Step::kReal, rows.data());
      continue;
    }
    const std::optional<IntegerWeights> integers = IntegerWeights::pack(filters, Step::kPair, rows, 0);
    if (!integers) return {};
    packed.integers.push_back(*integers);
    packed.panels.push_back(integers->panels());
  }
  return packed;
}

class Reach {
 public:
  Reach(const Window& window, int64_t width, const Operands& run)
      : window_(window),
        width_(width),
        pads_(run.frame.sizes.evaluate(window.pads)),
        x_(run.inputs[0].extents()),
        places_(run.sums.extents().begin(), run.sums.extents().end() - 1),
        filters_(run.sums.extents().back()) {}

  // The rows of sums from `first` to `end` that a tap adds to, each with its pixel of the input.
  void list(const Extents& tap, int64_t first, int64_t end, std::vector<RowOffsets>& rows) const {
    rows.clear();
    const size_t last = tap.size() - 1;
    const int64_t stride = window_.strides[last];
    const auto scaled = [&](const Extents& place, size_t axis) {
      return place[axis + 1] + pads_[axis] - (tap[axis] * window_.dilations[axis]);
    };
    Extents place = index_at(first, places_);
    for (int64_t row = first; row < end; next_index(place, places_)) {
      const int64_t length = std::min(end - row, places_.back() - place.back());
      int64_t line = place[0];
      for (size_t axis = 0; axis < last && line >= 0; ++axis) {
        const int64_t at = scaled(place, axis);
        const int64_t from = at / window_.strides[axis];
        const bool is_met = at >= 0 && at % window_.strides[axis] == 0 && from < x_[axis + 1];
        line = is_met ? (line * x_[axis + 1]) + from : -1;
      }
      const int64_t start = scaled(place, last);
      for (int64_t from = (std::max<int64_t>(start, 0) + stride - 1) / stride;
           line >= 0 && from < x_[last + 1] && from * stride < start + length; ++from) {
        rows.push_back({((line * x_[last + 1]) + from) * x_.back() * width_,
                        (row + (from * stride) - start) * filters_});
      }
      row += length;
      place.back() += length - 1;
    }
  }

 private:
  const Window& window_;
  int64_t width_;
  Extents pads_;
  Extents x_;
  Extents places_;
  int64_t filters_;
};

// Each row of sums begins as the bits of `start`.
void add_taps(const Window& window, const std::vector<Panels>& packed, Step step, const std::byte* x,
              const std::vector<uint32_t>& start, const Operands& run) {
  constexpr int64_t kRowsOfATap = 96;
  constexpr int64_t kStart = 0;
  const Extents& weights = run.inputs[1].extents();
  const Extents taps(weights.begin() + 1, weights.end() - 1);
  const int64_t filters = weights[0];
  const int64_t rows = run.sums.count() / filters;
  const int64_t spread =
      std::max<int64_t>(rows / (run.inputs[0].count() / run.inputs[0].extents().back()), 1);
  const int64_t blocks =
      std::clamp<int64_t>(rows / spread / kRowsOfATap, std::min<int64_t>(thread_count(), rows), rows);
  const Reach reach(window, width_of(step), run);
  const int64_t cost = rows / blocks * (filters + (run.inputs[1].count() / spread / 32));
  parallel_for(blocks, cost, [&](int64_t begin, int64_t stop) {
    const Finish finish = run.finisher(Operands::kLacksBias);
    std::vector<RowOffsets> reached;
    for (int64_t block = begin; block < stop; ++block) {
      const int64_t first = rows * block / blocks;
      const int64_t end = rows * (block + 1) / blocks;
      copy_block(run.sums.data() + (first * filters * kStepBytes), filters, start.data(),
                 {0, filters, 1, end - first, 0}, kStepBytes);
      Extents tap(taps.size());
      for (const Panels& panels : packed) {
        reach.list(tap, first, end, reached);
        panels.multiply({.x = x, .offsets = reached, .stretches = {&kStart, 1}, .have_sums = true}, 0,
                        panels.count(), nullptr, run.sums.data());
        next_index(tap, taps);
      }
      finish(first, end - first);
    }
  });
}

bool convolve_transposed(const op::Conv& conv, const Taps& taps, const Operands& run) {
  std::vector<uint32_t> start(run.sums.extents().back());
  if (run.sums.dtype() == DType::kF32) {
    add_taps(conv.window, taps.panels, Step::kReal, run.inputs[0].data(), start, run);
    return true;
  }
  const std::optional<IntegerInput> x = IntegerInput::narrow(run.inputs[0], conv.fill, Step::kPair);
  if (!x || taps.integers.empty()) return false;
  for (const IntegerWeights& tap : taps.integers) start = tap.bias_for(*x, start.data());
  add_taps(conv.window, taps.panels, Step::kPair, x->elements.data(), start, run);
  return true;
}

}  // namespace

Method transposed_method(const Instruction& instruction, PreparedWeights& prepared) {
  const op::Conv& conv = *instruction.as<op::Conv>();
  using Packed = Packing<Taps>;
  const std::shared_ptr<Packed> packing =
      packing_for<Packed>(instruction, cat("taps ", conv.groups), prepared);
  return {"panels", [&instruction, &conv, packing](const Operands& run) {
            const auto pack = [&] { return pack_taps(run.inputs[1], conv.groups); };
            return run.inputs[1].count() > 0 &&
                   convolve_transposed(conv, *packing->get(instruction, pack), run);
          }};
}

}  // namespace dg::cpu
