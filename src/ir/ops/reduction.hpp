#pragma once

#include <array>

#include "ir/op.hpp"
#include "ir/ops/pointwise.hpp"

namespace dg {

// Half types accumulate in f32. Of no elements, kMin and kMax give the type's highest and lowest value,
// infinite for floats; NaN wins both. The kArg kinds take one axis that is not empty and give i64.
enum class Reduction : uint8_t { kSum, kProduct, kMin, kMax, kArgMin, kArgMax };
inline constexpr std::array<std::string_view, 6> kReductionNames = {"sum", "product", "min",
                                                                    "max", "argmin",  "argmax"};

// The function that takes one more element into the total. The kArg kinds have none.
constexpr Fn step_of(Reduction kind) {
  return std::array{Fn::kAdd, Fn::kMul, Fn::kMin, Fn::kMax}.at(static_cast<size_t>(kind));
}

}  // namespace dg

namespace dg::op {

// The axes, which are in rising order, stay with size 1.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  static constexpr Form kForm = Form::kReduction;
  Reduction kind = Reduction::kSum;
  Extents axes;
  bool last = false;  // of equal elements, the kArg kinds take the last and not the first

  Fields fields() { return {{"kind", named(kind, kReductionNames)}, {"axes", &axes}, {"last", &last}}; }
  Types infer(InferContext& context) const;
  Traits traits(const Instruction& instruction) const;
  void evaluate(EvalContext& context) const;
};

// The running sum or product along an axis.
struct Cumulate {
  static constexpr std::string_view kName = "cumulate";
  static constexpr Form kForm = Form::kCollective;
  Reduction kind = Reduction::kSum;
  int64_t axis = 0;
  bool exclusive = false;
  bool reverse = false;

  Fields fields() {
    return {{"kind", named(kind, kReductionNames)},
            {"axis", &axis},
            {"exclusive", &exclusive},
            {"reverse", &reverse}};
  }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

}  // namespace dg::op
