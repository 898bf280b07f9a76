#include "ir/matcher.hpp"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <atomic>

#include "base/error.hpp"

namespace dg::match {
namespace {

// The rest of the search. A part that fits calls it, and is undone if it fails.
using Rest = absl::FunctionRef<bool()>;

bool is_commutative(Fn fn) {
  return fn == Fn::kAdd || fn == Fn::kMul || fn == Fn::kMin || fn == Fn::kMax || fn == Fn::kAnd ||
         fn == Fn::kOr || fn == Fn::kXor || fn == Fn::kEqual;
}

const Value* lookup(const Match& match, size_t capture) {
  const auto found = std::ranges::find(match.captured, capture, &std::pair<size_t, Value>::first);
  return found == match.captured.end() ? nullptr : &found->second;
}

bool fit(const Pattern& pattern, Value value, Match& match, Rest rest);

bool fit_inputs(const Pattern& pattern, const Values& inputs, size_t first, Match& match, Rest rest) {
  if (first == pattern.inputs.size()) return rest();
  return fit(pattern.inputs[first], inputs[first], match,
             [&] { return fit_inputs(pattern, inputs, first + 1, match, rest); });
}

bool fit_instruction(const Pattern& pattern, const Instruction& instruction, Match& match, Rest rest) {
  const Values& inputs = instruction.inputs;
  if (pattern.kind != nullptr && pattern.kind != &instruction.op.kind()) return false;
  if (pattern.fn && *pattern.fn != instruction.as<op::Pointwise>()->fn) return false;
  if (pattern.inputs.size() > inputs.size()) return false;
  if (fit_inputs(pattern, inputs, 0, match, rest)) return true;
  return pattern.fn && is_commutative(*pattern.fn) && !pattern.inputs.empty() &&
         fit_inputs(pattern, {inputs[1], inputs[0]}, 0, match, rest);
}

bool fit(const Pattern& pattern, Value value, Match& match, Rest rest) {
  return fit_instruction(pattern, *value.instruction, match, [&] {
    if (!pattern.capture) return rest();
    if (const Value* known = lookup(match, *pattern.capture)) return *known == value && rest();
    match.captured.emplace_back(*pattern.capture, value);
    if (rest()) return true;
    match.captured.pop_back();
    return false;
  });
}

size_t next_capture() {
  static std::atomic<size_t> count = 0;
  return count++;
}

}  // namespace

Capture::Capture() : id_(next_capture()) {}

Pattern Capture::is(Pattern pattern) const {
  pattern.capture = id_;
  return pattern;
}

Pattern apply(Fn fn, std::vector<Pattern> operands) {
  return {.kind = &kind_of<op::Pointwise>(), .fn = fn, .inputs = std::move(operands)};
}

Value Match::operator[](const Capture& capture) const {
  const Value* value = lookup(*this, capture.id());
  if (value == nullptr) throw InternalError() << "a rule asked for a capture that is not in its pattern";
  return *value;
}

bool find(const Pattern& pattern, Instruction& root, const std::function<bool(const Match&)>& accept) {
  Match match{root};
  return fit(pattern, root.result(), match, [&] { return accept(match); });
}

}  // namespace dg::match
