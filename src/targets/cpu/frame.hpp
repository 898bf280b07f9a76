#pragma once

#include <unordered_map>
#include <vector>

#include "ir/dim_values.hpp"
#include "ir/module.hpp"

namespace dg::cpu {

// The stored values and the sizes of one run of a module.
class Frame {
 public:
  // Where in the arena each value goes. Those that are not listed get memory of their own.
  using Places = std::unordered_map<Value, std::byte*>;

  Frame(SizeValues& sizes, const Places& places) : sizes(sizes), places_(places) {}

  Extents extents(Value value) const { return sizes.evaluate(value.shape()); }
  int64_t count(Value value) const { return element_count(extents(value)); }

  // Null if the value is not stored, or not yet.
  const Tensor* find(Value value) const;
  // Of a value that is stored, or is a reshape of one that is.
  Tensor tensor(Value value) const;
  std::vector<Tensor> tensors(const Values& values) const;

  // Memory for the value, which counts as stored once it is `set`.
  Tensor allocate(Value value) const;
  void set(Value value, Tensor tensor) { stored_[value] = std::move(tensor); }
  void release(Value value) { stored_.erase(value); }

  // Runs the reference evaluation of an instruction whose inputs are stored.
  void evaluate(const Instruction& instruction);

  SizeValues& sizes;

 private:
  const Places& places_;
  std::unordered_map<Value, Tensor> stored_;
};

// The product of the extents from axis `first` up to, but not including, `last`.
int64_t product(const Extents& extents, int64_t first, int64_t last = kUnbounded);

}  // namespace dg::cpu
