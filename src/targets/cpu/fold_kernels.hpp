#pragma once

#include <cstdint>

#include "ir/ops/reduction.hpp"

// The innermost loops of reductions. Each takes x [groups, rows, columns] into totals [groups, columns].
namespace dg::cpu {

struct Stack {
  int64_t groups;
  int64_t rows;
  int64_t columns;
};

// A column of fewer rows than this is slow to fold alone.
inline constexpr int64_t kFoldLanes = 32;

using Fold = void (*)(void* totals, const void* x, Stack stack);
// Where an element beats its leader, it takes that place, and its row's number plus `first_row` is noted.
using Contest = void (*)(void* leaders, int64_t* rows, const void* x, Stack stack, int64_t first_row);

// Sums and products of f32 are taken in double.
inline DType total_type(Reduction kind, DType dtype) {
  return dtype == DType::kF32 && kind <= Reduction::kProduct ? DType::kF64 : dtype;
}

// These give null for what is left to the reference evaluation.
Fold fold_kernel(Reduction kind, DType dtype);
Contest contest_kernel(Reduction kind, DType dtype);

}  // namespace dg::cpu
