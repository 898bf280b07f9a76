#include "ir/ops/reduction.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/stop.hpp"
#include "ir/evaluate.hpp"
#include "ir/infer_context.hpp"
#include "ir/ops/lanes.hpp"
#include "ir/ops/scalar.hpp"

namespace dg::op {
namespace {

// A running sum, product, minimum or maximum of a tensor's elements, in double or int64.
class Accumulator {
 public:
  Accumulator(Reduction kind, DType dtype) : fn_(step_of(kind)), dtype_(dtype) {
    if (kind == Reduction::kProduct) {
      real_ = 1;
      whole_ = 1;
    } else if (kind == Reduction::kMin) {
      real_ = std::numeric_limits<double>::infinity();
      whole_ = dtype == DType::kU64 ? -1 : highest_integer(dtype);
    } else if (kind == Reduction::kMax) {
      real_ = -std::numeric_limits<double>::infinity();
      whole_ = lowest_integer(dtype);
    }
  }

  void add(const Tensor& x, int64_t offset) {
    if (is_float(dtype_)) {
      real_ = apply_to_floats(fn_, real_, x.float_at(offset));
    } else {
      whole_ = apply_to_integers(fn_, dtype_, whole_, x.int_at(offset));
    }
  }

  void store(const Tensor& to, int64_t offset) const {
    is_float(dtype_) ? to.set_float(offset, real_) : to.set_int(offset, whole_);
  }

 private:
  Fn fn_;
  DType dtype_;
  double real_ = 0;
  int64_t whole_ = 0;
};

void find_extremes(const Reduce& reduce, const Tensor& x, const Tensor& result) {
  const auto is_nan = [&](int64_t at) { return std::isnan(x.float_at(at)); };
  const auto beats = [&](int64_t a, int64_t b) {
    if (is_nan(a) || is_nan(b)) return !is_nan(b);
    return reduce.kind == Reduction::kArgMin ? key_less(x, a, b) : key_less(x, b, a);
  };
  const Lanes lanes(x.extents(), reduce.axes[0]);
  for (int64_t lane = 0; lane < lanes.count(); ++lane) {
    int64_t best = 0;
    for (int64_t i = 1; i < lanes.length; ++i) {
      check_stop(i - 1);
      const int64_t held = lanes.offset(lane, best);
      const int64_t rival = lanes.offset(lane, i);
      if (reduce.last ? !beats(held, rival) : beats(rival, held)) best = i;
    }
    result.set_int(lane, best);
  }
}

}  // namespace

Types Reduce::infer(InferContext& context) const {
  context.expect_inputs(1);
  TensorType result = context.input(0);
  context.expect(std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end(),
                 "the axes repeat or do not rise");
  for (const int64_t axis : axes) context.expect_axis(axis, result.rank());
  if (kind >= Reduction::kArgMin) {
    context.expect(axes.size() == 1, "it takes one axis");
    context.require(less(0, result.shape[axes[0]]), "an empty axis has no smallest or largest element");
    result.dtype = DType::kI64;
  }
  context.expect(result.dtype != DType::kBool || kind >= Reduction::kMin, "bools have no sum or product");
  for (const int64_t axis : axes) result.shape[axis] = 1;
  return {result};
}

Traits Reduce::traits(const Instruction& instruction) const {
  const bool few_threads = typical(instruction.result().count()) < 64;
  return {kind == Reduction::kProduct ? Precision::kSensitive : Precision::kTolerant,
          {{.most_operations = few_threads ? 2 * kFewOperations : kUnbounded}},
          false};
}

void Reduce::evaluate(EvalContext& context) const {
  const Tensor& x = context.inputs[0];
  const Tensor result = context.add_result();
  if (kind >= Reduction::kArgMin) return find_extremes(*this, x, result);
  Extents strides = strides_of(result.extents());
  for (const int64_t axis : axes) strides[axis] = 0;
  std::vector<Accumulator> totals(result.count(), Accumulator(kind, x.dtype()));
  Extents at(x.rank(), 0);
  for (int64_t i = 0; i < x.count(); ++i, next_index(at, x.extents())) {
    check_stop(i);
    totals[std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0})].add(x, i);
  }
  for (int64_t i = 0; i < result.count(); ++i) totals[i].store(result, i);
}

Types Cumulate::infer(InferContext& context) const {
  context.expect_inputs(1);
  context.expect_axis(axis, context.input(0).rank());
  context.expect(kind <= Reduction::kProduct && context.input(0).dtype != DType::kBool,
                 "it sums or multiplies numbers");
  return {context.input(0)};
}

Traits Cumulate::traits(const Instruction& /*instruction*/) {
  return {Precision::kSensitive, {{.most_operations = kFewOperations}}, false};
}

void Cumulate::evaluate(EvalContext& context) const {
  const Tensor& x = context.inputs[0];
  const Tensor result = context.add_result();
  const Lanes lanes(x.extents(), axis);
  for (int64_t lane = 0; lane < lanes.count(); ++lane) {
    Accumulator total(kind, x.dtype());
    for (int64_t i = 0; i < lanes.length; ++i) {
      check_stop(i);
      const int64_t at = lanes.offset(lane, reverse ? lanes.length - 1 - i : i);
      if (exclusive) total.store(result, at);
      total.add(x, at);
      if (!exclusive) total.store(result, at);
    }
  }
}

}  // namespace dg::op
