#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "flags.hpp"

namespace dg::driver {

// The words after the command's name. Flags go by their long names. Every mistake is an InputError.
class CommandLine {
 public:
  CommandLine(std::string_view command, unsigned groups, std::span<const std::string> words);

  // Empty if none was given.
  const std::string& file() const { return file_; }

  bool has(std::string_view flag) const { return given_.contains(flag); }
  // The values of all its uses.
  std::vector<std::string> words(std::string_view flag) const;
  // That of its last use.
  std::optional<std::string> text(std::string_view flag) const;
  std::optional<int64_t> integer(std::string_view flag, int64_t least, int64_t most = INT32_MAX) const;
  // Finite and not negative.
  std::optional<double> number(std::string_view flag) const;
  // For a list in which each @NAME is followed by its values.
  std::map<std::string, std::vector<std::string>> named_words(std::string_view flag) const;

  // The one of these that was given, or "".
  std::string_view one_of(std::initializer_list<std::string_view> flags) const;
  // Refuses `flag` unless `condition` holds, which `needed` describes.
  void require_for(std::string_view flag, bool condition, std::string_view needed) const;

 private:
  std::string file_;
  std::map<std::string_view, std::vector<std::string>> given_;
};

// `flag` is for the message.
int64_t parse_integer(std::string_view word, std::string_view flag, int64_t least, int64_t most);

// "; did you mean X?", or "" if no candidate is near.
std::string suggestion(std::string_view word, std::span<const std::string> candidates);

}  // namespace dg::driver
