#include "ir/ops/fusion.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ir/evaluate.hpp"
#include "ir/infer_context.hpp"
#include "ir/ops/sources.hpp"

namespace dg::op {
namespace {

size_t count_of_form(const Module& region, Form form) {
  return std::ranges::count(region.instructions, form, [](const auto& inner) { return inner->op.form(); });
}

bool gives_results_of_siblings(const Module& region) {
  const std::vector<const Instruction*> siblings = siblings_of(region);
  Values results;
  for (const Instruction* sibling : siblings) {
    if (&sibling->op.kind() != &siblings[0]->op.kind()) return false;
    std::ranges::copy(sibling->results(), std::back_inserter(results));
  }
  return !siblings.empty() && results == region.outputs;
}

}  // namespace

Types Fusion::infer(InferContext& context) const {
  context.expect(context.modules().size() == 1, "it needs one region");
  const Module& region = context.modules()[0];
  context.expect_inputs(region.parameters.size());
  context.expect(region.input_sizes.empty(), "a region has no input sizes");
  for (size_t i = 0; i < context.input_count(); ++i) {
    if (context.input(i) != region.parameters[i].type())
      context.expect(false,
                     cat("the region takes ", region.parameters[i].type(), ", not ", context.input(i)));
  }
  const size_t sizes_read = std::ranges::count_if(
      region.instructions, [](const auto& inner) { return inner->template as<ReadSize>() != nullptr; });
  context.expect(count_of_form(region, Form::kStructure) ==
                     region.parameters.size() + (kind == Kind::kLoop ? sizes_read : 0),
                 "a region holds no check, control or other fusion");
  context.expect(count_of_form(region, Form::kContraction) == (kind == Kind::kContraction ? 1 : 0) &&
                     (kind != Kind::kContraction || region.outputs.size() == 1),
                 "only a contraction fusion holds a contraction, and then it has one result");
  context.expect(kind != Kind::kRow || count_of_form(region, Form::kReduction) > 0,
                 "a row fusion needs a reduction");
  context.expect(kind == Kind::kInput ? gives_results_of_siblings(region)
                                      : count_of_form(region, Form::kCollective) == 0,
                 "only an input fusion holds a collective, and then it gives that one's results");
  Types results;
  for (const Value& output : region.outputs) results.push_back(output.type());
  return results;
}

Traits Fusion::traits(const Instruction& instruction) {
  return {Precision::kSensitive, std::vector<Read>(instruction.inputs.size(), {Read::From::kMemory}),
          any_can_fault(instruction.modules[0])};
}

void Fusion::evaluate(EvalContext& context) {
  context.results = dg::evaluate(context.instruction.modules[0], context.inputs, context.sizes);
}

const Instruction& hero_of(const Instruction& fusion) {
  const Module& region = fusion.modules[0];
  const Fusion::Kind kind = fusion.as<Fusion>()->kind;
  if (kind == Fusion::Kind::kInput) return *region.outputs[0].instruction;
  const Form form = kind == Fusion::Kind::kRow ? Form::kReduction : Form::kContraction;
  return **std::ranges::find(region.instructions, form, [](const auto& inner) { return inner->op.form(); });
}

std::vector<const Instruction*> siblings_of(const Module& region) {
  std::vector<const Instruction*> siblings;
  for (const Value& output : region.outputs) {
    if (output.index == 0) siblings.push_back(output.instruction);
  }
  return siblings;
}

}  // namespace dg::op
