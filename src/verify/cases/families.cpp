#include "verify/cases/families.hpp"

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "base/text.hpp"

namespace dg::cases {
namespace {

std::string replaced(std::string_view text, const char* mark, const std::string& word) {
  return absl::StrReplaceAll(std::string(text), {{mark, word}});
}

}  // namespace

std::string graph(std::string_view signature, std::string_view body) {
  constexpr std::string_view kPrefix = "%out_";
  Words names;
  for (size_t at = body.find(kPrefix); at != std::string_view::npos; at = body.find(kPrefix, at)) {
    at += kPrefix.size();
    const std::string name(body.substr(at, body.find_first_of(" ,)\n", at) - at));
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
  return cat("graph", signature, " {\n", body, "\nreturn ", for_each(names, "%out_$ as \"$\"", ", "), "\n}");
}

std::string for_each(const Words& words, std::string_view pattern, std::string_view separator) {
  Words parts;
  for (const std::string& word : words) parts.push_back(replaced(pattern, "$", word));
  return join(parts, separator);
}

Cases variants(const Words& words, const Case& test) {
  Cases cases;
  for (const std::string& word : words) {
    cases.push_back(test);
    cases.back().name = replaced(test.name, "@", word);
    cases.back().text = replaced(test.text, "@", word);
  }
  return cases;
}

Cases both_forms(const Cases& cases) {
  Cases both;
  for (const Case& test : cases) {
    both.insert(both.end(), 2, test);
    both.back().name += "_indirect";
    both.back().indirect = true;
  }
  return both;
}

Cases joined(const std::vector<Cases>& lists) {
  Cases cases;
  for (const Cases& list : lists) cases.insert(cases.end(), list.begin(), list.end());
  return cases;
}

std::vector<Run> lengths(const Extents& values) {
  std::vector<Run> runs;
  for (const int64_t value : values) runs.push_back({.sizes = {value}});
  return runs;
}

std::vector<Run> images() { return {{{2, 9, 11}}, {{0, 4, 4}}, {{1, 1, 1}}, {{1, 17, 16}}, {{3, 2, 5}}}; }

Run failing(Extents sizes, std::vector<Fill> fills) {
  return {.sizes = std::move(sizes), .fills = std::move(fills), .fails = true};
}

}  // namespace dg::cases
