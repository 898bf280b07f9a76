#pragma once

#include <filesystem>
#include <optional>
#include <ostream>

#include "verify/debug/parts.hpp"
#include "verify/debug/steps.hpp"

// Searches for the node at fault. Each writes its report as it goes.
namespace dg {

// For a program whose outputs are wrong or vary: names the first wrong node and the cause, and writes a small
// model that reproduces the fault into `folder`.
void locate_fault(const PartChecker& checker, const std::optional<Variation>& variation,
                  const std::filesystem::path& folder, std::ostream& out);

// For a program whose outputs are wrong: finds the shortest beginning of it that is wrong too.
void bisect(const PartChecker& checker, std::ostream& out);

// Both return whether all passed.
bool check_each_node(const PartChecker& checker, std::ostream& out);
bool check_each_beginning(const PartChecker& checker, std::ostream& out);

}  // namespace dg
