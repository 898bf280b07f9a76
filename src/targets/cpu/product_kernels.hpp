#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/dim.hpp"

// The innermost loops of small products, of those that prepare integer operands, and of attention.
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

struct ProductKernels {
  // Computes some columns of a product. It packs nothing, which suits few rows and small matrices.
  void (*multiply_unpacked)(const Product& product, int64_t first_column, int64_t end_column);

  // These keep the low bits of each element, and return the range of the elements and 0.
  Interval (*narrow_to_bytes)(void* to, const int32_t* x, int64_t count);
  Interval (*narrow_to_halves)(void* to, const int32_t* x, int64_t count);
  // The low bits of each i8 plus `shift`. The first may work in place.
  void (*shift_to_bytes)(std::byte* to, const std::byte* x, int64_t count, int32_t shift);
  void (*shift_to_halves)(std::byte* to, const std::byte* x, int64_t count, int32_t shift);
  uint32_t (*sum_of_bytes)(const std::byte* x, int64_t count);
  void (*add_multiples)(uint32_t* sums, const uint32_t* x, int64_t count, uint32_t factor);

  // Replaces each x by exp(x - shift), and returns their sum.
  float (*exponentiate)(float* x, int64_t count, float shift);
  void (*scale)(float* x, int64_t count, float factor);
};

// Those for this processor.
const ProductKernels& product_kernels();

}  // namespace dg::cpu
