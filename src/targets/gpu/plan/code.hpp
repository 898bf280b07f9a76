#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.hpp"
#include "base/text.hpp"

// Expressions and types of kernel source, built from their parts.
namespace dg::gpu {

using Code = std::string;

// An argument of a function or a template. A Dim is none: the kernel must first give it a name.
struct Term {
  // NOLINTBEGIN(google-explicit-constructor)
  Term(Code text) : text(std::move(text)) {}
  Term(const char* text) : text(text) {}
  Term(std::string_view text) : text(text) {}
  Term(DType dtype) : text(name_of(dtype)) {}
  template <std::integral T>
  Term(T number) : text(std::is_same_v<T, bool> ? (number ? "true" : "false") : std::to_string(number)) {}
  // NOLINTEND(google-explicit-constructor)

  friend std::ostream& operator<<(std::ostream& out, const Term& term) { return out << term.text; }

  Code text;
};

using Terms = std::vector<Term>;

inline Terms terms(const std::vector<Code>& texts) { return {texts.begin(), texts.end()}; }

// name<arguments>, or the name alone.
inline Code instance(std::string_view name, const Terms& arguments) {
  return arguments.empty() ? Code(name) : cat(name, '<', join(arguments), '>');
}

inline Code call(std::string_view function, const Terms& template_arguments, const Terms& arguments) {
  return cat(instance(function, template_arguments), '(', join(arguments), ')');
}

inline Code call(std::string_view function, const Terms& arguments) { return call(function, {}, arguments); }

// type{members}; the type may be left to the place that takes it.
inline Code aggregate(std::string_view type, const Terms& members) {
  return cat(type, '{', join(members), '}');
}

inline Code subscript(const Code& array, const Term& position) { return cat(array, '[', position, ']'); }

}  // namespace dg::gpu
