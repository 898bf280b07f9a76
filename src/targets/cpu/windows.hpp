#pragma once

#include <array>
#include <vector>

#include "ir/ops/window.hpp"
#include "targets/cpu/panels.hpp"

// Where the terms of each row of a convolution's sums lie in its input. Offsets are in bytes.
namespace dg::cpu {

struct Windows {
  struct Axis {
    int64_t extent, step;  // of the input
    int64_t taps, stride, dilation, pad;
  };

  // Of a product's rows.
  Windows(const Filters& filters, int64_t width, int64_t rows);
  // `x`, `weights` and `sums` are the extents of those tensors.
  Windows(const Filters& filters, int64_t width, const Window& window, const Extents& pads, const Extents& x,
          const Extents& weights, const Extents& sums);

  std::vector<Axis> axes;  // the first is the batch, or the rows of a product
  Extents places;          // of the rows of sums
  bool is_depthwise = false;
  int64_t pixel_bytes;
  int64_t columns;   // of the sums
  Extents in_input;  // the offsets of the stretches, from a window's first tap
  Extents in_patch;  // and in a copy of the window, [taps..., channels]
};

// Some rows of sums. Most windows are read where they lie; those that reach beyond the input are copied, with
// their padding, or if they are depthwise, cut short. It serves one thread.
class RowBlock {
 public:
  RowBlock(const Windows& windows, const std::byte* x, std::byte padding)
      : windows_(windows), x_(x), padding_(padding) {}

  // The rows from `first` to `end`, in two lists, which last until the next call.
  std::array<Rows, 2> locate(int64_t first, int64_t end);

 private:
  void copy_window(const Extents& place, size_t level, const std::byte* from, int64_t number);
  void list_taps(const Extents& place, size_t level, int64_t number);

  const Windows& windows_;
  const std::byte* x_;
  std::byte padding_;
  std::vector<RowOffsets> inside_;
  std::vector<RowOffsets> outer_;
  Extents taps_;
  Tensor patches_;
  int64_t patched_ = 0;  // bytes
};

}  // namespace dg::cpu
