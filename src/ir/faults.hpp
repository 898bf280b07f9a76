#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "base/error.hpp"
#include "ir/dim_values.hpp"
#include "ir/module.hpp"

// The errors of a run, worded once so that every target gives the same message. `place` is an instruction's.
namespace dg {

// Of several bad indices into one axis, the lowest is reported. `wraps`: negative ones count from the end.
RunError index_fault(const std::string& place, int64_t index, int64_t size, bool wraps = true);
RunError division_fault(const std::string& place);
// What is added to the message of a failure in a loop's body, for each loop from the innermost.
std::string in_iteration(const std::string& loop, int64_t number);

// The requirement's message, with its values filled in from `sizes` or, without them, as expressions.
std::string describe(const Requirement& requirement, const SizeValues* sizes = nullptr);

// Checks indices into one axis on the host, and remembers the lowest bad one.
class IndexChecker {
 public:
  explicit IndexChecker(int64_t size, bool wraps = true) : size_(size), wraps_(wraps) {}

  // The index counted from the start, or -1 if it is outside the axis.
  int64_t operator()(int64_t index) {
    if (index < size_ && index >= (wraps_ ? -size_ : 0)) return index < 0 ? index + size_ : index;
    lowest_ = std::min(lowest_, index);
    failed_ = true;
    return -1;
  }

  void throw_if_failed(const Instruction& instruction) const {
    if (failed_) throw index_fault(instruction.place(), lowest_, size_, wraps_);
  }

 private:
  int64_t size_;
  bool wraps_;
  bool failed_ = false;
  int64_t lowest_ = kUnbounded;
};

}  // namespace dg
