#pragma once

#include <array>

#include "ir/op.hpp"

namespace dg {
class Builder;
struct Value;
}  // namespace dg

namespace dg::op {

// (q [batch..., m, d], k [batch..., n, d], v [batch..., n, e], others...) -> [batch..., m, e], on f16, bf16
// or f32: softmax(scores(q k^T, others...)) v. The sub-module gives the scores from the f32 products
// [batch..., m, n], each from its own product, and holds any scale, mask and bias. The weights are rounded to
// the type of v, and all sums are in f32.
struct Attention {
  static constexpr std::string_view kName = "attention";
  static constexpr Form kForm = Form::kContraction;
  static constexpr size_t kOperands = 3;
  static constexpr int64_t kMostWidth = 256;  // of d and e, which are constants
  // The rows whose weights are 0, where a softmax would make them NaN.
  enum class Zeroed : uint8_t {
    kNone,
    kMasked,     // those whose scores are all minus infinity
    kUndefined,  // those too with a score that is NaN or infinity
  };
  static constexpr std::array<std::string_view, 3> kZeroedNames = {"none", "masked", "undefined"};
  Zeroed zeroed = Zeroed::kNone;
  bool widen = false;  // half operands give an f32 result

  Fields fields() { return {{"zeroed", named(zeroed, kZeroedNames)}, {"widen", &widen}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  static void evaluate(EvalContext& context);
};

// The same result from two products and a softmax, which is also its definition.
Value dissolve_attention(Builder& builder, const Instruction& attention, const std::vector<Value>& inputs);

}  // namespace dg::op
