#include "targets/cpu/views.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "targets/cpu/blocks.hpp"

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
  Value index_value;
  std::shared_ptr<Extents> table;  // holds the indices, if no value does
};

// Fewer, longer axes make longer runs.
std::vector<Axis> merged(const std::vector<Axis>& axes) {
  std::vector<Axis> fewer;
  fewer.reserve(axes.size() + 1);
  fewer.push_back({1, 0});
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

// A block spans two axes, so where the last few are all short they become one, with a table of its offsets.
void tabulate_short_axes(Addressing& view) {
  constexpr int64_t kShortBlock = 32;
  std::vector<Axis>& axes = view.axes;
  if (axes.size() < 3 || axes.back().extent * axes[axes.size() - 2].extent > kShortBlock) return;
  Extents offsets = {0};
  while (axes.size() > 1 && std::ssize(offsets) * axes.back().extent <= 2 * kShortBlock) {
    const size_t inner = offsets.size();
    for (size_t i = inner; i < inner * axes.back().extent; ++i)
      offsets.push_back(offsets[i - inner] + axes.back().stride);
    axes.pop_back();
  }
  axes.push_back({std::ssize(offsets), 0, 1});
  view.table = std::make_shared<Extents>(std::move(offsets));
  view.indices = view.table->data();
  view.row_size = 1;
}

// Reads blocks of a source, and puts them one after another. A source in memory is copied from at once.
// Any other is asked for long runs and for no element twice, and then its answer is put in order.
class BlockReader {
 public:
  BlockReader(std::unique_ptr<Reader> source, DType dtype)
      : source_(std::move(source)), slab_(source_->slab()), width_(size_of(dtype)) {}

  void rebind(const Frame& frame) { source_->rebind(frame); }

  bool is_in_memory() const { return slab_ != nullptr; }

  void begin(void* buffer) {
    next_ = buffer_ = static_cast<std::byte*>(buffer);
    wanted_.clear();
    in_answer_.clear();
    is_in_order_ = true;
  }

  void add(Block block) {
    if (slab_ == nullptr) return ask_for(block);
    block.start -= slab_->first;
    copy_block(next_, block.count, slab_->data, block, width_);
    next_ += block.count * block.repeats * width_;
  }

  void add(Block block, const Picks& picks) {
    if (slab_ != nullptr) {
      block.start -= slab_->first;
      copy_picked(next_, slab_->data, block, picks, width_);
      next_ += block.count * block.repeats * width_;
      return;
    }
    in_answer_.push_back({wanted_.count(), block.count * block.repeats});
    const int64_t piece = picks.stride == 0 ? block.count : 1;
    for (int64_t row = 0; row < block.repeats; ++row) {
      for (int64_t i = 0; i < block.count; i += piece) {
        const int64_t offset = picks.offset((row * picks.step) + (i * picks.stride));
        wanted_.add({block.start + (row * block.step) + (i * block.stride) + offset, piece, block.stride});
      }
    }
  }

  const void* finish() {
    if (slab_ != nullptr) return buffer_;
    if (is_in_order_) return source_->read(wanted_, buffer_);
    if (!answer_) answer_.emplace();
    const void* answer = source_->read(wanted_, answer_->data());
    for (const Block& block : in_answer_) {
      copy_block(next_, block.count, answer, block, width_);
      next_ += block.count * block.repeats * width_;
    }
    return buffer_;
  }

  // Null unless the source lies in memory.
  const void* address_of(int64_t position) const {
    return slab_ != nullptr ? slab_->data + ((position - slab_->first) * width_) : nullptr;
  }

 private:
  void ask_for(const Block& block) {
    constexpr int64_t kShortRow = 8;
    const int64_t first = wanted_.count();
    const int64_t rows = block.step == 0 ? 1 : block.repeats;
    const int64_t columns = block.stride == 0 ? 1 : block.count;
    const bool by_columns = columns <= kShortRow && rows > columns;
    if (by_columns) {
      for (int64_t i = 0; i < columns; ++i) wanted_.add({block.start + (i * block.stride), rows, block.step});
    } else {
      for (int64_t i = 0; i < rows; ++i) wanted_.add({block.start + (i * block.step), columns, block.stride});
    }
    const int64_t stride = by_columns ? rows : 1;
    const int64_t step = by_columns ? 1 : columns;
    in_answer_.push_back({first, block.count, columns > 1 ? stride : 0, block.repeats, rows > 1 ? step : 0});
    is_in_order_ &= rows == block.repeats && columns == block.count && (!by_columns || columns == 1);
  }

  std::unique_ptr<Reader> source_;
  const Slab* slab_;
  size_t width_;
  std::byte* buffer_ = nullptr;
  std::byte* next_ = nullptr;
  Positions wanted_;
  std::vector<Block> in_answer_;
  bool is_in_order_ = true;
  std::optional<TileBuffer> answer_;
};

class Strided : public Reader {
 public:
  // The axes have been merged.
  Strided(std::unique_ptr<Reader> source, Addressing addressing, DType dtype)
      : blocks_(std::move(source), dtype),
        view_(std::move(addressing)),
        coordinates_(view_.axes.size()),
        width_(size_of(dtype)) {}

  void rebind(const Frame& frame) override {
    blocks_.rebind(frame);
    if (view_.index_value)
      view_.indices = frame.find(skip_reshapes(view_.index_value, frame))->data<int64_t>();
  }

  const void* read(const Positions& at, void* buffer) override {
    if (const void* elements = at.runs().size() == 1 ? in_place(at.runs()[0]) : nullptr) return elements;
    blocks_.begin(buffer);
    for (const Run& run : at.runs()) translate(run);
    return blocks_.finish();
  }

  int64_t repeats() const override {
    const Axis& last = view_.axes.back();
    return last.stride == 0 && last.index_stride == 0 ? last.extent : 1;
  }

 protected:
  int64_t longest_range() const override { return blocks_.is_in_memory() ? 4 * kTile : kTile; }

 private:
  // Null unless the elements lie side by side in memory, or are all one that does.
  const void* in_place(const Run& run) {
    const Axis& last = view_.axes.back();
    const bool repeats = last.stride == 0 && last.extent >= 2 * kTile && run.count <= kTile;
    if (run.stride != 1 || (last.stride != 1 && !repeats) || last.index_stride != 0 ||
        run.count > last.extent)
      return nullptr;
    locate(run.start);
    if (coordinates_.back() + run.count > last.extent) return nullptr;
    const auto [start, index] = offsets();
    const void* first =
        blocks_.address_of(start + (view_.indices != nullptr ? picks_from(index).offset(0) : 0));
    return repeats && first != nullptr ? copies_of(first, run.count) : first;
  }

  // One filling serves all the tiles of a long row.
  const void* copies_of(const void* element, int64_t count) {
    if (!copies_) copies_.emplace();
    if (count > copied_ || std::memcmp(copies_->data(), element, width_) != 0) {
      copy_block(copies_->data(), count, element, {0, count, 0}, width_);
      copied_ = count;
    }
    return copies_->data();
  }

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

  // Of the coordinates, in the source and among the indices.
  std::pair<int64_t, int64_t> offsets() const {
    int64_t start = view_.offset;
    int64_t index = 0;
    for (size_t axis = 0; axis < view_.axes.size(); ++axis) {
      start += coordinates_[axis] * view_.axes[axis].stride;
      index += coordinates_[axis] * view_.axes[axis].index_stride;
    }
    return {start, index};
  }

  Picks picks_from(int64_t index) const { return {view_.indices + index, view_.rows, view_.row_size}; }

  void add_pieces(size_t along, int64_t step, int64_t count, int64_t repeats) {
    const auto [start, index] = offsets();
    const Axis& inner = view_.axes[along];
    const Axis outer = repeats > 1 ? view_.axes[along - 1] : Axis{1, 0};
    const Block block = {start, count, step * inner.stride, repeats, outer.stride};
    if (repeats > 1) coordinates_[along - 1] += repeats - 1;
    if (view_.indices == nullptr) return blocks_.add(block);
    Picks picks = picks_from(index);
    picks.stride = step * inner.index_stride;
    picks.step = outer.index_stride;
    blocks_.add(block, picks);
  }

  BlockReader blocks_;
  Addressing view_;
  Extents coordinates_;
  size_t width_;
  std::optional<TileBuffer> copies_;
  int64_t copied_ = 0;
};

// A view in which a short row stands many times in a row, as a bias does under a broadcast. A stretch of the
// repeats is kept, so that most tiles need no copying.
class Repeating : public Reader {
 public:
  static bool suits(const Addressing& view) {
    const std::vector<Axis>& axes = view.axes;
    if (view.indices != nullptr || axes.size() < 2) return false;
    const Axis& repeats = axes[axes.size() - 2];
    const int64_t row = axes.back().extent;
    return repeats.stride == 0 && row <= 4 * kTile && repeats.extent * row >= 4 * (row + kTile);
  }

  Repeating(std::unique_ptr<Reader> source, const Addressing& view, DType dtype)
      : plain_(std::move(source), view, dtype),
        width_(size_of(dtype)),
        row_(view.axes.back().extent),
        span_(row_ * view.axes[view.axes.size() - 2].extent),
        stretch_(dtype, {row_ + kTile}) {}

  void rebind(const Frame& frame) override {
    plain_.rebind(frame);
    kept_from_ = -1;
  }

  const void* read(const Positions& at, void* buffer) override {
    if (at.runs().size() != 1) return plain_.read(at, buffer);
    const Run& run = at.runs()[0];
    const int64_t first = run.start - (run.start % span_);
    // Filling the stretch would not repay scattered reads.
    if (run.stride != 1 || run.count < kTile / 2 || run.start + run.count > first + span_)
      return plain_.read(at, buffer);
    if (first != kept_from_) {
      plain_.read_range(first, first + stretch_.count(), stretch_.data(), width_);
      kept_from_ = first;
    }
    return stretch_.data() + (run.start % row_ * width_);
  }

 private:
  Strided plain_;
  size_t width_;
  int64_t row_;
  int64_t span_;  // of all the repeats of one row
  Tensor stretch_;
  int64_t kept_from_ = -1;
};

Addressing gather_addressing(const op::Gather& gather, const Extents& data, Value index_value,
                             const Frame& frame) {
  const Tensor indices = frame.tensor(index_value);
  const int64_t row_size = product(data, gather.axis + 1);
  const int64_t picks = product(indices.extents(), gather.batch);
  return {.axes = {{product(data, 0, gather.batch), product(data, gather.batch), picks},
                   {product(data, gather.batch, gather.axis), product(data, gather.axis)},
                   {picks, 0, 1},
                   {row_size, 1}},
          .indices = indices.data<int64_t>(),
          .rows = data[gather.axis],
          .row_size = row_size,
          .index_value = index_value};
}

Addressing addressing_of(const Instruction& instruction, const Frame& frame) {
  const Extents source = frame.extents(instruction.inputs[0]);
  if (const auto* gather = instruction.as<op::Gather>()) {
    return gather_addressing(*gather, source, instruction.inputs[1], frame);
  }
  const Extents strides = strides_of(source);
  const Extents extents = frame.extents(instruction.result());
  const auto* transpose = instruction.as<op::Transpose>();
  Addressing view;
  view.axes.reserve(extents.size());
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

  void rebind(const Frame& frame) override {
    for (Part& part : parts_) {
      part.reader->rebind(frame);
      // A failed read may have left them.
      part.at.clear();
      part.in_tile.clear();
    }
  }

  const void* read(const Positions& at, void* buffer) override {
    int64_t done = 0;
    for (Run run : at.runs()) {
      if (run.stride == 1 && run.count >= kLeastRows * columns_) {
        const int64_t row = (run.start + columns_ - 1) / columns_;
        const int64_t before = (row * columns_) - run.start;
        const int64_t rows = (run.count - before) / columns_;
        distribute({run.start, before}, done);
        read_rows(row, rows, static_cast<std::byte*>(buffer) + ((done + before) * width_));
        const int64_t taken = before + (rows * columns_);
        run = {run.start + taken, run.count - taken};
        done += taken;
      }
      distribute(run, done);
      done += run.count;
    }
    for (Part& part : parts_) {
      if (part.at.count() > 0) deliver(part, static_cast<std::byte*>(buffer));
    }
    return buffer;
  }

 private:
  // So many rows in one run are taken as a block of each part.
  static constexpr int64_t kLeastRows = 4;

  struct Part {
    std::unique_ptr<Reader> reader;
    int64_t first_column;
    int64_t columns;
    Positions at;
    Positions in_tile;
  };

  void read_rows(int64_t first, int64_t rows, std::byte* to) {
    for (const Part& part : parts_) {
      const void* from =
          part.reader->read(rows_.assign({first * part.columns, rows * part.columns}), buffer_.data());
      copy_block(to + (part.first_column * width_), columns_, from, {0, part.columns, 1, rows, part.columns},
                 width_);
    }
  }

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
        const Block block = run.stride == 1 ? Block{0, run.count} : Block{0, 1, 1, run.count, 1};
        copy_block(tile + (run.start * width_), run.stride, from, block, width_);
        from += run.count * width_;
      }
    }
    part.at.clear();
    part.in_tile.clear();
  }

  size_t width_;
  int64_t columns_ = 0;
  std::vector<Part> parts_;
  Positions rows_;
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
  Addressing view = addressing_of(instruction, frame);
  view.axes = merged(view.axes);
  const DType dtype = instruction.result().dtype();
  if (Repeating::suits(view)) return std::make_unique<Repeating>(std::move(source), view, dtype);
  if (view.indices == nullptr && source->slab() != nullptr) tabulate_short_axes(view);
  return std::make_unique<Strided>(std::move(source), std::move(view), dtype);
}

}  // namespace dg::cpu
