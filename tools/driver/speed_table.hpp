#pragma once

#include <iosfwd>

#include "engine/targets.hpp"

namespace dg::driver {

// Times a few large operations, and writes their rates beside the device's own as a Markdown table.
void write_speed_table(const ChosenTarget& chosen, const CompileOptions& options, std::ostream& out);

}  // namespace dg::driver
