#pragma once

#include "command_line.hpp"
#include "engine/recipe.hpp"

namespace dg::driver {

// Applies --int8 or --fp8. A saved program that has ranges needs no --calibration.
void choose_quantization(const CommandLine& line, Recipe& recipe);

// Finds the ranges from the data sets of --calibration, if that is given.
void calibrate(const CommandLine& line, Recipe& recipe);

}  // namespace dg::driver
