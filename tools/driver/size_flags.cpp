#include "size_flags.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "ir/ops/sources.hpp"

namespace dg::driver {
namespace {

using onnx::SizeRange;

// Reads MIGraphX's notation, which is JSON whose keys need no quotes: [{min:1, max:8, optimals:[1, 4]}, 3].
class RangeParser {
 public:
  RangeParser(std::string_view flag, const std::vector<std::string>& words)
      : flag_(flag), whole_(join(words, " ")) {
    std::ranges::copy_if(whole_, std::back_inserter(text_),
                         [](char c) { return c != ' ' && c != '"' && c != '\''; });
  }

  SizeRange one_range() {
    const SizeRange only = range();
    finish();
    return only;
  }

  std::vector<SizeRange> list_of_ranges() {
    std::vector<SizeRange> all = list();
    finish();
    return all;
  }

 private:
  std::vector<SizeRange> list() {
    std::vector<SizeRange> all;
    expect("[");
    while (!accept("]")) {
      if (!all.empty()) expect(",");
      all.push_back(range());
    }
    return all;
  }

  SizeRange range() {
    if (!accept("{")) {
      const int64_t size = number();
      return {size, size};
    }
    std::optional<int64_t> least;
    std::optional<int64_t> most;
    int64_t typical = 0;
    do {
      if (accept("min:")) {
        least = number();
      } else if (accept("max:")) {
        most = number();
      } else {
        if (!accept("optimals:[")) fail("min, max or optimals");
        while (!accept("]")) {
          if (!accept(",")) typical = std::max(typical, number());
        }
      }
    } while (accept(","));
    if (!least || !most) fail("both min and max");
    expect("}");
    return {*least, *most, typical};
  }

  int64_t number() {
    const size_t length = std::min(text_.find_first_not_of("0123456789"), text_.size());
    if (length == 0) fail("a size");
    const int64_t value = parse_integer(text_.substr(0, length), flag_, 0, op::kLargestSize);
    text_.erase(0, length);
    return value;
  }

  bool accept(std::string_view token) {
    if (!text_.starts_with(token)) return false;
    text_.erase(0, token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(cat("'", token, "'"));
  }

  void finish() const {
    if (!text_.empty()) fail("no more");
  }

  [[noreturn]] void fail(const std::string& wanted) const {
    throw InputError() << flag_ << " '" << whole_ << "': expected " << wanted
                       << (text_.empty() ? " at its end" : cat(" before '", text_, "'"))
                       << "; a range is written \"{min:1,max:8}\", in quotes";
  }

  std::string_view flag_;
  std::string whole_;
  std::string text_;  // what is left to read
};

}  // namespace

std::map<std::string, Extents> given_shapes(const CommandLine& line) {
  std::map<std::string, Extents> shapes;
  for (const auto& [name, words] : line.named_words("--input-dim")) {
    Extents& extents = shapes[name];
    for (const std::string& word : words)
      extents.push_back(parse_integer(word, "--input-dim", 0, op::kLargestSize));
  }
  return shapes;
}

void apply_size_flags(const CommandLine& line, bool saved, onnx::ImportOptions& options) {
  const std::optional<int64_t> batch = line.integer("--batch", 0);
  const std::map<std::string, Extents> shapes = given_shapes(line);
  if (const auto range = line.text("--default-dyn-dim")) {
    options.default_size = RangeParser("--default-dyn-dim", {*range}).one_range();
  } else if (!saved) {
    if (batch) options.default_size = {*batch, *batch};
    for (const auto& [name, extents] : shapes) {
      std::vector<SizeRange>& ranges = options.input_sizes[name];
      for (const int64_t extent : extents) ranges.emplace_back(extent, extent);
    }
  }
  for (const auto& [name, words] : line.named_words("--dyn-input-dim")) {
    options.input_sizes[name] = RangeParser("--dyn-input-dim", words).list_of_ranges();
  }
  for (const auto& [name, words] : line.named_words("--dim-param")) {
    options.named_sizes.insert_or_assign(name, RangeParser("--dim-param", words).one_range());
  }
}

}  // namespace dg::driver
