#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace dg {

// Reads the tokens of the IR's text form, skipping spaces and comments. Mistakes are ModelErrors.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  // The next character, or 0 at the end.
  char peek();
  bool at_end() { return peek() == 0 && at_ == text_.size(); }
  bool accept(std::string_view punctuation);
  void expect(std::string_view punctuation);
  bool accept_word(std::string_view word);

  // Letters, digits and underscores; or anything in quotes.
  std::string name();
  int64_t integer();
  // The text of a number, which may be inf or nan.
  std::string_view number();
  double real();

  // Calls `item` for each of a list that is separated by commas and ends with `close`.
  void list(std::string_view close, const std::function<void()>& item);

  // As "line 2, column 14".
  std::string place() const;

 private:
  std::string_view take_while(bool (*belongs)(char));
  std::string quoted();

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace dg
