#include "targets/cpu/winograd.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/stop.hpp"
#include "base/threads.hpp"
#include "targets/cpu/kernels.hpp"

namespace dg::cpu {
namespace {

constexpr int64_t kPlanes = 16;
constexpr int64_t kLeastChannels = 32;
constexpr double kLeastProductsOfATap = 1 << 21;
// Its weights are 16/9 the size, which fewer pixels would wait for.
constexpr double kLeastPixels = 128;
// Enough tiles that the products repay the reading of the weights.
constexpr int64_t kBatchTiles = 60;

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
         result_count * weights[3] >= kLeastProductsOfATap && result_count >= kLeastPixels * weights[0];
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
  for (const Tensor& plane : planes)
    planes_.emplace_back(Filters{weights.extent(0), channels, true}, Step::kReal, plane.data());
}

void Winograd::run(const Tensor& x, const Extents& pads, const Tensor& y,
                   const std::function<Finish()>& make_finish) const {
  const int64_t channels = x.extent(3);
  const int64_t filters = y.extent(3);
  const int64_t tiles = y.extent(0) * ((y.extent(1) + 1) / 2) * ((y.extent(2) + 1) / 2);
  const int64_t batches = std::max<int64_t>((tiles + (kBatchTiles / 2)) / kBatchTiles, 1);
  const int64_t most_tiles = ((tiles - 1) / batches) + 1;
  const int64_t in_spacing = spacing_for(most_tiles * channels);
  const int64_t out_spacing = spacing_for(most_tiles * filters);
  const int64_t tile_cost = kPlanes * channels * filters / 32;
  std::vector<float> zeros(channels);
  const Extents no_pads = {0, 0};

  const auto take_batches = [&](int64_t first_batch, int64_t end_batch) {
    const Tensor scratch(DType::kF32, {kPlanes, in_spacing + out_spacing});
    float* const spread = scratch.data<float>();
    float* const products = spread + (kPlanes * in_spacing);
    for (int64_t batch = first_batch; batch < end_batch; ++batch) {
      check_stop();
      const int64_t first = tiles * batch / batches;
      const int64_t count = (tiles * (batch + 1) / batches) - first;
      parallel_for(count, kPlanes * channels, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const auto pixels = Tile(y, first + i).pixels<4>(x, pads, zeros.data());
          kernels().spread_tile(pixels.data(), spread + (i * channels), in_spacing, channels);
        }
      });
      parallel_for(kPlanes, count * tile_cost / kPlanes, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          planes_[i].multiply(spread + (i * in_spacing), count, nullptr, products + (i * out_spacing));
      });
      parallel_for(count, kPlanes * filters, [&](int64_t begin, int64_t end) {
        std::vector<float> discarded(filters);
        const Finish finish = make_finish();
        for (int64_t i = begin, unfinished = begin; i < end; ++i) {
          const Tile tile(y, first + i);
          const auto pixels = tile.pixels<2>(y, no_pads, discarded.data());
          kernels().collect_tile(products + (i * filters), out_spacing, pixels.data(), filters);
          // Neighbouring tiles are finished together.
          const int64_t right = std::min(tile.column + 2, y.extent(2));
          if (i + 1 < end && right < y.extent(2)) continue;
          const int64_t left = tile.column - (2 * (i - std::exchange(unfinished, i + 1)));
          for (int64_t row = tile.row; row < std::min(tile.row + 2, y.extent(1)); ++row)
            finish(tile.pixel(y, row, left), right - left);
        }
      });
    }
  };
  // With few batches, the threads share out the steps of each.
  if (batches < 2 * thread_count()) return take_batches(0, batches);
  parallel_for(batches, most_tiles * tile_cost, take_batches);
}

}  // namespace dg::cpu
