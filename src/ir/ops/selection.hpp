#pragma once

#include "ir/op.hpp"

// Operators that choose and order elements. In every order here NaN is the largest key, -0.0 equals 0.0,
// and of equal keys the one at the lower position comes first.
namespace dg::op {

// (bool mask [m]) -> i64[n]: the positions that are true, rising. Defines n.
struct NonZero {
  static constexpr std::string_view kName = "nonzero";
  static constexpr Form kForm = Form::kCollective;

  static Fields fields() { return {}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// (x) -> the k best along the axis, best first, and their i64 indices.
struct TopK {
  static constexpr std::string_view kName = "topk";
  static constexpr Form kForm = Form::kCollective;
  int64_t axis = 0;
  Dim k;
  bool largest = true;

  Fields fields() { return {{"axis", &axis}, {"k", &k}, {"largest", &largest}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// For each segment (bool mask [m], keys [m]) -> the min(limit, n) best keys where the mask is true, best
// first, and their i64 positions among the m. Defines each segment's n, the number of true elements.
// All keys have one type.
struct SelectTopK {
  static constexpr std::string_view kName = "select_topk";
  static constexpr Form kForm = Form::kCollective;
  std::vector<Dim> limits;  // one for each segment
  bool largest = true;

  Fields fields() { return {{"limits", &limits}, {"largest", &largest}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// (boxes f32[batch, m, 4], scores f32[batch, classes, m], overlap f32[], optional floor f32[]) -> i64[n, 3],
// rows of (image, class, box) by image, class and falling score. Defines n. It considers scores above the
// floor, and suppresses a box whose intersection over union with a kept one, in f32, is above `overlap`.
struct Nms {
  static constexpr std::string_view kName = "nms";
  static constexpr Form kForm = Form::kCollective;
  Dim per_class;
  Dim limit = kUnbounded;  // on the rows of the result
  bool centered = false;   // boxes are (x, y, width, height), not two opposite corners

  Fields fields() { return {{"per_class", &per_class}, {"limit", &limit}, {"centered", &centered}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

}  // namespace dg::op
