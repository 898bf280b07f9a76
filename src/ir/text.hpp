#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/module.hpp"

// The text form of the IR:
//
//   graph<rows in 0..12>(%x: f32[rows, 4], %keep: bool[rows]) {
//     %at = nonzero(%keep) defines n : i64[n]
//     %y = gather(%x, %at) : f32[n, 4] from Gather "head/Gather_7"
//     %z = if[condition=zero(n)](%y) graph(%a: f32[n, 4]) { return %a } graph(%b: f32[n, 4]) { ... }
//     %c = constant[value=f32[2]{1, 2.5}]()
//     return %y as "boxes", %z
//   }
//
// Attributes at their defaults, result types, origins and output names may be left out. Sizes are written
// with + - * / %, min(), max(), zero(), nonnegative() and select(). A # starts a comment.
namespace dg {

struct PrintOptions {
  // With a limit, a longer constant or a very long size ends in "...", and then the text does not parse back.
  int64_t most_elements = kUnbounded;
  bool origins = true;
};

// Values and symbols are numbered in order, so modules that differ only in those names print the same.
std::string to_text(const Module& module, const PrintOptions& options = {});
// As topk[axis=1, k=min(1000, n)].
std::string to_text(const Op& op, const PrintOptions& options = {});

// Gives a valid module, but adds no checks and folds nothing. Throws ModelError, or InputError for an
// impossible tensor, with the line and column of the mistake.
Module parse_module(std::string_view text);

}  // namespace dg
