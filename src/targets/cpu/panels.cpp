#include "targets/cpu/panels.hpp"

#include <algorithm>
#include <cstring>

#include "base/stop.hpp"
#include "targets/cpu/blocks.hpp"

namespace dg::cpu {

Panels::Panels(const Filters& filters, Step step, const void* weights)
    : filters_(filters),
      step_(step),
      steps_(((filters.length * width_of(step)) + kStepBytes - 1) / kStepBytes) {
  const bool is_depthwise = filters.is_depthwise();
  const int64_t lanes = is_depthwise ? 1 : panel_kernels().lanes;
  const int64_t most_columns = panel_kernels().most_columns;
  const int64_t width = is_depthwise ? width_of(step) : kStepBytes;
  const int64_t depth = filters.stretches * steps_;
  const int64_t together = is_depthwise ? filters.count : filters.in_group();
  const auto whole_vectors = [&](int64_t columns) { return (columns + lanes - 1) / lanes * lanes; };
  packed_ = Tensor(DType::kU8, {filters.count / together, whole_vectors(together), depth, width});
  std::byte* to = packed_.data();
  for (int64_t first = 0; first < filters.count;) {
    check_stop();
    const int64_t columns = std::min(most_columns, together - (first % together));
    const int64_t pitch = whole_vectors(columns);
    if (pitch != columns) std::memset(to, 0, pitch * depth * width);
    const Block block = filters.are_rows ? Block{first * depth, columns, depth, depth, 1}
                                         : Block{first, columns, 1, depth, filters.count};
    copy_block(to, pitch, weights, block, width);
    places_.push_back({to, first, first / filters.in_group() * filters.length * width_of(step)});
    to += pitch * depth * width;
    first += columns;
  }
  places_.push_back({to, filters.count, 0});
}

void Panels::multiply(const Rows& rows, int64_t first_panel, int64_t end_panel, const void* bias,
                      void* sums) const {
  const auto kind = static_cast<size_t>(step_);
  const PanelKernels::Multiply kernel =
      filters_.is_depthwise() ? panel_kernels().multiply_channels.at(kind) : panel_kernels().multiply[kind];
  for (int64_t panel = first_panel; panel < end_panel; ++panel) {
    const auto [weights, column, input] = places_[panel];
    Rows own = rows;
    own.x += input;
    kernel(own,
           {weights, steps_, column_of(panel + 1) - column,
            bias != nullptr ? static_cast<const std::byte*>(bias) + (column * kStepBytes) : nullptr},
           static_cast<std::byte*>(sums) + (column * kStepBytes));
  }
}

void Panels::multiply(const float* a, int64_t rows, const void* bias, float* product) const {
  constexpr int64_t kMostRows = 192;
  constexpr int64_t kStart = 0;
  std::array<RowOffsets, kMostRows> offsets;
  for (int64_t first = 0; first < rows; first += kMostRows) {
    const int64_t block = std::min(kMostRows, rows - first);
    for (int64_t i = 0; i < block; ++i)
      offsets[i] = {(first + i) * filters_.length * kStepBytes, (first + i) * filters_.count};
    multiply({.x = reinterpret_cast<const std::byte*>(a),
              .offsets = std::span(offsets).first(block),
              .stretches = {&kStart, 1},
              .are_few = rows <= kFewRows},
             0, count(), bias, product);
  }
}

}  // namespace dg::cpu
