#include "ir/faults.hpp"

namespace dg {

RunError index_fault(const std::string& place, int64_t index, int64_t size, bool wraps) {
  if (size == 0) return RunError() << place << ": index " << index << " is outside an axis of size 0";
  return RunError() << place << ": index " << index << " is outside [" << (wraps ? -size : 0) << ", "
                    << size - 1 << "], on an axis of size " << size;
}

RunError division_fault(const std::string& place) {
  return RunError() << place << ": integer division by zero";
}

std::string in_iteration(const std::string& loop, int64_t number) {
  return cat(" (in iteration ", number, " of ", loop, ')');
}

std::string describe(const Requirement& requirement, const SizeValues* sizes) {
  std::string text = requirement.message;
  size_t next = 0;
  for (size_t at = text.find("{}"); at != std::string::npos; at = text.find("{}", at), ++next) {
    std::string shown = "?";
    if (next < requirement.values.size()) {
      const Dim& value = requirement.values[next];
      shown = to_string(sizes != nullptr ? Dim(sizes->evaluate(value)) : value);
    }
    text.replace(at, 2, shown);
    at += shown.size();
  }
  return text;
}

}  // namespace dg
