#pragma once

#include <array>

#include "ir/module.hpp"

namespace dg::op {

// Its one sub-module, the region, takes its inputs and gives its results. Nothing else of the region is
// stored. The symbols that the region defines are visible after it.
struct Fusion {
  static constexpr std::string_view kName = "fusion";
  static constexpr Form kForm = Form::kStructure;
  enum class Kind : uint8_t {
    kLoop,         // each element of each result is computed alone; the region may also read sizes
    kRow,          // reductions over the same axes of one shape, with the work before and after them
    kContraction,  // one contraction, with views of its operands and the epilogue that gives its one result
    kInput,        // another instruction or several siblings, which give the results, and their inputs' work
  };
  static constexpr std::array<std::string_view, 4> kKindNames = {"loop", "row", "contraction", "input"};
  Kind kind = Kind::kLoop;

  Fields fields() { return {{"kind", named(kind, kKindNames)}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  static void evaluate(EvalContext& context);
};

// The instruction that a fusion of any kind but kLoop is built around; of a row fusion, the first reduction.
const Instruction& hero_of(const Instruction& fusion);
// All that give the results of an input fusion. They are of one kind, and none needs another.
std::vector<const Instruction*> siblings_of(const Module& region);

}  // namespace dg::op
