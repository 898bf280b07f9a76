#pragma once

#include <string>

#include "ir/module.hpp"
#include "support/tensors.hpp"

// Each of these also runs the graph before and after the passes, on inputs of which none, some and all pass a
// threshold between -1 and 1, and compares the results or the errors.
namespace dg::test {

Module optimized(const std::string& text);
Module checked_optimized(const std::string& text, double tolerance);

// The order of independent instructions does not matter.
void expect_rewrite(const std::string& before, const std::string& after, double tolerance = 0);

// The passes give the same graph without the rule, and TRACE_MATCHES shows the reason, if there is one.
void expect_declined(const std::string& rule, const std::string& reason, const std::string& text);

// The names of the instructions, other than parameters and constants, in the order that the outputs need
// them.
void expect_operators(const std::string& before, const std::string& names, double tolerance = 0);

// The kernels that a GPU then runs, in the form of kernels_of.
void expect_kernels(const std::string& before, const std::string& kernels, double tolerance = 0);

}  // namespace dg::test
