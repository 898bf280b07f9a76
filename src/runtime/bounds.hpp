#pragma once

#include "ir/dim_values.hpp"
#include "ir/type.hpp"

// How much of a size the host can tell before the data is seen.
namespace dg {

// Whether it is worth reserving memory for the most elements that the data can ask for.
bool has_useful_bound(const Dim& count, DType dtype, const IsKnown& known, const Limits& limits = {});

// The expressions within a size that leave it without such a bound, unless they get limits. None is a sum or
// a product, whose form would be lost in further arithmetic.
std::vector<Dim> unbounded_parts(const Dim& size, const IsKnown& known, const Limits& limits = {});

// Whether it is a difference of such parts. Their limits say little of it, since both may be huge.
bool has_cancelling_parts(const Dim& size, const IsKnown& known);

}  // namespace dg
