#pragma once

#include "commands.hpp"

namespace dg::driver {

// The commands and the environment variables.
void print_help();
void print_help(const Command& command);

}  // namespace dg::driver
