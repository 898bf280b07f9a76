// Running sums and products. Those of f32 are taken in double.

#include <algorithm>
#include <array>

#include "base/stop.hpp"
#include "base/threads.hpp"
#include "ir/ops/lanes.hpp"
#include "ir/ops/reduction.hpp"
#include "targets/cpu/operations.hpp"

namespace dg::cpu {
namespace {

// The columns that run side by side.
constexpr int64_t kScanColumns = 256;

template <class T, class Total, class Step, bool kExclusive, class Count>
void scan_strip(const T* x, T* y, int64_t length, int64_t step, Count columns) {
  std::array<Total, kScanColumns> totals;
  const int64_t count = columns;
  std::fill_n(totals.begin(), count, std::is_same_v<Step, std::plus<>> ? 0 : 1);
  for (int64_t row = 0; row < length; ++row) {
    check_stop(row + 1);
#pragma GCC ivdep
    for (int64_t i = 0; i < count; ++i) {
      const Total before = totals[i];
      totals[i] = Step()(before, x[(row * step) + i]);
      y[(row * step) + i] = static_cast<T>(kExclusive ? before : totals[i]);
    }
  }
}

template <class T, class Total, class Step>
void scan(const Instruction& instruction, Frame& frame) {
  const op::Cumulate& op = *instruction.as<op::Cumulate>();
  const Tensor x = frame.tensor(instruction.inputs[0]);
  const Tensor result = frame.allocate(instruction.result());
  frame.set(instruction.result(), result);
  if (result.count() == 0) return;
  const Lanes lanes(x.extents(), op.axis);
  const int64_t strips = ((lanes.inner - 1) / kScanColumns) + 1;
  const int64_t step = op.reverse ? -lanes.inner : lanes.inner;
  parallel_for(lanes.outer * strips, x.count() / lanes.outer / strips, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t column = item % strips * kScanColumns;
      const int64_t first =
          (((item / strips * lanes.length) + (op.reverse ? lanes.length - 1 : 0)) * lanes.inner) + column;
      const auto scan_so_many = [&](auto columns) {
        const auto run = op.exclusive ? scan_strip<T, Total, Step, true, decltype(columns)>
                                      : scan_strip<T, Total, Step, false, decltype(columns)>;
        run(x.data<T>() + first, result.data<T>() + first, lanes.length, step, columns);
      };
      // A single total stays in a register.
      lanes.inner == 1 ? scan_so_many(std::integral_constant<int64_t, 1>())
                       : scan_so_many(std::min(kScanColumns, lanes.inner - column));
    }
  });
}

template <class T, class Total = T>
Operation scan_of(const Instruction& instruction) {
  const bool sums = instruction.as<op::Cumulate>()->kind == Reduction::kSum;
  return operation_of(instruction, sums ? scan<T, Total, std::plus<>> : scan<T, Total, std::multiplies<>>,
                      false);
}

}  // namespace

std::optional<Operation> scan_operation(const Instruction& instruction) {
  if (instruction.as<op::Cumulate>() == nullptr) return std::nullopt;
  const DType dtype = instruction.result().dtype();
  if (dtype == DType::kF32) return scan_of<float, double>(instruction);
  if (dtype == DType::kF64) return scan_of<double>(instruction);
  // Unsigned integers wrap around.
  if (size_of(dtype) == 4) return scan_of<uint32_t>(instruction);
  return size_of(dtype) == 8 ? std::optional(scan_of<uint64_t>(instruction)) : std::nullopt;
}

}  // namespace dg::cpu
