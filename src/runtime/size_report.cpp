#include "runtime/size_report.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace dg {

SizeReport report_size(const Instruction& instruction, const Dim& symbol, const SizeValues& sizes) {
  SizeReport report = {instruction.place(), sizes.evaluate(symbol), symbol.interval().max};
  const Dim& bound = symbol.bound();
  try {
    if (std::ranges::all_of(bound.symbols(), [&](const Dim& other) { return sizes.has(other); }))
      report.bound = std::min(report.bound, sizes.evaluate(bound));
  } catch (const RunError&) {  // NOLINT(bugprone-empty-catch): it overflowed, and the interval stands
  }
  return report;
}

}  // namespace dg
