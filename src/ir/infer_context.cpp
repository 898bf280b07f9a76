#include "ir/infer_context.hpp"

#include "base/error.hpp"

namespace dg {

const TensorType& InferContext::input(size_t position) const {
  if (position >= input_count()) throw ModelError() << instruction_.op.name() << " has too few inputs";
  return instruction_.inputs[position].type();
}

void InferContext::expect(bool holds, std::string_view otherwise) const {
  if (holds) return;
  Types given;
  for (const Value& input : instruction_.inputs) given.push_back(input.type());
  throw ModelError() << instruction_.op.name() << "(" << join(given) << "): " << otherwise;
}

void InferContext::expect_inputs(size_t count) const {
  if (input_count() != count) expect(false, cat("it takes ", count, " inputs"));
}

void InferContext::expect_axis(int64_t axis, int64_t rank) const {
  if (axis < 0 || axis >= rank) expect(false, cat("axis ", axis, " is outside a tensor of rank ", rank));
}

void InferContext::expect_dtype(size_t position, DType dtype) const {
  if (input(position).dtype != dtype) expect(false, cat("input ", position, " must be of type ", dtype));
}

void InferContext::expect_rank(size_t position, int64_t rank) const {
  if (input(position).rank() != rank) expect(false, cat("input ", position, " must have rank ", rank));
}

void InferContext::require(const Dim& condition, std::string message, std::vector<Dim> values) {
  if (!provably(condition)) requirements.push_back({condition, std::move(message), std::move(values)});
}

void InferContext::require_equal(const Dim& a, const Dim& b, std::string_view what) {
  if (a != b) require(equal(a, b), cat(what, " differ: {} and {}"), {a, b});
}

void InferContext::require_equal(const Shape& a, const Shape& b, std::string_view what) {
  if (a.size() != b.size()) expect(false, cat(what, " differ in rank"));
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) require_equal(a[axis], b[axis], cat("on axis ", axis, ", ", what));
  }
}

Dim InferContext::new_size(const Dim& bound) { return new_symbol({0, kUnbounded}, max(bound, 0)); }

Dim InferContext::new_symbol(Interval range, const std::optional<Dim>& bound) {
  const size_t number = symbols.size();
  Dim symbol = Dim::symbol(bound ? "count" : "value", range, bound);
  if (number < instruction_.symbols.size()) {
    const Dim& old = instruction_.symbols[number];
    if (old.interval() == symbol.interval() && old.bound() == symbol.bound()) symbol = old;
  }
  symbols.push_back(symbol);
  return symbol.interval().min == symbol.interval().max ? symbol.interval().min : symbol;
}

}  // namespace dg
