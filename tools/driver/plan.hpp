#pragma once

#include "command_line.hpp"
#include "engine/program.hpp"
#include "report.hpp"

namespace dg::driver {

// Adds what a run on generated inputs takes. A program that has no plan is run once, where it can be. If
// neither gives figures, it warns.
void add_plan(const CommandLine& line, const Program& program, Report& report);

}  // namespace dg::driver
