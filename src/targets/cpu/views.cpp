#include "targets/cpu/views.hpp"

#include <algorithm>

#include "ir/faults.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"

namespace dg::cpu {
namespace {

// How many of position, position + step, ... lie in [0, extent), given that the first does.
int64_t steps_inside(int64_t position, int64_t step, int64_t extent) {
  if (step == 0) return kUnbounded;
  if (step == 1) return extent - position;
  return 1 + (step > 0 ? (extent - 1 - position) / step : position / -step);
}

// An axis of a view, and how far one step along it moves in the source and in a gather's indices.
struct Axis {
  int64_t extent;
  int64_t stride;
  int64_t index_stride = 0;
};

// Where a view's elements lie in its source. With indices, the one at that place picks a row to add.
struct Addressing {
  std::vector<Axis> axes;
  int64_t offset = 0;
  const int64_t* indices = nullptr;
  int64_t rows = 0;
  int64_t row_size = 0;
};

// Fewer, longer axes make longer runs.
std::vector<Axis> merged(const std::vector<Axis>& axes) {
  std::vector<Axis> fewer = {{1, 0}};
  for (const Axis& axis : axes) {
    Axis& last = fewer.back();
    if (axis.extent == 1) continue;
    if (last.extent == 1 ||
        (last.stride == axis.stride * axis.extent && last.index_stride == axis.index_stride * axis.extent)) {
      last = {last.extent * axis.extent, axis.stride, axis.index_stride};
    } else {
      fewer.push_back(axis);
    }
  }
  return fewer;
}

class Strided : public Reader {
 public:
  Strided(std::unique_ptr<Reader> source, Addressing addressing)
      : source_(std::move(source)), view_(std::move(addressing)) {
    view_.axes = merged(view_.axes);
    coordinates_.resize(view_.axes.size());
  }

  const void* read(const Positions& at, void* buffer) override {
    in_source_.clear();
    for (const Run& run : at.runs()) translate(run);
    return source_->read(in_source_, buffer);
  }

 private:
  // Cuts the run into pieces that each follow one axis: the outermost that its stride moves along alone.
  void translate(Run run) {
    size_t along = view_.axes.size() - 1;
    int64_t step = run.stride;
    while (along > 0 && step != 1 && step % view_.axes[along].extent == 0) step /= view_.axes[along--].extent;
    locate(run.start);
    while (true) {
      const int64_t count =
          std::min(run.count, steps_inside(coordinates_[along], step, view_.axes[along].extent));
      const int64_t repeats =
          step == 1 && count == view_.axes[along].extent ? whole_pieces(along, run.count) : 1;
      add_pieces(along, step, count, repeats);
      run = {run.start + (repeats * count * run.stride), run.count - (repeats * count), run.stride};
      if (run.count == 0) return;
      if (step == 1) {
        carry(along);
      } else {
        locate(run.start);
      }
    }
  }

  void locate(int64_t position) {
    for (size_t axis = view_.axes.size() - 1; axis > 0; --axis) {
      coordinates_[axis] = position % view_.axes[axis].extent;
      position /= view_.axes[axis].extent;
    }
    coordinates_[0] = position;
  }

  // Moves on from the end of an axis, with no division.
  void carry(size_t axis) {
    do {
      coordinates_[axis--] = 0;
    } while (++coordinates_[axis] == view_.axes[axis].extent);
  }

  // How many pieces in a row span the whole axis, and differ only in the coordinate before it.
  int64_t whole_pieces(size_t along, int64_t elements) const {
    if (along == 0) return 1;
    return std::min(elements / view_.axes[along].extent,
                    view_.axes[along - 1].extent - coordinates_[along - 1]);
  }

