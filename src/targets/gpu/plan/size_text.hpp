#pragma once

#include <functional>
#include <string>

#include "ir/dim.hpp"

// Dims as kernel source.
namespace dg::gpu {

// "i32" if the interval leaves room to add a grid's stride, else "i64".
std::string index_type(const Dim& dim);
std::string integer_literal(int64_t value);

// An expression for the outermost operation of `dim`, which is no constant or symbol.
std::string operation_text(const Dim& dim, const std::function<std::string(const Dim&)>& operand_text);

}  // namespace dg::gpu
