#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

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

// The kernels for panels take f32, or 16-bit integers. A step takes four bytes of either.
template <class T>
using SumOf = std::conditional_t<std::is_integral_v<T>, int32_t, T>;
template <class T>
inline constexpr int64_t kInStep = 4 / sizeof(T);
inline constexpr int64_t kPanelColumns = 16;

// Some columns of the weights, as [stretch, step, column, element of the step].
template <class T>
struct Panel {
  const T* weights;
  int64_t steps;
  int64_t columns;  // kPanelColumns, or half of that
  int64_t used;
};

struct RowOffsets {
  int64_t input;
  int64_t sums;
};

// A sum's terms are stretches of neighbours, which start at those offsets from its row's own.
template <class T>
struct PanelKernels {
  void (*multiply_panel)(const T* x, std::span<const RowOffsets> rows, std::span<const int64_t> stretches,
                         Panel<T> panel, SumOf<T>* sums);
  // For a depthwise convolution, whose weights are [taps, channels].
  void (*multiply_channels)(const T* x, std::span<const RowOffsets> rows, std::span<const int64_t> taps,
                            const T* weights, SumOf<T>* sums, int64_t channels);
};

struct ProductKernels {
  // Computes some columns of a product. It packs nothing, which suits few rows and small matrices.
  void (*multiply_unpacked)(const Product& product, int64_t first_column, int64_t end_column);

  // False if an element does not fit.
  bool (*narrow)(int16_t* to, const int32_t* x, int64_t count);
  PanelKernels<float> reals;
  PanelKernels<int16_t> integers;
  bool has_wide_panels;  // they use all of AVX2

  // Replaces each x by exp(x - shift), and returns their sum.
  float (*exponentiate)(float* x, int64_t count, float shift);
  void (*scale)(float* x, int64_t count, float factor);
};

// Those for this processor.
const ProductKernels& product_kernels();

template <class T>
const PanelKernels<T>& panel_kernels() {
  if constexpr (std::is_integral_v<T>) {
    return product_kernels().integers;
  } else {
    return product_kernels().reals;
  }
}

}  // namespace dg::cpu
