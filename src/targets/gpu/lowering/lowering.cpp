#include "targets/gpu/lowering/lowering.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "base/error.hpp"
#include "base/stop.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"
#include "targets/gpu/lowering/repetition.hpp"
#include "targets/gpu/lowering/updates.hpp"

namespace dg::gpu {
namespace {

using Lower = void (*)(Lowering&, const Instruction&);

Lower lowering_of(const Instruction& instruction) {
  static const std::map<const OpKind*, Lower> lowerings = {
      {&kind_of<op::Cumulate>(), lower_cumulate},      {&kind_of<op::Scatter>(), lower_scatter},
      {&kind_of<op::NonZero>(), lower_nonzero},        {&kind_of<op::TopK>(), lower_topk},
      {&kind_of<op::SelectTopK>(), lower_select_topk}, {&kind_of<op::Nms>(), lower_nms}};
  const auto found = lowerings.find(&instruction.op.kind());
  if (found == lowerings.end())
    throw InternalError() << "the GPU target has no kernel for " << instruction.op.name();
  return found->second;
}

class StageLowering {
 public:
  StageLowering(const Stage& stage, const Architecture& architecture, const SolverChoices& solvers)
      : plan_(stage, architecture), solvers_(solvers) {
    std::vector<BufferId> inputs, outputs;
    for (size_t i = 0; i < stage.module.parameters.size(); ++i) inputs.push_back(plan_.input(i));
    for (size_t i = 0; i < stage.module.outputs.size(); ++i) outputs.push_back(plan_.output(i));
    for (const auto& [input, output, made, fits] : find_updated_inputs(stage.module)) {
      plan_.add_update(input, output, fits);
      destinations_[made] = outputs[output];
    }
    lower_module(stage.module, inputs, outputs);
    publish();
  }

  StagePlan finish() && { return std::move(plan_).finish(); }

 private:
  void lower_module(const Module& module, const std::vector<BufferId>& inputs,
                    const std::vector<BufferId>& outputs) {
    // A loop keeps the number of the trip, and a condition that always holds, to itself.
    const auto parameters = std::span(module.parameters).last(inputs.size());
    const auto results = std::span(module.outputs).last(outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) bindings_.stored[parameters[i]] = inputs[i];
    // Each output is the result of a fusion that can write it in place, and of no other use.
    for (size_t i = 0; i < outputs.size(); ++i) destinations_[op::without_reshapes(results[i])] = outputs[i];
    for (const auto& instruction : module.instructions) {
      check_stop();
      if (instruction->as<op::ReadSize>() != nullptr) continue;
      plan_.enter(*instruction);
      try {
        lower_instruction(*instruction);
      } catch (Error& error) {
        error.prepend(instruction->place());
        throw;
      }
    }
  }

  void lower_instruction(const Instruction& instruction) {
    if (const auto* check = instruction.as<op::Check>()) {
      plan_.add_check({check->condition, check->message, check->values}, instruction.place(),
                      order_of(instruction));
    } else if (const auto* constant = instruction.as<op::Constant>()) {
      bindings_.stored[instruction.result()] = plan_.add_weights(constant->value);
    } else if (instruction.as<op::Reshape>() != nullptr) {
      bindings_.stored[instruction.result()] = bindings_.stored.at(instruction.inputs[0]);
    } else if (instruction.as<op::If>() != nullptr) {
      lower_if(instruction);
    } else if (instruction.as<op::Loop>() != nullptr) {
      lower_repetition(
          plan_, bindings_, instruction,
          std::bind_front(&StageLowering::lower_module, this, std::cref(instruction.modules[0])));
    } else if (instruction.as<op::Fusion>() != nullptr) {
      lower_fusion(instruction);
      plan_.leave(instruction);
    }
  }

  void lower_fusion(const Instruction& fusion) {
    bindings_.enter(fusion);
    Lowering lowering{plan_, bindings_, fusion, destinations_, sorts_};
    switch (fusion.as<op::Fusion>()->kind) {
      case op::Fusion::Kind::kLoop:
        return lower_loops(lowering);
      case op::Fusion::Kind::kRow:
        return lower_rows(lowering);
      case op::Fusion::Kind::kContraction: {
        const BufferId result = lowering.add_result();
        if (fusion.result().count() != 0) solvers_.lower(plan_, {fusion, bindings_, result});
        return;
      }
      case op::Fusion::Kind::kInput:
        return lowering_of(op::hero_of(fusion))(lowering, op::hero_of(fusion));
    }
  }

  // Both branches are in the plan. Each kernel of a branch returns at once unless its condition holds.
  void lower_if(const Instruction& instruction) {
    std::vector<BufferId> inputs, outputs;
    for (const Value& input : instruction.inputs) inputs.push_back(bindings_.stored.at(input));
    for (const Value& result : instruction.results())
      outputs.push_back(bindings_.stored[result] = plan_.add_destination(result.type()));
    const Dim taken = select(instruction.as<op::If>()->condition, 1, 0);
    for (size_t number = 0; number < 2; ++number) {
      plan_.in_branch(instruction, number, number == 0 ? taken : negated(taken),
                      [&] { lower_module(instruction.modules[number], inputs, outputs); });
    }
  }

  void publish() {
    constexpr int kThreads = 128;
    const std::optional<PlanBuilder::Report> report = plan_.add_report();
    if (!report) return;
    KernelWriter kernel(plan_, {"publish"}, kThreads);
    kernel.include("kernels/publish.hpp");
    kernel.run(call(
        "publish", {kThreads, !report->has_sizes},
        {aggregate("", {kernel.table(report->first_word), kernel.size(static_cast<int64_t>(report->words))}),
         kernel.write(report->buffer)}));
    std::move(kernel).launch({1, 1, 1});
  }

  PlanBuilder plan_;
  Bindings bindings_;
  std::unordered_map<Value, BufferId> destinations_;
  std::vector<SharedSort> sorts_;
  const SolverChoices& solvers_;
};

}  // namespace

StagePlan lower_stage(const Stage& stage, const Architecture& architecture, const SolverChoices& solvers) {
  return StageLowering(stage, architecture, solvers).finish();
}

}  // namespace dg::gpu
