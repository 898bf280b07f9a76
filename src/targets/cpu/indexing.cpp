// Scatters, and the instructions that turn coordinates into offsets and back.

#include "ir/ops/indexing.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>

#include "base/stop.hpp"
#include "base/threads.hpp"
#include "ir/faults.hpp"
#include "targets/cpu/blocks.hpp"
#include "targets/cpu/kernels.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/reader.hpp"

namespace dg::cpu {
namespace {

// Of every `stride`th index from `first` on.
void check_axis(const Instruction& instruction, const Tensor& indices, int64_t size, int64_t first = 0,
                int64_t stride = 1) {
  const auto* all = indices.data<int64_t>();
  const int64_t count = indices.count();
  // The sign bit is set by an index outside [-size, size).
  const auto sign_of = [size](int64_t index) { return size - 1 - (index ^ (index >> 63)); };
  int64_t signs = 0;
  if (stride == 1) {
    for (int64_t i = 0; i < count; ++i) signs |= sign_of(all[i]);
  } else {
    for (int64_t i = first; i < count; i += stride) signs |= sign_of(all[i]);
  }
  if (signs >= 0) return;
  IndexChecker check(size);
  for (int64_t i = first; i < count; i += stride) check(all[i]);
  check.throw_if_failed(instruction);
}

int64_t from_start(int64_t index, int64_t size) { return index + (index < 0 ? size : 0); }

Tensor stored_result(const Instruction& instruction, Frame& frame) {
  Tensor result = frame.allocate(instruction.result());
  frame.set(instruction.result(), result);
  return result;
}

void ravel(const Instruction& instruction, Frame& frame) {
  const Extents extents = frame.sizes.evaluate(instruction.as<op::Ravel>()->shape);
  const int64_t rank = std::ssize(extents);
  const Tensor coordinates = frame.tensor(instruction.inputs[0]);
  for (int64_t axis = 0; axis < rank; ++axis) check_axis(instruction, coordinates, extents[axis], axis, rank);
  const Tensor result = stored_result(instruction, frame);
  parallel_for(result.count(), rank, [&](int64_t begin, int64_t end) {
    const int64_t* next = coordinates.data<int64_t>() + (begin * rank);
    for (int64_t i = begin; i < end; ++i) {
      int64_t offset = 0;
      for (const int64_t size : extents) offset = (offset * size) + from_start(*next++, size);
      result.data<int64_t>()[i] = offset;
    }
  });
}

void unravel(const Instruction& instruction, Frame& frame) {
  const Extents extents = frame.sizes.evaluate(instruction.as<op::Unravel>()->shape);
  const int64_t rank = std::ssize(extents);
  const Tensor offsets = frame.tensor(instruction.inputs[0]);
  const Tensor result = stored_result(instruction, frame);
  parallel_for(rank > 0 ? offsets.count() : 0, 4 * rank, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      int64_t* coordinates = result.data<int64_t>() + (i * rank);
      int64_t rest = offsets.data<int64_t>()[i];
      for (int64_t axis = rank - 1; axis > 0; --axis) {
        const int64_t size = std::max<int64_t>(extents[axis], 1);
        coordinates[axis] = rest % size;
        rest /= size;
      }
      coordinates[0] = rest;
    }
  });
}

void locate(const Instruction& instruction, Frame& frame) {
  const op::Locate& op = *instruction.as<op::Locate>();
  const Extents extents = frame.sizes.evaluate(op.shape);
  const Tensor indices = frame.tensor(instruction.inputs[0]);
  const int64_t size = extents[op.axis];
  check_axis(instruction, indices, size);
  const Tensor result = stored_result(instruction, frame);
  if (result.count() == 0) return;
  Extents strides = strides_of(extents);
  const int64_t step = std::exchange(strides[op.axis], 0);
  const int64_t length = indices.extents().back();
  const Extents rows(indices.extents().begin(), indices.extents().end() - 1);
  parallel_for(result.count() / length, length, [&](int64_t begin, int64_t end) {
    Extents place = index_at(begin, rows);
    for (int64_t row = begin; row < end; ++row, next_index(place, rows)) {
      const int64_t first = std::inner_product(place.begin(), place.end(), strides.begin(), int64_t{0});
      const int64_t* from = indices.data<int64_t>() + (row * length);
      int64_t* to = result.data<int64_t>() + (row * length);
      const int64_t across = strides.back();
      for (int64_t i = 0; i < length; ++i) to[i] = first + (i * across) + (from_start(from[i], size) * step);
    }
  });
}

// Null for a plain scatter, and for a type that has none.
Kernel combining_kernel(const Instruction& scatter) {
  using Combine = op::Scatter::Combine;
  const Combine combine = scatter.as<op::Scatter>()->combine;
  if (combine == Combine::kReplace) return nullptr;
  constexpr std::array kSteps = {Fn::kAdd, Fn::kMul, Fn::kMin, Fn::kMax};
  return kernels().pointwise(kSteps.at(static_cast<size_t>(combine) - 1), scatter.result().dtype());
}

// Reads updates a tile at a time, and applies them in the order in which they are added. It serves one
// thread.
class Updater {
 public:
  Updater(const Instruction& scatter, const Frame& frame, const Tensor& result)
      : reader_(make_reader(scatter.inputs[2], frame)),
        kernel_(combining_kernel(scatter)),
        width_(size_of(result.dtype())),
        result_(result.data()) {}

