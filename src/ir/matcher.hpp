#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "ir/module.hpp"
#include "ir/ops/pointwise.hpp"

// Patterns that read like the graph they find:
//
//   const Capture x;
//   apply(Fn::kMul, {x, apply(Fn::kSigmoid, {x})})
namespace dg::match {

struct Pattern {
  const OpKind* kind = nullptr;  // null is any operator
  std::optional<Fn> fn;
  std::vector<Pattern> inputs;  // for the first inputs; the others may be anything
  std::optional<size_t> capture;
};

// A name for a value in a pattern. Used twice, it must be the same value both times.
class Capture {
 public:
  Capture();

  size_t id() const { return id_; }
  // Names whatever stands here, or what `pattern` finds here.
  operator Pattern() const { return is({}); }  // NOLINT(google-explicit-constructor)
  Pattern is(Pattern pattern) const;

 private:
  size_t id_;
};

inline Pattern anything() { return {}; }

template <Operator T>
Pattern of(const std::vector<Pattern>& inputs = {}) {
  return {.kind = &kind_of<T>(), .inputs = inputs};
}

// The operands of a commutative function match in either order.
Pattern apply(Fn fn, std::vector<Pattern> operands = {});

struct Match {
  Instruction& root;
  std::vector<std::pair<size_t, Value>> captured;

  // Throws InternalError if the pattern does not have it.
  Value operator[](const Capture& capture) const;
  Value result() const { return root.result(); }
  Value input(size_t position) const { return root.inputs[position]; }
};

// Offers `accept` each way in which the instruction fits the pattern, until it takes one.
bool find(const Pattern& pattern, Instruction& root, const std::function<bool(const Match&)>& accept);

}  // namespace dg::match
