#pragma once

#include <optional>
#include <string>

#include "command_line.hpp"
#include "engine/program.hpp"
#include "report.hpp"

namespace dg::driver {

// As `open_target` takes it; empty if the flags choose none.
std::string target_name(const CommandLine& line);

std::optional<int> thread_count(const CommandLine& line);

// The program that the file and the load flags describe.
Program load(const CommandLine& line);

// The same, compiled as the compile flags say. Notes the target and the time taken in `report`.
Program load_and_compile(const CommandLine& line, Report& report);

}  // namespace dg::driver
