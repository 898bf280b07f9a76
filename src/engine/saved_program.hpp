#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/program.hpp"

// A saved program holds the recipe, so any later release can rebuild it; the artifacts only save time.
// docs/saved-programs.md has the format.
namespace dg {

struct SavedProgram {
  Recipe recipe;  // with the artifacts
  std::string release;
  std::string target;  // its name; empty if the program was not compiled
  std::string target_description;

  // The same kind of target, or else the best one present.
  ChosenTarget reopen_target() const;
  // Warns if compiling `program` took more than what was saved.
  void note_rebuild(const Program& program) const;
};

bool is_saved_program(std::string_view bytes);
std::string save_program(const Program& program);
// Throws InputError if the bytes are damaged or of a later format.
SavedProgram read_saved_program(std::string_view bytes);

// Reads it, and compiles it if it was saved compiled or a target is given.
Program load_program(std::string_view bytes, const std::optional<ChosenTarget>& target = std::nullopt);

}  // namespace dg
