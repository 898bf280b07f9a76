#include "targets/cpu/windows.hpp"

#include <algorithm>
#include <cstring>

#include "targets/cpu/frame.hpp"

namespace dg::cpu {

Windows::Windows(const Filters& filters, int64_t width, int64_t rows)
    : axes{{rows, filters.length * width, 1, 1, 1, 0}},
      places{rows},
      pixel_bytes(filters.length * width),
      columns(filters.count),
      in_input{0} {}

Windows::Windows(const Filters& filters, int64_t width, const Window& window, const Extents& pads,
                 const Extents& x, const Extents& weights, const Extents& sums)
    : places(sums.begin(), sums.end() - 1),
      is_depthwise(filters.is_depthwise()),
      pixel_bytes(x.back() * width),
      columns(filters.count) {
  const Extents steps = strides_of(x);
  axes.push_back({x[0], steps[0] * width, 1, 1, 1, 0});
  for (size_t i = 0; i < pads.size(); ++i)
    axes.push_back(
        {x[i + 1], steps[i + 1] * width, weights[i + 1], window.strides[i], window.dilations[i], pads[i]});
  const Extents taps(weights.begin() + 1, weights.end() - 1);
  const int64_t count = element_count(taps);
  Extents tap(taps.size());
  for (int64_t number = 0; number < count; ++number, next_index(tap, taps)) {
    if (number % (count / filters.stretches) != 0) continue;
    int64_t offset = 0;
    for (size_t i = 0; i < tap.size(); ++i) offset += tap[i] * axes[i + 1].dilation * axes[i + 1].step;
    in_input.push_back(offset);
    in_patch.push_back(number * pixel_bytes);
  }
}

std::array<Rows, 2> RowBlock::locate(int64_t first, int64_t end) {
  inside_.resize(end - first);
  outer_.clear();
  taps_.clear();
  patched_ = 0;
  RowOffsets* next = inside_.data();
  const Windows::Axis& line = windows_.axes.back();
  const int64_t columns = windows_.columns;
  const int64_t last_inside =
      std::min(windows_.places.back() - 1,
               (line.extent - 1 + line.pad - ((line.taps - 1) * line.dilation)) / line.stride);
  Extents place = index_at(first, windows_.places);
  for (int64_t row = first; row < end; ++row, next_index(place, windows_.places)) {
    int64_t offset = 0;
    int64_t patch_bytes = windows_.pixel_bytes;
    bool is_inside = true;
    for (size_t i = 0; i < place.size(); ++i) {
      const Windows::Axis& axis = windows_.axes[i];
      const int64_t at = (place[i] * axis.stride) - axis.pad;
      is_inside = is_inside && at >= 0 && at + ((axis.taps - 1) * axis.dilation) < axis.extent;
      // A window that misses the input may lie anywhere.
      if (at < axis.extent && at + ((axis.taps - 1) * axis.dilation) >= 0) offset += at * axis.step;
      patch_bytes *= axis.taps;
    }
    if (!is_inside && windows_.is_depthwise) {
      outer_.push_back({offset, row * columns});
      const size_t start = taps_.size();
      taps_.push_back(0);
      list_taps(place, 0, 0);
      taps_[start] = static_cast<int64_t>(taps_.size() - start - 1);
      continue;
    }
    if (!is_inside) {
      outer_.push_back({patched_, row * columns});
      // The last step of a stretch may reach past its end.
      if (patched_ + patch_bytes + kStepBytes > patches_.count()) {
        const Tensor larger(
            DType::kU8,
            {std::max(2 * patched_, std::min<int64_t>(end - row, 32) * patch_bytes) + kStepBytes});
        std::copy_n(patches_.data(), patched_, larger.data());
        patches_ = larger;
      }
      std::memset(patches_.data() + patched_, static_cast<int>(padding_), patch_bytes);
      copy_window(place, 0, x_, 0);
      patched_ += patch_bytes;
      continue;
    }
    // So are its neighbours, up to the end of the line.
    const int64_t more = std::min(end - row - 1, last_inside - place.back());
    const int64_t apart = line.stride * line.step;
    for (int64_t i = 0; i <= more; ++i) *next++ = {offset + (i * apart), (row + i) * columns};
    row += more;
    place.back() += more;
  }
  return {Rows{x_, {inside_.data(), next}, windows_.in_input},
          windows_.is_depthwise ? Rows{x_, outer_, windows_.in_input, taps_.data()}
                                : Rows{patches_.data(), outer_, windows_.in_patch}};
}

void RowBlock::list_taps(const Extents& place, size_t level, int64_t number) {
  const Windows::Axis& axis = windows_.axes[level];
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const int64_t at = (place[level] * axis.stride) - axis.pad + (tap * axis.dilation);
    if (at < 0 || at >= axis.extent) continue;
    const int64_t own = (number * axis.taps) + tap;
    level + 1 < place.size() ? list_taps(place, level + 1, own) : taps_.push_back(own);
  }
}

// The patch has been filled with padding.
void RowBlock::copy_window(const Extents& place, size_t level, const std::byte* from, int64_t number) {
  const Windows::Axis& axis = windows_.axes[level];
  const int64_t bytes = windows_.pixel_bytes;
  const bool is_last = level + 1 == place.size();
  int64_t at = (place[level] * axis.stride) - axis.pad;
  for (int64_t tap = 0; tap < axis.taps && at < axis.extent; ++tap, at += axis.dilation) {
    if (at < 0) continue;
    const int64_t own = (number * axis.taps) + tap;
    if (!is_last) {
      copy_window(place, level + 1, from + (at * axis.step), own);
      continue;
    }
    const int64_t pixels = axis.dilation == 1 ? std::min(axis.taps - tap, axis.extent - at) : 1;
    std::memcpy(patches_.data() + patched_ + (own * bytes), from + (at * axis.step), pixels * bytes);
    if (axis.dilation == 1) return;
  }
}

}  // namespace dg::cpu
