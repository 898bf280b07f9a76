#pragma once

#include <cstdint>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace dg {

// Prints as [2, 3].
std::ostream& operator<<(std::ostream& out, const std::vector<int64_t>& values);

// A stream that ignores the host program's locale, which could put 1,024 into a kernel's source.
std::ostringstream text_stream();

// Everything that can be streamed, as one string.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::ostringstream out = text_stream();
  (out << ... << parts);
  return std::move(out).str();
}

template <class Range>
std::string join(const Range& parts, std::string_view separator = ", ") {
  std::ostringstream out = text_stream();
  std::string_view before;
  for (const auto& part : parts) {
    out << before << part;
    before = separator;
  }
  return std::move(out).str();
}

// The candidate that `word` is most likely a misspelling of, or "" if none is close.
std::string nearest_word(std::string_view word, std::span<const std::string> candidates);

}  // namespace dg