  // Of at most a tile.
  void add(int64_t from, int64_t to, int64_t count) {
    if (tile_.count() + count > kTile) apply();
    tile_.add({from, count});
    targets_.push_back({to, count});
  }

  void apply() {
    if (targets_.empty()) return;
    check_stop();
    const auto* from = static_cast<const std::byte*>(reader_->read(tile_, buffer_.data()));
    for (const Run& target : targets_) {
      std::byte* to = result_ + (target.start * width_);
      kernel_ != nullptr ? combine(kernel_, to, to, from, target.count)
                         : copy_block(to, 0, from, {0, target.count}, width_);
      from += target.count * width_;
    }
    tile_.clear();
    targets_.clear();
  }

 private:
  std::unique_ptr<Reader> reader_;
  Kernel kernel_;
  size_t width_;
  std::byte* result_;
  Positions tile_;
  std::vector<Run> targets_;
  TileBuffer buffer_;
};

// Rows so short that a call of a kernel for each would take longer than its work.
template <class Combine>
void scatter_short_rows(const Instruction& scatter, const Frame& frame, const Tensor& indices,
                        const Tensor& result, const Combine& combine) {
  const int64_t rows = result.extent(0);
  const int64_t length = result.count() / rows;
  const std::unique_ptr<Reader> reader = make_reader(scatter.inputs[2], frame);
  const TileBuffer buffer;
  Positions tile;
  for (int64_t first = 0; first < indices.count(); first += kTile / length) {
    check_stop();
    const int64_t count = std::min(kTile / length, indices.count() - first);
    const auto* from =
        static_cast<const float*>(reader->read(tile.assign({first * length, count * length}), buffer.data()));
    for (const int64_t index : std::span(indices.data<int64_t>() + first, count)) {
      float* to = result.data<float>() + (from_start(index, rows) * length);
      if (length == 1) *to = combine(*to, *from);
      for (int64_t i = 0; i < length && length > 1; ++i) to[i] = combine(to[i], from[i]);
      from += length;
    }
  }
}

void scatter_short_rows(const Instruction& scatter, const Frame& frame, const Tensor& indices,
                        const Tensor& result) {
  using Combine = op::Scatter::Combine;
  const auto by = [&](auto combine) { scatter_short_rows(scatter, frame, indices, result, combine); };
  switch (scatter.as<op::Scatter>()->combine) {
    case Combine::kReplace:
      return by([](float /*a*/, float b) { return b; });
    case Combine::kAdd:
      return by([](float a, float b) { return a + b; });
    case Combine::kMul:
      return by([](float a, float b) { return a * b; });
    case Combine::kMin:
      return by([](float a, float b) { return std::isnan(b) ? b : std::min(a, b); });
    case Combine::kMax:
      return by([](float a, float b) { return std::isnan(b) ? b : std::max(a, b); });
  }
}

// Each thread owns a range of the result's rows, and computes only the updates of those.
void scatter(const Instruction& instruction, Frame& frame) {
  const Tensor data = frame.tensor(instruction.inputs[0]);
  const Tensor indices = frame.tensor(instruction.inputs[1]);
  const Tensor result = stored_result(instruction, frame);
  const size_t width = size_of(result.dtype());
  parallel_for(result.count(), 1, [&](int64_t begin, int64_t end) {
    std::memcpy(result.data() + (begin * width), data.data() + (begin * width), (end - begin) * width);
  });
  const int64_t rows = result.extent(0);
  const int64_t length = product(result.extents(), 1);
  if (indices.count() == 0 || length == 0) return;
  check_axis(instruction, indices, rows);
  if (length < 8 && result.dtype() == DType::kF32)
    return scatter_short_rows(instruction, frame, indices, result);
  // Every owner reads all the indices, which only long rows repay.
  const int64_t owners = std::clamp<int64_t>(length / 4, 1, thread_count());
  parallel_for(owners, indices.count() * length / owners, [&](int64_t begin, int64_t end) {
    const int64_t low = rows * begin / owners;
    const int64_t high = rows * end / owners;
    Updater updater(instruction, frame, result);
    for (int64_t i = 0; i < indices.count(); ++i) {
      const int64_t row = from_start(indices.data<int64_t>()[i], rows);
      if (row < low || row >= high) continue;
      for (int64_t at = 0; at < length; at += kTile)
        updater.add((i * length) + at, (row * length) + at, std::min(kTile, length - at));
    }
    updater.apply();
  });
}

}  // namespace

void check_indices(const Instruction& gather, const Tensor& indices, const SizeValues& sizes) {
  const int64_t axis = gather.as<op::Gather>()->axis;
  const Shape& data = gather.inputs[0].shape();
  for (int64_t other = 0; other < std::ssize(data); ++other) {
    if (other != axis && sizes.evaluate(data[other]) == 0) return;
  }
  check_axis(gather, indices, sizes.evaluate(data[axis]));
}

std::optional<Operation> indexing_operation(const Instruction& instruction) {
  if (instruction.as<op::Ravel>()) return operation_of(instruction, ravel, false);
  if (instruction.as<op::Unravel>()) return operation_of(instruction, unravel, false);
  if (instruction.as<op::Locate>()) return operation_of(instruction, locate, false);
  const auto* op = instruction.as<op::Scatter>();
  if (op == nullptr ||
      (op->combine != op::Scatter::Combine::kReplace && combining_kernel(instruction) == nullptr))
    return std::nullopt;
  Operation operation = operation_of(instruction, scatter, true);
  operation.stored_inputs = 2;
  return operation;
}

}  // namespace dg::cpu
