#pragma once

#include <string>

#include "ir/module.hpp"

namespace dg::driver {

// Sub-modules become clusters. A brief graph shows only the operators' names.
std::string to_graphviz(const Module& module, bool brief);

}  // namespace dg::driver
