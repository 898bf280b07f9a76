#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/tensor.hpp"
#include "ir/module.hpp"
#include "runtime/target.hpp"

// One list of small programs that checks every target against the reference evaluation.
namespace dg::cases {

// Writes all the elements of an input. The same seed gives the same elements.
using Fill = std::function<void(const Tensor& input, uint64_t seed)>;

struct Run {
  Extents sizes;            // the values of the graph's input sizes
  std::vector<Fill> fills;  // by parameter, the last serving all that remain; if empty, those of the case
  bool fails = false;       // the run must end in the reference's error
};

struct Case {
  std::string name;
  std::string text;
  std::vector<Fill> fills;
  std::vector<Run> runs;  // in order, on one context
  // Relative to 1 + |expected|, for f32; other float types scale it. With 0, results must be equal.
  double tolerance = 0;
  // The graph sees its inputs through strided, transposed views, and its sizes are read from data.
  bool indirect = false;
  std::string family;
};

using Cases = std::vector<Case>;

std::vector<std::string> family_names();
Cases cases_of(const std::string& family);

// What a target is to compile.
Module module_of(const Case& test);
std::vector<Tensor> inputs_of(const Case& test, size_t run);

// Runs the compiled case, and describes the first way in which it is wrong; "" if there is none. Beside the
// results and errors, it checks that inputs and earlier results stay untouched and that a run repeats.
std::string find_failure(const Case& test, const Target& target, const Executable& executable);

}  // namespace dg::cases
