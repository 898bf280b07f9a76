#include "targets/cpu/reduction.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/threads.hpp"
#include "ir/edit.hpp"
#include "targets/cpu/blocks.hpp"
#include "targets/cpu/operations.hpp"

namespace dg::cpu {
namespace {

// A long reduction is cut into strips of columns, and those into pieces of rows. The cuts follow from the
// shape alone, so the order of a sum is the same on any number of threads.
void reduce_in_pieces(const Instruction& instruction, const Frame& frame, int64_t length, int64_t inner,
                      const Tensor& result) {
  const int64_t across = ((inner - 1) / kTile) + 1;
  const int64_t strips = result.count() / inner * across;
  const int64_t piece_rows = std::max<int64_t>(32 * kTile / inner, 128);
  const int64_t pieces = std::max<int64_t>((length + piece_rows - 1) / piece_rows, 1);
  const auto column_of = [&](int64_t strip) { return strip % across * kTile; };
  const auto start = [&](Reducer& reducer, int64_t strip) {
    reducer.start(std::min(kTile, inner - column_of(strip)));
  };
  const auto finish = [&](const Reducer& reducer, int64_t strip) {
    reducer.finish(result.data() + (((strip / across * inner) + column_of(strip)) * size_of(result.dtype())));
  };
  std::vector<std::vector<Tensor>> parts(pieces > 1 ? strips * pieces : 0);
  parallel_for(strips * pieces, std::min(length, piece_rows) * std::min(inner, kTile),
               [&](int64_t begin, int64_t end) {
                 Reducer reducer(instruction, frame);
                 for (int64_t part = begin; part < end; ++part) {
                   const int64_t strip = part / pieces;
                   const int64_t row = part % pieces * piece_rows;
                   start(reducer, strip);
                   reducer.add_rows(strip / across, column_of(strip), row,
                                    std::min(length, row + piece_rows));
                   if (pieces > 1) parts[part] = reducer.totals();
                   if (pieces == 1) finish(reducer, strip);
                 }
               });
  if (pieces == 1) return;
  Reducer reducer(instruction, frame);
  for (int64_t strip = 0; strip < strips; ++strip) {
    start(reducer, strip);
    for (int64_t piece = 0; piece < pieces; ++piece) reducer.add_totals(parts[(strip * pieces) + piece]);
    finish(reducer, strip);
  }
}

void reduce(const Instruction& instruction, Frame& frame) {
  const Tensor result = frame.allocate(instruction.result());
  frame.set(instruction.result(), result);
  if (result.count() == 0) return;
  const Extents extents = frame.extents(instruction.inputs[0]);
  const Extents& axes = instruction.as<op::Reduce>()->axes;
  const int64_t length = product(extents, axes.front(), axes.back() + 1);
  const int64_t inner = product(extents, axes.back() + 1);
  if (inner > kTile || length * inner > 32 * kTile)
    return reduce_in_pieces(instruction, frame, length, inner, result);
  parallel_for(result.count() / inner, length * inner, [&](int64_t begin, int64_t end) {
    Reducer(instruction, frame).reduce(begin, end, result.data() + (begin * inner * size_of(result.dtype())));
  });
}

}  // namespace

void split_reductions(Module& module) {
  const size_t count = module.instructions.size();
  for (size_t i = 0; i < count; ++i) {
    Instruction& instruction = *module.instructions[i];
    std::ranges::for_each(instruction.modules, split_reductions);
    if (instruction.as<op::Reduce>() == nullptr) continue;
    op::Reduce rest = *instruction.as<op::Reduce>();
    for (size_t first = rest.axes.size(); first-- > 1;) {
      if (rest.axes[first - 1] + 1 == rest.axes[first]) continue;
      Instruction part{.op = op::Reduce{rest.kind, {rest.axes.begin() + first, rest.axes.end()}},
                       .inputs = instruction.inputs,
                       .origins = instruction.origins};
      part.infer();
      instruction.inputs = {module.append(std::move(part)).result()};
      rest.axes.resize(first);
      instruction.op = rest;
    }
  }
  if (module.instructions.size() > count) reorder(module);
}

Tensor identity_of(Reduction kind, DType dtype) {
  if (kind <= Reduction::kProduct) return Tensor::from_ints(dtype, {}, {kind == Reduction::kSum ? 0 : 1});
  const bool is_least = kind == Reduction::kMin || kind == Reduction::kArgMin;
  if (is_float(dtype)) return Tensor::from_floats(dtype, {}, {is_least ? HUGE_VAL : -HUGE_VAL});
  return Tensor::from_ints(dtype, {}, {is_least ? highest_integer(dtype) : lowest_integer(dtype)});
}

bool Reducer::serves(const Instruction& reduction) {
  const auto* op = reduction.as<op::Reduce>();
  if (op == nullptr || op->last || op->axes.empty() ||
      op->axes.back() - op->axes.front() >= std::ssize(op->axes))
    return false;
  const DType dtype = reduction.inputs[0].dtype();
  return fold_kernel(op->kind, dtype) != nullptr || contest_kernel(op->kind, dtype) != nullptr;
}

Reducer::Reducer(const Instruction& reduction, const Frame& frame)
    : kind_(reduction.as<op::Reduce>()->kind),
      dtype_(reduction.inputs[0].dtype()),
      fold_(fold_kernel(kind_, dtype_)),
      contest_(contest_kernel(kind_, dtype_)),
      identity_(identity_of(kind_, total_type(kind_, dtype_))),
      narrow_(identity_.dtype() != dtype_ ? kernels().convert(identity_.dtype(), dtype_) : nullptr) {
  const Extents extents = frame.extents(reduction.inputs[0]);
  const Extents& axes = reduction.as<op::Reduce>()->axes;
  length_ = product(extents, axes.front(), axes.back() + 1);
  inner_ = product(extents, axes.back() + 1);
  if (length_ > 0) reader_ = make_reader(reduction.inputs[0], frame);
}

void Reducer::reduce(int64_t first, int64_t end, std::byte* to) {
  constexpr int64_t kShortRow = 8;
  const int64_t size = length_ * inner_;
  const int64_t together = size > 0 ? std::max<int64_t>(kTile / size, 1) : 1;
  const size_t width = contest_ != nullptr ? sizeof(int64_t) : size_of(dtype_);
  for (int64_t slice = first; slice < end; slice += together) {
    const int64_t slices = std::min(together, end - slice);
    start(slices * inner_);
    if (together == 1) {
      add_rows(slice, 0, 0, length_);
    } else {
      const void* x = reader_->read(tile_.assign({slice * size, slices * size}), elements_.data());
      const bool is_short = length_ < kFoldLanes && inner_ < kShortRow;
      is_short ? add(side_by_side(x, slices), {1, length_, slices * inner_}, 0)
               : add(x, {slices, length_, inner_}, 0);
    }
    finish(to + ((slice - first) * inner_ * width));
  }
}

const void* Reducer::side_by_side(const void* x, int64_t slices) const {
  const size_t width = size_of(dtype_);
  if (inner_ == 1) copy_block(transposed_.data(), slices, x, {0, slices, length_, length_, 1}, width);
  for (int64_t row = 0; row < length_ && inner_ > 1; ++row) {
    copy_block(transposed_.data() + (row * slices * inner_ * width), inner_, x,
               {row * inner_, inner_, 1, slices, length_ * inner_}, width);
  }
  return transposed_.data();
}

void Reducer::start(int64_t results) {
  results_ = results;
  copy_block(totals_.data(), 0, identity_.data(), {0, results, 0}, size_of(identity_.dtype()));
  if (contest_ != nullptr) std::fill_n(rows_.data<int64_t>(), results, 0);
}

void Reducer::add_rows(int64_t slice, int64_t column, int64_t first_row, int64_t end_row) {
  if (first_row == end_row) return;
  // What lies in memory needs no buffer. Only whole rows lie side by side.
  const int64_t most = fold_ != nullptr && reader_->slab() != nullptr ? 32 * kTile : kTile;
  const int64_t step = results_ == inner_ ? most / inner_ : 1;
  for (int64_t row = first_row; row < end_row; row += step) {
    const int64_t rows = std::min(step, end_row - row);
    tile_.assign({(((slice * length_) + row) * inner_) + column, rows * results_});
    add(reader_->read(tile_, elements_.data()), {1, rows, results_}, row);
  }
}

void Reducer::add(const void* x, Stack stack, int64_t first_row) {
  contest_ != nullptr ? contest_(totals_.data(), rows_.data<int64_t>(), x, stack, first_row)
                      : fold_(totals_.data(), x, stack);
}

std::vector<Tensor> Reducer::totals() const {
  std::vector<Tensor> copies = {Tensor(identity_.dtype(), {results_}, totals_.data(), Memory::kHost).copy()};
  if (contest_ != nullptr)
    copies.push_back(Tensor(DType::kI64, {results_}, rows_.data(), Memory::kHost).copy());
  return copies;
}

void Reducer::add_totals(const std::vector<Tensor>& later) {
  if (contest_ == nullptr)
    return fold_kernel(kind_, identity_.dtype())(totals_.data(), later[0].data(), {1, 1, results_});
  constexpr int64_t kLater = -1;
  add(later[0].data(), {1, 1, results_}, kLater);
  auto* rows = rows_.data<int64_t>();
  for (int64_t i = 0; i < results_; ++i) {
    if (rows[i] == kLater) rows[i] = later[1].data<int64_t>()[i];
  }
}

void Reducer::finish(std::byte* to) const {
  if (contest_ != nullptr) {
    std::memcpy(to, rows_.data(), results_ * sizeof(int64_t));
  } else if (narrow_ != nullptr) {
    combine(narrow_, to, totals_.data(), nullptr, results_);
  } else {
    std::memcpy(to, totals_.data(), results_ * size_of(dtype_));
  }
}

std::optional<Operation> reduction_operation(const Instruction& instruction) {
  return Reducer::serves(instruction) ? std::optional(operation_of(instruction, reduce, true)) : std::nullopt;
}

}  // namespace dg::cpu
