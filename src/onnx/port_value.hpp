#pragma once

#include <variant>
#include <vector>

#include "base/tensor.hpp"

namespace dg {

// What an input or output of a model holds: a tensor, unless one of these is set.
struct Container {
  bool sequence = false;
  bool optional = false;

  bool is_plain() const { return !sequence && !optional; }
};

using Sequence = std::vector<Tensor>;
// The first alternative is an input that is left out, or an empty optional.
using PortValue = std::variant<std::monostate, Tensor, Sequence>;
using PortValues = std::vector<PortValue>;

inline bool is_absent(const PortValue& value) { return std::holds_alternative<std::monostate>(value); }

// A module gives only tensors. So an output in a container is an empty tensor whose extents say what follows
// it, and then those tensors. Extents are on the host wherever the results lie, so this costs no wait.
struct OutputHeader {
  enum class Kind : uint8_t { kAbsent, kTensor, kElements, kRows };

  static OutputHeader from(const Extents& extents) { return {static_cast<Kind>(extents[1]), extents[2]}; }
  Tensor tensor() const { return {DType::kU8, {0, static_cast<int64_t>(kind), tensors}}; }

  Kind kind = Kind::kAbsent;
  int64_t tensors = 0;
};

}  // namespace dg
