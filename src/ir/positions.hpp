#pragma once

#include <optional>

#include "ir/module.hpp"

namespace dg {

// A size that every element is below, none being negative. It is known for the positions that a selection or
// a ranking has chosen, and for coordinates worked out from them.
std::optional<Dim> position_bound(Value value);

// Whether one of the indices may lie outside an axis of that size.
bool may_leave_axis(Value indices, const Dim& size);

}  // namespace dg
