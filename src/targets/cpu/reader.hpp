#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "targets/cpu/frame.hpp"

// Fused loops without a compiler. A value that is not stored is computed when its elements are asked for, a
// tile at a time: views translate the positions on the way down, and kernels run on the way back up.
namespace dg::cpu {

// The most elements that one read takes. A few dozen tiles fit the first two levels of cache.
inline constexpr int64_t kTile = 1024;

// The row-major positions start, start + stride, ...
struct Run {
  int64_t start;
  int64_t count;
  int64_t stride = 1;
};

class Positions {
 public:
  // Joins the run to the last one if it carries on from it.
  inline void add(Run run);
  void clear() {
    runs_.clear();
    count_ = 0;
  }
  // Inline and field by field: a wider copy would wait until all the stores of the last tile had ended.
  [[gnu::always_inline]] const Positions& assign(Run run) {
    if (runs_.size() != 1) runs_.resize(1);
    runs_[0].start = run.start;
    runs_[0].count = count_ = run.count;
    runs_[0].stride = run.count == 1 ? 1 : run.stride;
    return *this;
  }

  const std::vector<Run>& runs() const { return runs_; }
  int64_t count() const { return count_; }

 private:
  std::vector<Run> runs_;
  int64_t count_ = 0;
};

[[gnu::always_inline]] inline void Positions::add(Run run) {
  count_ += run.count;
  if (run.count == 1) run.stride = 1;
  if (!runs_.empty()) {
    Run& last = runs_.back();
    const int64_t stride = last.count == 1 ? run.start - last.start : last.stride;
    if (run.start == last.start + (last.count * stride) && (run.count == 1 || run.stride == stride)) {
      last = {last.start, last.count + run.count, stride};
      return;
    }
  }
  runs_.emplace_back() = run;
}

// Calls `visit` with the number and the value of each position.
template <class Visit>
void for_each_position(const Positions& positions, const Visit& visit) {
  int64_t number = 0;
  for (const Run& run : positions.runs()) {
    for (int64_t i = 0; i < run.count; ++i) visit(number++, run.start + (i * run.stride));
  }
}

// Serves one thread.
class Reader {
 public:
  virtual ~Reader() = default;

  // Gives the elements at those positions, in `buffer` or, if they are at hand, wherever they lie.
  virtual const void* read(const Positions& at, void* buffer) = 0;
  // The same, but always in `buffer`.
  void read_into(const Positions& at, void* buffer, size_t width);
  // Copies any number of positions in a row, from `begin` on, to `to`.
  void read_range(int64_t begin, int64_t end, std::byte* to, size_t width);
  // Turns to another run, in which the same values are stored and have the same sizes.
  virtual void rebind(const Frame& frame) = 0;
  // Null unless the elements lie in memory.
  virtual const Slab* slab() const { return nullptr; }
  // The positions form rows of this length, each of which repeats one element.
  virtual int64_t repeats() const { return 1; }

 protected:
  // One that only copies from memory needs no buffers of its own, and may take more than a tile.
  virtual int64_t longest_range() const { return kTile; }

 private:
  Positions range_;
};

// Room for a tile of any type.
class TileBuffer {
 public:
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(room_.get() + (-reinterpret_cast<uintptr_t>(room_.get()) % kAlignment));
  }

 private:
  static constexpr size_t kAlignment = 64;

  std::unique_ptr<std::byte[]> room_ = std::make_unique_for_overwrite<std::byte[]>((kTile * 8) + kAlignment);
};

// Whether a reader can compute the instruction's result from readers of its inputs. The indices of a gather
// are the exception: they must be stored, and have been checked.
bool is_fusable(const Instruction& instruction);

// The value whose bytes this one has, as far back as the first that is at hand.
Value skip_reshapes(Value value, const Frame& frame);

std::unique_ptr<Reader> make_reader(Value value, const Frame& frame);

// A small value's reader takes longer to make than to run, so a step keeps it while its sizes stay the same.
class KeptReaders {
 public:
  // For the thread that is about to run the step.
  void open(Extents sizes);
  // Of a value that has so many elements.
  std::shared_ptr<Reader> get(Value value, int64_t count, const Frame& frame);

 private:
  std::thread::id owner_;
  Extents sizes_;
  std::vector<std::pair<Value, std::shared_ptr<Reader>>> readers_;
};

}  // namespace dg::cpu
