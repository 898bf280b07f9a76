#include "targets/cpu/winograd.hpp"

#include <algorithm>
#include <array>

#include "base/stop.hpp"
#include "targets/cpu/kernels.hpp"
#include "targets/cpu/threads.hpp"

namespace dg::cpu {
namespace {

constexpr int64_t kPlanes = 16;
constexpr int64_t kLeastChannels = 32;
constexpr double kLeastProductsOfATap = 1 << 21;
// Enough tiles for each thread that the products repay the reading of the weights.
constexpr int64_t kTilesForEachThread = 192;

// Where a tile's first pixel lies in the result.
struct Tile {
  Tile(const Tensor& y, int64_t number) {
    const int64_t across = (y.extent(2) + 1) / 2;
    const int64_t down = (y.extent(1) + 1) / 2;
    image = number / across / down;
    row = number / across % down * 2;
    column = number % across * 2;
  }

  // The pixels of a square that starts this far before the tile. `outside` stands in for those that `tensor`
  // lacks.
  template <int64_t kSide>
  std::array<float*, kSide * kSide> pixels(const Tensor& tensor, const Extents& before,
                                           float* outside) const {
    std::array<float*, kSide * kSide> found;
    for (int64_t i = 0; i < kSide * kSide; ++i) {
      const int64_t y = row + (i / kSide) - before[0];
      const int64_t x = column + (i % kSide) - before[1];
      const bool inside = y >= 0 && y < tensor.extent(1) && x >= 0 && x < tensor.extent(2);
      found[i] = inside ? tensor.data<float>() + (pixel(tensor, y, x) * tensor.extent(3)) : outside;
    }
    return found;
  }

  int64_t pixel(const Tensor& tensor, int64_t y, int64_t x) const {
    return (((image * tensor.extent(1)) + y) * tensor.extent(2)) + x;
  }

  int64_t image;
  int64_t row;
  int64_t column;
};

// Planes whose starts differ by a power of two would fight over the same lines of the cache.
int64_t spacing_for(int64_t elements) { return (((elements + 15) / 16) | 1) * 16; }

std::array<double, 4> spread_taps(double a, double b, double c) {
  return {a, (a + b + c) / 2, (a - b + c) / 2, c};
}

}  // namespace

bool Winograd::suits(const op::Conv& conv, const Extents& weights, double result_count) {
  const Extents ones = {1, 1};
  return !conv.transposed && conv.groups == 1 && conv.window.strides == ones &&
         conv.window.dilations == ones && weights[1] == 3 && weights[2] == 3 &&
         std::min(weights[0], weights[3]) >= kLeastChannels &&
         result_count * weights[3] >= kLeastProductsOfATap;
}

Winograd::Winograd(const Tensor& weights) {
  const int64_t channels = weights.extent(3);
  std::array<Tensor, kPlanes> planes;
  for (Tensor& plane : planes) plane = Tensor(DType::kF32, {weights.extent(0), channels});
  for (int64_t at = 0; at < planes[0].count(); ++at) {
    const float* taps = weights.data<float>() + (at / channels * 8 * channels) + at;
    std::array<std::array<double, 4>, 3> columns;
    for (int64_t x = 0; x < 3; ++x) {
      columns[x] = spread_taps(taps[x * channels], taps[(3 + x) * channels], taps[(6 + x) * channels]);
    }
    for (int64_t y = 0; y < 4; ++y) {
      const std::array<double, 4> row = spread_taps(columns[0][y], columns[1][y], columns[2][y]);
      for (int64_t x = 0; x < 4; ++x) planes[(4 * y) + x].data<float>()[at] = static_cast<float>(row[x]);
    }
  }
  for (const Tensor& plane : planes) planes_.emplace_back(plane);
}

void Winograd::run(const Tensor& x, const Extents& pads, const Tensor& y,
                   const std::function<Finish()>& make_finish) const {
  const int64_t channels = x.extent(3);
  const int64_t filters = y.extent(3);
  const int64_t tiles = y.extent(0) * ((y.extent(1) + 1) / 2) * ((y.extent(2) + 1) / 2);
  const int64_t batches = ((tiles - 1) / (kTilesForEachThread * thread_count())) + 1;
  const int64_t batch = ((tiles - 1) / batches) + 1;
  const int64_t in_spacing = spacing_for(batch * channels);
  const int64_t out_spacing = spacing_for(batch * filters);
  const Tensor scratch(DType::kF32, {kPlanes, in_spacing + out_spacing});
  float* const spread = scratch.data<float>();
  float* const products = spread + (kPlanes * in_spacing);
  std::vector<float> zeros(channels);
  const Extents no_pads = {0, 0};

  for (int64_t first = 0; first < tiles; first += batch) {
    check_stop();
    const int64_t count = std::min(batch, tiles - first);
    parallel_for(count, kPlanes * channels, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const auto pixels = Tile(y, first + i).pixels<4>(x, pads, zeros.data());
        kernels().spread_tile(pixels.data(), spread + (i * channels), in_spacing, channels);
      }
    });
    const int64_t pieces = ((count - 1) / kTilesForEachThread) + 1;
    parallel_for(kPlanes * pieces, count * channels, [&](int64_t begin, int64_t end) {
      const ScopedThreads alone(1);
      for (int64_t i = begin; i < end; ++i) {
        const int64_t plane = i / pieces;
        const int64_t from = count * (i % pieces) / pieces;
        const int64_t to = count * ((i % pieces) + 1) / pieces;
        planes_[plane].multiply(spread + (plane * in_spacing) + (from * channels),
                                products + (plane * out_spacing) + (from * filters), to - from);
      }
    });
    parallel_for(count, kPlanes * filters, [&](int64_t begin, int64_t end) {
      std::vector<float> discarded(filters);
      const Finish finish = make_finish();
      for (int64_t i = begin; i < end; ++i) {
        const Tile tile(y, first + i);
        const auto pixels = tile.pixels<2>(y, no_pads, discarded.data());
        kernels().collect_tile(products + (i * filters), out_spacing, pixels.data(), filters);
        for (int64_t row = tile.row; row < std::min(tile.row + 2, y.extent(1)); ++row) {
          finish(tile.pixel(y, row, tile.column), std::min<int64_t>(2, y.extent(2) - tile.column));
        }
      }
    });
  }
}

}  // namespace dg::cpu
