#pragma once

#include <absl/container/flat_hash_map.h>

#include <bit>
#include <vector>

#include "ir/dim_values.hpp"
#include "ir/module.hpp"

namespace dg::cpu {

// The elements of a value from position `first` on.
struct Slab {
  const std::byte* data = nullptr;
  int64_t first = 0;
};

// Abseil's own hash takes longer than the rest of a look-up.
struct ValueHash {
  size_t operator()(Value value) const {
    return std::rotl(std::hash<Value>()(value) * 0x9e3779b97f4a7c15, 32);
  }
};

template <class T>
using ValueMap = absl::flat_hash_map<Value, T, ValueHash>;

class KeptReaders;
class Recycler;

// The stored values and the sizes of one run of a module.
class Frame {
 public:
  // Where in the arena each value goes. Those that are not listed get memory of their own.
  using Places = ValueMap<std::byte*>;
  // What each parameter of a region, or of an attention's sub-module, stands for.
  using Arguments = ValueMap<Value>;

  Frame(SizeValues& sizes, const Places& places, const Arguments& arguments)
      : sizes(sizes), places_(places), arguments_(arguments) {}

  // For one thread, which sees all of this frame and may add values of its own.
  Frame inner() const;

  Extents extents(Value value) const { return sizes.evaluate(value.shape()); }
  int64_t count(Value value) const { return element_count(extents(value)); }

  // Null if the value is not stored, or not yet. A constant always is.
  const Tensor* find(Value value) const;
  // Of a value that is stored, or is a reshape of one that is, or a parameter that stands for one.
  Tensor tensor(Value value) const;
  std::vector<Tensor> tensors(const Values& values) const;

  // Memory for the value, which counts as stored once it is `set`.
  Tensor allocate(Value value) const;
  void set(Value value, Tensor tensor) { stored_.insert_or_assign(value, std::move(tensor)); }
  // The same for a frame that outlives the tensor, and so must not keep its memory alive.
  void lend(Value value, const Tensor& tensor) {
    Tensor& own = stored_[value];
    if (own.data() != tensor.data() || own.extents() != tensor.extents())
      own = {tensor.dtype(), tensor.extents(), tensor.data(), Memory::kHost};
  }
  // The value is then no longer stored.
  Tensor take(Value value);
  void reserve(size_t values) { stored_.reserve(values); }
  void release(Value value) { stored_.erase(value); }

  // Readers that are made from now on find the value in `slab`, which may move between their reads.
  void hold(Value value, const Slab* slab) { held_[value] = slab; }
  const Slab* slab_of(Value value) const;
  bool is_at_hand(Value value) const { return find(value) != nullptr || slab_of(value) != nullptr; }

  Value argument_of(Value parameter) const { return arguments_.at(parameter); }

  // Runs the reference evaluation of an instruction whose inputs are stored.
  void evaluate(const Instruction& instruction);

  SizeValues& sizes;
  KeptReaders* kept = nullptr;   // those of the step that is running
  Recycler* recycler = nullptr;  // null only in a frame that is kept

 private:
  const Places& places_;
  const Arguments& arguments_;
  const Frame* outer_ = nullptr;
  ValueMap<Tensor> stored_;
  ValueMap<const Slab*> held_;
};

// The coordinates of a row-major position.
Extents index_at(int64_t position, const Extents& extents);

// The product of the extents from axis `first` up to, but not including, `last`.
int64_t product(const Extents& extents, int64_t first, int64_t last = kUnbounded);

}  // namespace dg::cpu
