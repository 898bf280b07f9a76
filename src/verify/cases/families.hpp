#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "verify/cases/cases.hpp"

// The families of cases, and what they are written with.
namespace dg::cases {

Cases pointwise_cases();
Cases convert_cases();
Cases movement_cases();
Cases gather_cases();
Cases scatter_cases();
Cases reduce_cases();
Cases row_cases();
Cases cumulate_cases();
Cases nonzero_cases();
Cases topk_cases();
Cases select_topk_cases();
Cases nms_cases();
Cases pool_cases();
Cases roi_align_cases();
Cases conv_cases();
Cases matmul_cases();
Cases attention_cases();
Cases sizes_cases();
Cases if_cases();
Cases loop_cases();

using Words = std::vector<std::string>;

// The text of a graph that returns each value whose name starts with "out_", under the rest of that name.
std::string graph(std::string_view signature, std::string_view body);
// The pattern once for each word, with the word in place of every $.
std::string for_each(const Words& words, std::string_view pattern, std::string_view separator = "\n");
// The case once for each word, with the word in place of every @ in its name and text.
Cases variants(const Words& words, const Case& test);
// Each case, followed by its indirect form.
Cases both_forms(const Cases& cases);
Cases joined(const std::vector<Cases>& lists);

// One run for each value of a graph's only input size.
std::vector<Run> lengths(const Extents& values);
// Runs for a batch, a height and a width.
std::vector<Run> images();
Run failing(Extents sizes, std::vector<Fill> fills);

// Floats in [low, high), and whole numbers from low to high, which tie and sum exactly.
Fill uniform(double low, double high);
Fill whole(int64_t low, int64_t high);
// True with that probability.
Fill chance(double probability);
// A mix of ordinary numbers with the type's limits, zeros, halves, infinities and NaN.
Fill extremes();
// Another fill's numbers, with 1 in place of 0.
Fill without_zero(const Fill& fill);
// These numbers, over and over.
Fill repeating(const std::vector<double>& values);
Fill all(double value);
// The position modulo `period`, times `step`.
Fill ramp(double step, int64_t period = kUnbounded);
// Rows of two opposite corners, in either order, with sides of up to `side`, on a grid of quarters.
Fill boxes(int64_t canvas, int64_t side);

}  // namespace dg::cases
