#include "ir/ops/reduction.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "targets/cpu/kernels.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/reader.hpp"
#include "targets/cpu/threads.hpp"

namespace dg::cpu {
namespace {

// Each of these holds the totals of a row of columns.
class ColumnSums {
 public:
  explicit ColumnSums(int64_t columns) : totals_(columns) {}

  void add(const float* x, int64_t /*first_row*/, int64_t rows) {
    kernels().add_rows(totals_.data(), x, rows, std::ssize(totals_));
  }
  void add(const ColumnSums& later) {
    std::ranges::transform(totals_, later.totals_, totals_.begin(), std::plus());
  }
  void store(const Tensor& to, int64_t first) const { std::ranges::copy(totals_, to.data<float>() + first); }

 private:
  std::vector<double> totals_;
};

// The first of the largest or smallest elements; NaN beats all others.
template <bool kLargest>
class Extremes {
 public:
  explicit Extremes(int64_t columns) : leaders_(columns) {}

  void add(const float* x, int64_t first_row, int64_t rows) {
    for (int64_t row = first_row; row < first_row + rows; ++row) {
      for (Leader& leader : leaders_) leader.meet({*x++, row});
    }
  }
  void add(const Extremes& later) {
    for (size_t column = 0; column < leaders_.size(); ++column) leaders_[column].meet(later.leaders_[column]);
  }
  void store(const Tensor& to, int64_t first) const {
    for (const Leader& leader : leaders_) {
      to.dtype() == DType::kI64 ? to.set_int(first++, leader.row) : to.set_float(first++, leader.value);
    }
  }

 private:
  struct Leader {
    void meet(Leader later) {
      if (!(kLargest ? later.value <= value : later.value >= value) && !std::isnan(value)) *this = later;
    }

    float value = kLargest ? -std::numeric_limits<float>::infinity() : std::numeric_limits<float>::infinity();
    int64_t row = 0;
  };

  std::vector<Leader> leaders_;
};

// The input as [outer, length, inner], cut into strips of columns, and those into pieces of rows. The cuts
// follow from the shape alone, so the order of a sum is the same on any number of threads.
struct Strips {
  static constexpr int64_t kPieceElements = 32 * kTile;

  Strips(const Extents& extents, const Extents& axes)
      : length(product(extents, axes.front(), axes.back() + 1)),
        inner(product(extents, axes.back() + 1)),
        across(((inner - 1) / kTile) + 1),
        count(product(extents, 0, axes.front()) * across),
        piece_rows(kPieceElements / std::min(inner, kTile)),
        pieces(std::max<int64_t>((length + piece_rows - 1) / piece_rows, 1)) {}

  int64_t first_column(int64_t strip) const { return strip % across * kTile; }
  int64_t columns(int64_t strip) const { return std::min(kTile, inner - first_column(strip)); }
  int64_t first_result(int64_t strip) const { return (strip / across * inner) + first_column(strip); }

  int64_t length, inner, across, count, piece_rows, pieces;
};

template <class Totals>
void add_piece(const Strips& strips, int64_t strip, int64_t piece, Reader& reader, const TileBuffer& buffer,
               Positions& tile, Totals& totals) {
  const int64_t columns = strips.columns(strip);
  const int64_t start = (strip / strips.across * strips.length * strips.inner) + strips.first_column(strip);
  const int64_t end = std::min(strips.length, (piece + 1) * strips.piece_rows);
  // Only whole rows lie side by side.
  const int64_t step = strips.across == 1 ? kTile / columns : 1;
  for (int64_t row = piece * strips.piece_rows; row < end; row += step) {
    const int64_t rows = std::min(step, end - row);
    tile.assign({start + (row * strips.inner), rows * columns});
    totals.add(static_cast<const float*>(reader.read(tile, buffer.data())), row, rows);
  }
}

template <class Totals>
void reduce(const Instruction& instruction, Frame& frame) {
  const Tensor result = frame.allocate(instruction.result());
  frame.set(instruction.result(), result);
  if (result.count() == 0) return;
  const Strips strips(frame.extents(instruction.inputs[0]), instruction.as<op::Reduce>()->axes);
  std::vector<Totals> parts(strips.pieces > 1 ? strips.count * strips.pieces : 0, Totals(0));
  const int64_t cost = std::min(strips.length, strips.piece_rows) * strips.columns(0);
  parallel_for(strips.count * strips.pieces, cost, [&](int64_t begin, int64_t end) {
    const std::unique_ptr<Reader> reader =
        strips.length > 0 ? make_reader(instruction.inputs[0], frame) : nullptr;
    const TileBuffer buffer;
    Positions tile;
    for (int64_t part = begin; part < end; ++part) {
      const int64_t strip = part / strips.pieces;
      Totals totals(strips.columns(strip));
      if (reader) add_piece(strips, strip, part % strips.pieces, *reader, buffer, tile, totals);
      if (parts.empty()) {
        totals.store(result, strips.first_result(strip));
      } else {
        parts[part] = std::move(totals);
      }
    }
  });
  for (int64_t first = 0; first < std::ssize(parts); first += strips.pieces) {
    for (int64_t piece = 1; piece < strips.pieces; ++piece) parts[first].add(parts[first + piece]);
    parts[first].store(result, strips.first_result(first / strips.pieces));
  }
}

}  // namespace

std::optional<Operation> reduction_operation(const Instruction& instruction) {
  const auto* op = instruction.as<op::Reduce>();
  if (op == nullptr || instruction.inputs[0].dtype() != DType::kF32 || op->last ||
      op->kind == Reduction::kProduct || op->axes.empty() ||
      op->axes.back() - op->axes.front() >= std::ssize(op->axes)) {
    return std::nullopt;
  }
  auto* run = reduce<Extremes<false>>;
  if (op->kind == Reduction::kMax || op->kind == Reduction::kArgMax) run = reduce<Extremes<true>>;
  if (op->kind == Reduction::kSum) run = reduce<ColumnSums>;
  return Operation{[run, &instruction](Frame& frame) { run(instruction, frame); }, true};
}

}  // namespace dg::cpu
