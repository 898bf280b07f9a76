#include "ir/ops/reduction.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "targets/cpu/operations.hpp"
#include "targets/cpu/reader.hpp"
#include "targets/cpu/threads.hpp"

namespace dg::cpu {
namespace {

struct Sum {
  void add(float x, int64_t /*position*/) { total += x; }
  void store(const Tensor& to, int64_t offset) const { to.data<float>()[offset] = static_cast<float>(total); }

  double total = 0;
};

// The first of the largest or smallest elements; NaN beats all others.
template <bool kLargest>
struct Extreme {
  void add(float x, int64_t position) {
    if ((kLargest ? x <= best : x >= best) || std::isnan(best)) return;
    best = x;
    where = position;
  }
  void store(const Tensor& to, int64_t offset) const {
    to.dtype() == DType::kI64 ? to.set_int(offset, where) : to.set_float(offset, best);
  }

  float best = kLargest ? -std::numeric_limits<float>::infinity() : std::numeric_limits<float>::infinity();
  int64_t where = 0;
};

// Sees the input as [outer, length, inner]. Each total is one thread's, and takes its elements in order.
template <class Total>
void reduce(const Instruction& instruction, Frame& frame) {
  const Extents& axes = instruction.as<op::Reduce>()->axes;
  const Extents extents = frame.extents(instruction.inputs[0]);
  const int64_t length = product(extents, axes.front(), axes.back() + 1);
  const int64_t inner = product(extents, axes.back() + 1);
  const Tensor result = frame.allocate(instruction.result());
  parallel_for(result.count(), length, [&](int64_t begin, int64_t end) {
    const std::unique_ptr<Reader> reader = length > 0 ? make_reader(instruction.inputs[0], frame) : nullptr;
    const TileBuffer buffer;
    Positions tile;
    std::vector<Total> totals;
    for (int64_t first = begin; first < end; first += std::ssize(totals)) {
      const int64_t columns = std::min({kTile, end - first, inner - (first % inner)});
      const int64_t start = (first / inner * length * inner) + (first % inner);
      totals.assign(columns, {});
      for (int64_t row = 0; row < length;) {
        const int64_t last = std::min(length, row + (kTile / columns));
        if (columns == 1) {
          tile.assign({start + (row * inner), last - row, inner});
        } else {
          tile.clear();
          for (int64_t next = row; next < last; ++next) tile.add({start + (next * inner), columns});
        }
        for (const auto* x = static_cast<const float*>(reader->read(tile, buffer.data())); row < last;
             ++row) {
          for (Total& total : totals) total.add(*x++, row);
        }
      }
      for (int64_t column = 0; column < columns; ++column) totals[column].store(result, first + column);
    }
  });
  frame.set(instruction.result(), result);
}

}  // namespace

std::optional<Operation> reduction_operation(const Instruction& instruction) {
  const auto* op = instruction.as<op::Reduce>();
  if (op == nullptr || instruction.inputs[0].dtype() != DType::kF32 || op->last ||
      op->kind == Reduction::kProduct || op->axes.empty() ||
      op->axes.back() - op->axes.front() >= std::ssize(op->axes)) {
    return std::nullopt;
  }
  auto* run = reduce<Extreme<false>>;
  if (op->kind == Reduction::kMax || op->kind == Reduction::kArgMax) run = reduce<Extreme<true>>;
  if (op->kind == Reduction::kSum) run = reduce<Sum>;
  return Operation{[run, &instruction](Frame& frame) { run(instruction, frame); }, true};
}

}  // namespace dg::cpu