  void add_pieces(size_t along, int64_t step, int64_t count, int64_t repeats) {
    int64_t start = view_.offset;
    int64_t index = 0;
    for (size_t axis = 0; axis < view_.axes.size(); ++axis) {
      start += coordinates_[axis] * view_.axes[axis].stride;
      index += coordinates_[axis] * view_.axes[axis].index_stride;
    }
    const int64_t stride = step * view_.axes[along].stride;
    const int64_t index_stride = step * view_.axes[along].index_stride;
    while (true) {
      if (index_stride == 0) {
        in_source_.add({start + row_offset(index), count, stride});
      } else {
        for (int64_t i = 0; i < count; ++i)
          in_source_.add({start + (i * stride) + row_offset(index + (i * index_stride)), 1});
      }
      if (--repeats == 0) return;
      start += view_.axes[along - 1].stride;
      index += view_.axes[along - 1].index_stride;
      ++coordinates_[along - 1];
    }
  }

  int64_t row_offset(int64_t index) const {
    if (view_.indices == nullptr) return 0;
    const int64_t row = view_.indices[index];
    return (row < 0 ? row + view_.rows : row) * view_.row_size;
  }

  std::unique_ptr<Reader> source_;
  Addressing view_;
  Extents coordinates_;
  Positions in_source_;
};

// A view in which a short row stands many times in a row, as a bias does under a broadcast. A stretch of the
// repeats is kept, so that most tiles need no copying.
class Repeating : public Reader {
 public:
  static bool suits(const Addressing& view) {
    const std::vector<Axis> axes = merged(view.axes);
    if (view.indices != nullptr || axes.size() < 2) return false;
    const Axis& repeats = axes[axes.size() - 2];
    return repeats.stride == 0 && axes.back().extent <= kTile &&
           repeats.extent * axes.back().extent >= 8 * kTile;
  }

  Repeating(std::unique_ptr<Reader> source, const Addressing& view, DType dtype)
      : plain_(std::move(source), view), stretch_(dtype, {2 * kTile}), width_(size_of(dtype)) {
    const std::vector<Axis> axes = merged(view.axes);
    row_ = axes.back().extent;
    span_ = row_ * axes[axes.size() - 2].extent;
  }

  const void* read(const Positions& at, void* buffer) override {
    if (at.runs().size() != 1) return plain_.read(at, buffer);
    const Run& run = at.runs()[0];
    const int64_t first = run.start - (run.start % span_);
    // Filling the stretch would not repay scattered reads.
    if (run.stride != 1 || run.count < kTile / 2 || run.start + run.count > first + span_)
      return plain_.read(at, buffer);
    if (first != kept_from_) {
      for (const int64_t half : {int64_t{0}, kTile})
        plain_.read_into(Positions().assign({first + half, kTile}), stretch_.data() + (half * width_),
                         width_);
      kept_from_ = first;
    }
    return stretch_.data() + (run.start % row_ * width_);
  }

 private:
  Strided plain_;
  Tensor stretch_;
  size_t width_;
  int64_t row_;
  int64_t span_;  // of all the repeats of one row
  int64_t kept_from_ = -1;
};

Addressing gather_addressing(const op::Gather& gather, const Extents& data, const Tensor& indices) {
  const int64_t row_size = product(data, gather.axis + 1);
  const int64_t picks = product(indices.extents(), gather.batch);
  return {.axes = {{product(data, 0, gather.batch), product(data, gather.batch), picks},
                   {product(data, gather.batch, gather.axis), product(data, gather.axis)},
                   {picks, 0, 1},
                   {row_size, 1}},
          .indices = indices.data<int64_t>(),
          .rows = data[gather.axis],
          .row_size = row_size};
}

Addressing addressing_of(const Instruction& instruction, const Frame& frame) {
  const Extents source = frame.extents(instruction.inputs[0]);
  if (const auto* gather = instruction.as<op::Gather>()) {
    return gather_addressing(*gather, source, frame.tensor(instruction.inputs[1]));
  }
  const Extents strides = strides_of(source);
  const Extents extents = frame.extents(instruction.result());
  const auto* transpose = instruction.as<op::Transpose>();
  Addressing view;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const size_t from = transpose != nullptr ? transpose->permutation[axis] : axis;
    view.axes.push_back({extents[axis], source[from] == 1 ? 0 : strides[from]});
  }
  if (const auto* slice = instruction.as<op::Slice>()) {
    view.offset = frame.sizes.evaluate(slice->start) * strides[slice->axis];
    if (extents[slice->axis] > 1) view.axes[slice->axis].stride *= slice->step;
  }
  return view;
}

// Sees the result as rows, of which each part fills some columns, and reads each part once for a tile.
class Joined : public Reader {
 public:
  Joined(const Instruction& concat, const Frame& frame) : width_(size_of(concat.types[0].dtype)) {
    for (const Value& input : concat.inputs) {
      const int64_t columns = product(frame.extents(input), concat.as<op::Concat>()->axis);
      if (columns > 0) parts_.push_back({make_reader(input, frame), columns_, columns});
      columns_ += columns;
    }
  }

