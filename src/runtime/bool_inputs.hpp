#pragma once

#include <optional>

#include "base/tensor.hpp"
#include "ir/module.hpp"

// Within a program a bool is 0 or 1, but a caller's may be any byte, and all but 0 are true.
namespace dg {

// A copy of the module that takes u8 for each bool parameter, and converts it. Empty if it has none.
std::optional<Module> with_byte_parameters(const Module& module);

// Bools as u8, where they lie. These two return a tensor of any other type as it is.
Tensor bools_as_bytes(const Tensor& tensor);
// A copy of bools in host memory, as 0 and 1.
Tensor normalized_bools(const Tensor& tensor);

}  // namespace dg
