#include "targets/cpu/panels.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/stop.hpp"
#include "targets/cpu/blocks.hpp"

namespace dg::cpu {
namespace {

// So many steps of the widest panel fill half of the first cache.
constexpr int64_t kWidenedSteps = 64;

}  // namespace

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

Panels::Panels(const Codes& codes)
    : filters_{codes.scales.extent(0), codes.scales.extent(1) * codes.block, true},
      step_(Step::kReal),
      steps_(filters_.length),
      bits_(codes.bits),
      block_(std::min(codes.block, kWidenedSteps)) {
  const int64_t lanes = panel_kernels().lanes;
  const int64_t blocks = steps_ / block_;
  const int64_t words = block_ * bits_ / 32;
  const int64_t given = codes.scales.extent(1);
  packed_ = Tensor::zeros(DType::kI32, {(filters_.count + lanes - 1) / lanes * lanes, blocks, 2 + words});
  auto* to = packed_.data<int32_t>();
  for (int64_t first = 0; first < filters_.count; first += panel_kernels().most_columns) {
    check_stop();
    const int64_t columns = std::min(panel_kernels().most_columns, filters_.count - first);
    const int64_t pitch = (columns + lanes - 1) / lanes * lanes;
    places_.push_back({reinterpret_cast<std::byte*>(to), first, 0});
    for (int64_t block = 0; block < blocks; ++block, to += (2 + words) * pitch) {
      const Block each = {(first * given) + (block * block_ / codes.block), columns, given};
      copy_block(to, pitch, codes.scales.data(), each, kStepBytes);
      copy_block(to + pitch, pitch, codes.zeros.data(), codes.zeros.rank() == 0 ? Block{0, columns, 0} : each,
                 kStepBytes);
      copy_block(to + (2 * pitch), pitch, codes.bytes.data(),
                 {((first * blocks) + block) * words, columns, blocks * words, words, 1}, kStepBytes);
    }
  }
  places_.push_back({nullptr, filters_.count, 0});
}

void Panels::multiply_codes(Rows rows, Panel panel, void* sums) const {
  const PanelKernels& kernels = panel_kernels();
  alignas(64) std::array<std::byte, kWidenedSteps * kWidestPanel * kStepBytes> widened;
  const std::byte* blocks = std::exchange(panel.weights, widened.data());
  for (int64_t step = 0; step < steps_; step += panel.steps) {
    panel.steps = std::min(kWidenedSteps, steps_ - step);
    blocks = kernels.widen(
        {blocks, bits_, block_, panel.steps, (panel.columns + kernels.lanes - 1) / kernels.lanes},
        widened.data());
    kernels.multiply[0](rows, panel, sums);
    rows.x += panel.steps * kStepBytes;
    rows.have_sums = true;
  }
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
    const Panel columns = {
        weights, steps_, column_of(panel + 1) - column,
        bias != nullptr ? static_cast<const std::byte*>(bias) + (column * kStepBytes) : nullptr};
    std::byte* to = static_cast<std::byte*>(sums) + (column * kStepBytes);
    bits_ > 0 ? multiply_codes(own, columns, to) : kernel(own, columns, to);
  }
}

void Panels::multiply(const float* a, int64_t rows, const void* bias, float* product, int64_t first_panel,
                      int64_t end_panel, bool backwards) const {
  constexpr int64_t kMostRows = 192;
  constexpr int64_t kStart = 0;
  std::array<RowOffsets, kMostRows> offsets;
  for (int64_t first = 0; first < rows; first += kMostRows) {
    const int64_t block = std::min(kMostRows, rows - first);
    for (int64_t i = 0; i < block; ++i)
      offsets[i] = {(first + i) * filters_.length * kStepBytes, (first + i) * filters_.count};
    const Rows own = {.x = reinterpret_cast<const std::byte*>(a),
                      .offsets = std::span(offsets).first(block),
                      .stretches = {&kStart, 1},
                      .are_few = rows <= kFewRows};
    if (!backwards) multiply(own, first_panel, end_panel, bias, product);
    for (int64_t end = end_panel; backwards && end > first_panel; --end)
      multiply(own, end - 1, end, bias, product);
  }
}

}  // namespace dg::cpu