  const void* read(const Positions& at, void* buffer) override {
    int64_t done = 0;
    for (const Run& run : at.runs()) {
      distribute(run, done);
      done += run.count;
    }
    for (Part& part : parts_) {
      if (part.at.count() > 0) deliver(part, static_cast<std::byte*>(buffer));
    }
    return buffer;
  }

 private:
  struct Part {
    std::unique_ptr<Reader> reader;
    int64_t first_column;
    int64_t columns;
    Positions at;
    Positions in_tile;
  };

  void distribute(Run run, int64_t in_tile) {
    const bool down_a_column = run.stride % columns_ == 0;
    while (run.count > 0) {
      const int64_t row = run.start / columns_;
      int64_t column = run.start % columns_;
      Part& part = *(std::ranges::upper_bound(parts_, column, {}, &Part::first_column) - 1);
      column -= part.first_column;
      const int64_t count =
          std::min(run.count, steps_inside(column, down_a_column ? 0 : run.stride, part.columns));
      part.at.add({(row * part.columns) + column, count,
                   down_a_column ? run.stride / columns_ * part.columns : run.stride});
      part.in_tile.add({in_tile, count});
      in_tile += count;
      run = {run.start + (count * run.stride), run.count - count, run.stride};
    }
  }

  void deliver(Part& part, std::byte* tile) {
    const Run& first = part.in_tile.runs()[0];
    if (first.count == part.at.count() && first.stride == 1) {
      part.reader->read_into(part.at, tile + (first.start * width_), width_);
    } else {
      const auto* from = static_cast<const std::byte*>(part.reader->read(part.at, buffer_.data()));
      for (const Run& run : part.in_tile.runs()) {
        spread_out(from, run, tile, width_);
        from += run.count * width_;
      }
    }
    part.at.clear();
    part.in_tile.clear();
  }

  size_t width_;
  int64_t columns_ = 0;
  std::vector<Part> parts_;
  TileBuffer buffer_;
};

}  // namespace

bool is_view(const Instruction& instruction) {
  return instruction.as<op::Transpose>() || instruction.as<op::Broadcast>() || instruction.as<op::Slice>() ||
         instruction.as<op::Gather>() || instruction.as<op::Concat>();
}

std::unique_ptr<Reader> make_view(const Instruction& instruction, const Frame& frame) {
  if (instruction.as<op::Concat>()) return std::make_unique<Joined>(instruction, frame);
  std::unique_ptr<Reader> source = make_reader(instruction.inputs[0], frame);
  const Addressing view = addressing_of(instruction, frame);
  if (Repeating::suits(view))
    return std::make_unique<Repeating>(std::move(source), view, instruction.result().dtype());
  return std::make_unique<Strided>(std::move(source), view);
}

void check_indices(const Instruction& gather, const Tensor& indices, const SizeValues& sizes) {
  IndexChecker check(sizes.evaluate(gather.inputs[0].dim(gather.as<op::Gather>()->axis)));
  for (const int64_t index : std::span(indices.data<int64_t>(), indices.count())) check(index);
  check.throw_if_failed(gather);
}

}  // namespace dg::cpu
