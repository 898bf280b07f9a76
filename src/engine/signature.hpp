#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "engine/recipe.hpp"

namespace dg {

struct Axis {
  Interval range;
  std::string name;  // the model's name for this size, if it has one

  bool is_fixed() const { return range.min == range.max; }
  // The size to use where nobody gives one: the nearest to `wish` that is allowed.
  int64_t nearest(int64_t wish) const { return std::clamp(wish, range.min, range.max); }
};

// An input or output of a program.
struct Port {
  std::string name;
  DType dtype = DType::kF32;
  std::optional<std::vector<Axis>> shape;  // empty if the rank is known only at run time
  Container container;                     // in a sequence, the type and shape are those of its elements
};

struct Signature {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // Inputs that need not be given, since they have an initializer. Their positions follow those of `inputs`.
  std::vector<Port> defaulted;

  size_t input_count() const { return inputs.size() + defaulted.size(); }
  const Port& input(size_t position) const {
    return position < inputs.size() ? inputs[position] : defaulted[position - inputs.size()];
  }
  std::optional<size_t> find_input(const std::string& name) const;
  // Throws InputError, with the nearest name, if there is no such input.
  size_t input_position(const std::string& name) const;
};

Port declared_input(const onnx::ValueInfo& input, const onnx::ImportOptions& options);

// From the module where there is one, and otherwise as the model declares it.
Signature signature_of(const Recipe& recipe, const std::optional<Module>& module);

// As f32[batch in 1..8, 3, 224, 224], or optional(seq(i64[...])).
std::string type_text(const Port& port);

// Throws InputError if the options name an input or a size that the model lacks, or hold an empty range.
void check_size_options(const Recipe& recipe);

// The input in a shape that the port takes, where [1] stands for a scalar. Throws InputError if it has none.
Tensor shaped_input(const Port& port, Tensor input);

// The input as the port's type. Floats round; throws InputError for an integer that does not fit, between
// floats and integers, and for device memory.
Tensor converted_input(const Port& port, const Tensor& input);

}  // namespace dg
