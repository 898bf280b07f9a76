#include "engine/generated_inputs.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/hash.hpp"
#include "ir/dim_values.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

// What the users of an input ask of it.
struct Needs {
  bool positive = false;
  int64_t index_limit = kUnbounded;  // the shortest axis that it indexes
};

// SplitMix64.
uint64_t next_random(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31);
}

Tensor random_tensor(DType dtype, const Extents& extents, uint64_t seed, const Needs& needs) {
  Tensor tensor(dtype, extents);
  const double lowest = needs.positive ? 0.125 : -1;
  const bool is_picture = dtype == DType::kU8 && extents.size() >= 3;
  const int64_t choices = needs.index_limit != kUnbounded ? needs.index_limit : is_picture ? 256 : 2;
  const int64_t first = needs.positive && choices > 1 ? 1 : 0;
  const int64_t last = std::clamp(choices - 1, first, highest_integer(is_float(dtype) ? DType::kI64 : dtype));
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const uint64_t bits = next_random(seed);
    if (is_float(dtype) && needs.index_limit == kUnbounded) {
      tensor.set_float(i, lowest + ((1 - lowest) * static_cast<double>(bits >> 40) * 0x1p-24));
    } else {
      tensor.set_int(i, first + static_cast<int64_t>(bits % (last - first + 1)));
    }
  }
  return tensor;
}

// Whether the elements of that operand reach the result unchanged.
bool passes_through(const Instruction& user, size_t operand) {
  return user.as<op::Reshape>() || user.as<op::Transpose>() || user.as<op::Broadcast>() ||
         user.as<op::Slice>() || user.as<op::Concat>() || user.as<op::Convert>() ||
         (user.as<op::Gather>() && operand == 0);
}

Shape indexed_axes(const Instruction& user, size_t operand) {
  if (const auto* gather = user.as<op::Gather>(); gather && operand == 1)
    return {user.inputs[0].dim(gather->axis)};
  if (user.as<op::Scatter>() && operand == 1) return {user.inputs[0].dim(0)};
  if (const auto* locate = user.as<op::Locate>()) return {locate->shape[locate->axis]};
  if (const auto* ravel = user.as<op::Ravel>()) return ravel->shape;
  return {};
}

bool wants_positive(const Instruction& user, size_t operand) {
  const auto* pointwise = user.as<op::Pointwise>();
  if (pointwise == nullptr) return user.as<op::ReadSize>() != nullptr;
  const Fn fn = pointwise->fn;
  if (fn == Fn::kDiv || fn == Fn::kRem || fn == Fn::kMod) return operand == 1;
  return fn == Fn::kSqrt || fn == Fn::kLog || (fn == Fn::kPow && operand == 0);
}

// Walks a module backwards, from the users of each value to the inputs it came from.
class NeedsFinder {
 public:
  explicit NeedsFinder(SizeValues sizes) : sizes_(std::move(sizes)) {}

  std::vector<Needs> of_parameters(const Module& module) {
    for (size_t i = module.instructions.size(); i-- > 0;) visit(*module.instructions[i]);
    std::vector<Needs> all;
    for (const Value& parameter : module.parameters) all.push_back(needs_[parameter]);
    return all;
  }

 private:
  void visit(const Instruction& user) {
    for (const Module& body : user.modules) {
      const std::vector<Needs> inner = of_parameters(body);
      const size_t skipped = inner.size() - user.inputs.size();  // a loop's iteration number
      for (size_t i = 0; i < user.inputs.size(); ++i) add(user.inputs[i], inner[i + skipped]);
    }
    for (size_t operand = 0; operand < user.inputs.size(); ++operand) {
      const Value value = user.inputs[operand];
      if (passes_through(user, operand)) add(value, needs_[user.result()]);
      if (wants_positive(user, operand)) add(value, {.positive = true});
      for (const Dim& axis : indexed_axes(user, operand)) add(value, {.index_limit = least_size(axis)});
    }
  }

  void add(Value value, Needs more) {
    Needs& needs = needs_[value];
    needs.positive |= more.positive;
    needs.index_limit = std::min(needs.index_limit, more.index_limit);
  }

  int64_t least_size(const Dim& size) const {
    const bool known =
        std::ranges::all_of(size.symbols(), [&](const Dim& symbol) { return sizes_.has(symbol); });
    return known ? sizes_.evaluate(size) : size.interval().min;
  }

  SizeValues sizes_;
  std::unordered_map<Value, Needs> needs_;
};

std::vector<Needs> needs_of_inputs(const Module& module, const std::vector<Extents>& extents) {
  SizeValues sizes;
  for (size_t i = 0; i < extents.size(); ++i) {
    const Shape& shape = module.parameters[i].shape();
    for (size_t axis = 0; axis < std::min(shape.size(), extents[i].size()); ++axis) {
      if (shape[axis].is_symbol() && !sizes.has(shape[axis])) sizes.bind(shape[axis], extents[i][axis]);
    }
  }
  return NeedsFinder(std::move(sizes)).of_parameters(module);
}

}  // namespace

Tensor random_tensor(DType dtype, const Extents& extents, uint64_t seed) {
  return random_tensor(dtype, extents, seed, {});
}

std::vector<Tensor> generate_inputs(const Program& program, const std::vector<Extents>& extents) {
  const std::vector<Needs> needs =
      program.imported() ? needs_of_inputs(*program.imported(), extents) : std::vector<Needs>(extents.size());
  std::vector<Tensor> inputs;
  for (const Port& port : program.signature().inputs) {
    const size_t i = inputs.size();
    inputs.push_back(
        random_tensor(port.dtype, extents[i], hash_bytes(port.name.data(), port.name.size()), needs[i]));
  }
  return inputs;
}

}  // namespace dg
