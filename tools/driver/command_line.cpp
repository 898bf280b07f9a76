#include "command_line.hpp"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>

#include "base/error.hpp"

namespace dg::driver {
namespace {

bool looks_like_flag(const std::string& word) {
  return word.size() > 1 && word[0] == '-' && std::isdigit(static_cast<unsigned char>(word[1])) == 0;
}

const Flag& find_flag(const std::string& name, std::string_view command, unsigned groups) {
  std::vector<std::string> taken;
  bool exists = false;
  for (const Flag& flag : all_flags()) {
    const bool named = name == flag.name || name == flag.alias;
    exists |= named;
    if ((flag.group & groups) == 0) continue;
    if (named) return flag;
    taken.emplace_back(flag.name);
  }
  if (exists) throw InputError() << "`" << command << "` does not take " << name;
  const std::string hint = suggestion(name, taken);
  throw InputError() << "there is no flag " << name
                     << (hint.empty() ? cat("; see `dynagraph-driver ", command, " --help`") : hint);
}

}  // namespace

CommandLine::CommandLine(std::string_view command, unsigned groups, std::span<const std::string> words) {
  std::vector<std::string> files;
  std::vector<std::string>* last_list = nullptr;
  for (size_t next = 0; next < words.size();) {
    const std::string& word = words[next++];
    if (!looks_like_flag(word)) {
      files.push_back(word);
      continue;
    }
    const size_t equals = word.find('=');
    const Flag& flag = find_flag(word.substr(0, equals), command, groups | kGeneral);
    std::vector<std::string>& values = given_[flag.name];
    const size_t before = values.size();
    if (equals != std::string::npos) values.push_back(word.substr(equals + 1));
    while (!flag.value.empty() && (values.size() == before || flag.takes_list()) && next < words.size() &&
           !looks_like_flag(words[next])) {
      values.push_back(words[next++]);
    }
    if (flag.value.empty() != (values.size() == before)) {
      throw InputError() << flag.name << " takes " << (flag.value.empty() ? "no value" : flag.value);
    }
    if (flag.takes_list()) last_list = &values;
  }
  // A list swallows a file that comes after it.
  std::error_code ignored;
  if (files.empty() && last_list && last_list->size() > 1 &&
      std::filesystem::is_regular_file(last_list->back(), ignored)) {
    files.push_back(last_list->back());
    last_list->pop_back();
  }
  const size_t most_files = (groups & kLoad) != 0 ? 1 : 0;
  if (files.size() > most_files)
    throw InputError() << "`" << command << "` has no use for '" << files[most_files] << "'";
  if (!files.empty()) file_ = files[0];
}

std::vector<std::string> CommandLine::words(std::string_view flag) const {
  return has(flag) ? given_.at(flag) : std::vector<std::string>();
}

std::optional<std::string> CommandLine::text(std::string_view flag) const {
  return has(flag) ? std::optional(given_.at(flag).back()) : std::nullopt;
}

std::optional<int64_t> CommandLine::integer(std::string_view flag, int64_t least, int64_t most) const {
  return has(flag) ? std::optional(parse_integer(*text(flag), flag, least, most)) : std::nullopt;
}

std::optional<double> CommandLine::number(std::string_view flag) const {
  if (!has(flag)) return std::nullopt;
  double value = 0;
  if (!absl::SimpleAtod(*text(flag), &value) || !std::isfinite(value) || value < 0) {
    throw InputError() << flag << " takes a number that is not negative, not '" << *text(flag) << "'";
  }
  return value;
}

std::map<std::string, std::vector<std::string>> CommandLine::named_words(std::string_view flag) const {
  std::map<std::string, std::vector<std::string>> named;
  std::vector<std::string>* current = nullptr;
  for (const std::string& word : words(flag)) {
    if (word.starts_with('@')) {
      current = &(named[word.substr(1)] = {});
    } else if (current != nullptr) {
      current->push_back(word);
    } else {
      throw InputError() << flag << " takes @NAME first, not '" << word << "'";
    }
  }
  return named;
}

std::string_view CommandLine::one_of(std::initializer_list<std::string_view> flags) const {
  std::string_view chosen;
  for (const std::string_view flag : flags) {
    if (!has(flag)) continue;
    if (!chosen.empty()) throw InputError() << chosen << " and " << flag << " do not go together";
    chosen = flag;
  }
  return chosen;
}

void CommandLine::require_for(std::string_view flag, bool condition, std::string_view needed) const {
  if (has(flag) && !condition) throw InputError() << flag << " needs " << needed;
}

int64_t parse_integer(std::string_view word, std::string_view flag, int64_t least, int64_t most) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(std::string(word), &value) || value < least || value > most) {
    throw InputError() << flag << " takes a whole number from " << least << " to " << most << ", not '"
                       << word << "'";
  }
  return value;
}

std::string suggestion(std::string_view word, std::span<const std::string> candidates) {
  const std::string nearest = nearest_word(word, candidates);
  return nearest.empty() ? "" : cat("; did you mean ", nearest, "?");
}

}  // namespace dg::driver
