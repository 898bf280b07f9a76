#include "targets/cpu/frame.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "ir/evaluate.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "targets/cpu/recycler.hpp"

namespace dg::cpu {

Frame Frame::inner() const {
  Frame frame(sizes, places_, arguments_);
  frame.outer_ = this;
  return frame;
}

const Tensor* Frame::find(Value value) const {
  if (const auto* constant = value.as<op::Constant>()) return &constant->value;
  if (const auto found = stored_.find(value); found != stored_.end()) return &found->second;
  return outer_ != nullptr ? outer_->find(value) : nullptr;
}

const Slab* Frame::slab_of(Value value) const {
  if (held_.empty()) return nullptr;
  const auto found = held_.find(value);
  return found == held_.end() ? nullptr : found->second;
}

Tensor Frame::tensor(Value value) const {
  if (const Tensor* stored = find(value)) return *stored;
  if (value.as<op::Parameter>()) return tensor(argument_of(value));
  if (!value.as<op::Reshape>()) throw InternalError() << value.instruction->place() << " was not stored";
  return tensor(value.input(0)).reshaped(extents(value));
}

Tensor Frame::take(Value value) {
  auto node = stored_.extract(value);
  return node ? std::move(node.mapped()) : tensor(value);
}

std::vector<Tensor> Frame::tensors(const Values& values) const {
  std::vector<Tensor> all;
  all.reserve(values.size());
  for (const Value& value : values) all.push_back(tensor(value));
  return all;
}

Tensor Frame::allocate(Value value) const {
  const auto place = places_.find(value);
  if (place != places_.end()) return {value.dtype(), extents(value), place->second, Memory::kHost};
  return recycler != nullptr ? recycler->tensor(value.dtype(), extents(value))
                             : Tensor(value.dtype(), extents(value));
}

void Frame::evaluate(const Instruction& instruction) {
  const std::vector<Tensor> results = dg::evaluate(instruction, tensors(instruction.inputs), sizes);
  for (size_t i = 0; i < results.size(); ++i) {
    // A result that has no owner is an input, whose place in the arena may soon be another's.
    set(instruction.result(i), results[i].owner() ? results[i] : results[i].copy());
  }
}

Extents index_at(int64_t position, const Extents& extents) {
  Extents index = strides_of(extents);
  for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = position / index[axis] % extents[axis];
  return index;
}

int64_t product(const Extents& extents, int64_t first, int64_t last) {
  return std::accumulate(extents.begin() + first, extents.begin() + std::min(last, std::ssize(extents)),
                         int64_t{1}, std::multiplies());
}

}  // namespace dg::cpu
