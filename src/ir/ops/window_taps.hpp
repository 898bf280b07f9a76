#pragma once

#include <functional>
#include <vector>

#include "ir/dim_values.hpp"
#include "ir/ops/window.hpp"

namespace dg {

// Both are row-major offsets among the spatial axes alone.
struct Tap {
  int64_t tap;
  int64_t source;
};

// Calls `visit` for each spatial output position in order, with its taps that lie inside an input of the
// channels-last extents `input`.
void for_each_window(const Window& window, const Extents& taps, const Extents& input, bool transposed,
                     const SizeValues& sizes,
                     const std::function<void(int64_t, const std::vector<Tap>&)>& visit);

}  // namespace dg
