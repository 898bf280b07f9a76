#pragma once

#include <cstdint>
#include <span>

// The innermost loops of the products that oneDNN does not take, and of attention.
namespace dg::cpu {

// product [m, n] = a [m, k] times b, which is [k, n] or, if transposed, [n, k].
struct Product {
  const float* a;
  const float* b;
  bool transposed_b;
  float* result;
  int64_t m;
  int64_t n;
  int64_t k;
};

// A part of a sum of products: so many pairs of neighbours, from that offset of a row on.
struct Stretch {
  int64_t offset;
  int64_t pairs;
};

// Integer weights are packed in panels of so many columns, as [pair of rows, column, row of the pair].
inline constexpr int64_t kPanelColumns = 16;

struct ProductKernels {
  // Computes some columns of a product. It packs nothing, which suits few rows and small matrices.
  void (*multiply_unpacked)(const Product& product, int64_t first_column, int64_t end_column);

  // False if an element does not fit.
  bool (*narrow)(int16_t* to, const int32_t* x, int64_t count);
  // Multiplies rows that start at those offsets of `x` by one panel, and stores so many of its columns.
  void (*multiply_panel)(const int16_t* x, std::span<const int64_t> rows, std::span<const Stretch> stretches,
                         const int16_t* panel, int32_t* sums, int64_t pitch, int64_t columns);
  // One pixel of a depthwise convolution, whose weights are [taps, channels].
  void (*multiply_channels)(const int16_t* x, std::span<const Stretch> taps, const int16_t* weights,
                            int32_t* sums, int64_t channels);

  // Replaces each x by exp(x - shift), and returns their sum.
  float (*exponentiate)(float* x, int64_t count, float shift);
  void (*scale)(float* x, int64_t count, float factor);
};

// Those for this processor.
const ProductKernels& product_kernels();

}  // namespace dg::cpu
