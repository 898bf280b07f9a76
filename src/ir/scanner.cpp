#include "ir/scanner.hpp"

#include <absl/strings/ascii.h>
#include <algorithm>
#include <charconv>

#include "base/error.hpp"

namespace dg {
namespace {

bool in_word(char letter) { return absl::ascii_isalnum(letter) || letter == '_'; }

}  // namespace

char Scanner::peek() {
  while (at_ < text_.size()) {
    if (text_[at_] == '#') {
      at_ = std::min(text_.find('\n', at_), text_.size());
    } else if (absl::ascii_isspace(text_[at_])) {
      ++at_;
    } else {
      return text_[at_];
    }
  }
  return 0;
}

bool Scanner::accept(std::string_view punctuation) {
  peek();
  if (!text_.substr(at_).starts_with(punctuation)) return false;
  at_ += punctuation.size();
  return true;
}

void Scanner::expect(std::string_view punctuation) {
  if (!accept(punctuation)) throw ModelError() << "expected '" << punctuation << "'";
}

bool Scanner::accept_word(std::string_view word) {
  peek();
  const size_t start = at_;
  if (take_while(in_word) == word) return true;
  at_ = start;
  return false;
}

std::string_view Scanner::take_while(bool (*belongs)(char)) {
  const size_t start = at_;
  while (at_ < text_.size() && belongs(text_[at_])) ++at_;
  return text_.substr(start, at_ - start);
}

std::string Scanner::name() {
  if (peek() == '"') return quoted();
  const std::string_view word = take_while(in_word);
  if (word.empty()) throw ModelError() << "expected a name";
  return std::string(word);
}

std::string Scanner::quoted() {
  std::string text;
  for (++at_; at_ < text_.size() && text_[at_] != '"'; ++at_) {
    if (text_.substr(at_).starts_with("\\x") && at_ + 3 < text_.size()) {
      unsigned char code = 0;
      std::from_chars(&text_[at_ + 2], &text_[at_ + 3] + 1, code, 16);
      text += static_cast<char>(code);
      at_ += 3;
    } else {
      at_ += text_[at_] == '\\' && at_ + 1 < text_.size() ? 1 : 0;
      text += text_[at_];
    }
  }
  if (at_ == text_.size()) throw ModelError() << "a quotation is not closed";
  ++at_;
  return text;
}

int64_t Scanner::integer() {
  peek();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
  if (error != std::errc()) throw ModelError() << "expected a 64-bit integer";
  at_ = end - text_.data();
  return value;
}

std::string_view Scanner::number() {
  peek();
  return take_while(
      [](char letter) { return in_word(letter) || letter == '-' || letter == '+' || letter == '.'; });
}

double Scanner::real() {
  const std::string_view digits = number();
  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size()) throw ModelError() << "expected a number";
  return value;
}

void Scanner::list(std::string_view close, const std::function<void()>& item) {
  if (accept(close)) return;
  do {
    item();
  } while (accept(","));
  expect(close);
}

std::string Scanner::place() const {
  const std::string_view before = text_.substr(0, at_);
  return cat("line ", 1 + std::ranges::count(before, '\n'), ", column ", at_ - before.rfind('\n'));
}

}  // namespace dg
