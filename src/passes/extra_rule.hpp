#pragma once

#include <string>
#include <string_view>

#include "passes/rule.hpp"

namespace dg {

// Adds a rule to one pass of every `optimize` in the process, while it lives. It is tried before the pass's
// own rules, and DISABLE_PASSES takes its name.
class ExtraRule {
 public:
  // Throws InputError if there is no such pass.
  explicit ExtraRule(Rule rule, std::string pass = "simplify");
  ExtraRule(const ExtraRule&) = delete;
  ExtraRule& operator=(const ExtraRule&) = delete;
  ~ExtraRule();

 private:
  friend Rules extra_rules(std::string_view pass);

  Rule rule_;
  std::string pass_;
};

Rules extra_rules(std::string_view pass);

}  // namespace dg
