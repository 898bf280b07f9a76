#pragma once

#include <span>
#include <string_view>

#include "command_line.hpp"

namespace dg::driver {

enum ExitStatus : int { kDone = 0, kResultsDiffer = 1, kRefused = 2 };

struct Command {
  std::string_view name;
  ExitStatus (*run)(const CommandLine& line);
  unsigned groups;  // of flags
  std::string_view summary;
  std::string_view example;  // what follows the command's name
};

std::span<const Command> all_commands();

ExitStatus read_command(const CommandLine& line);
ExitStatus params_command(const CommandLine& line);
ExitStatus compile_command(const CommandLine& line);
ExitStatus run_command(const CommandLine& line);
ExitStatus verify_command(const CommandLine& line);
ExitStatus perf_command(const CommandLine& line);
ExitStatus time_command(const CommandLine& line);
ExitStatus devices_command(const CommandLine& line);
ExitStatus selftest_command(const CommandLine& line);

}  // namespace dg::driver
