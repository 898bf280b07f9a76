#pragma once

#include <optional>

#include "ir/module.hpp"

namespace dg::rules {

// A bound on the true elements of all the masks together, if they come from comparing one tensor with
// different numbers, directly or through its one-hot form.
std::optional<Dim> most_true_together(Values masks);

}  // namespace dg::rules
