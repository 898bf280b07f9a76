#include "targets/gpu/lowering/lowering.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/stop.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"
#include "passes/loop_fusion.hpp"

namespace dg::gpu {
namespace {

using Lower = void (*)(Lowering&, const Instruction&);

Lower written_lowering(const Instruction& instruction) {
  static const std::map<const OpKind*, Lower> lowerings = {
      {&kind_of<op::Reduce>(), lower_reduce},   {&kind_of<op::Cumulate>(), lower_cumulate},
      {&kind_of<op::Scatter>(), lower_scatter}, {&kind_of<op::NonZero>(), lower_nonzero},
      {&kind_of<op::TopK>(), lower_topk},       {&kind_of<op::SelectTopK>(), lower_select_topk},
      {&kind_of<op::Nms>(), lower_nms}};
  const auto found = lowerings.find(&instruction.op.kind());
  if (found == lowerings.end())
    throw InternalError() << "the GPU target has no kernel for " << instruction.op.name();
  return found->second;
}

class StageLowering {
 public:
  StageLowering(const Stage& stage, const Architecture& architecture, const SolverChoices& solvers)
      : plan_(stage, architecture), loops_(plan_, stored_), solvers_(solvers) {
    const Module& module = stage.module;
    for (size_t i = 0; i < module.parameters.size(); ++i) stored_[module.parameters[i]] = plan_.input(i);
    lower_module(module);
    for (size_t i = 0; i < module.outputs.size(); ++i) loops_.add_store(module.outputs[i], plan_.output(i));
    loops_.flush_all();
    publish();
  }

  StagePlan finish() && { return std::move(plan_).finish(); }

 private:
  void lower_module(const Module& module) {
    const std::unordered_set<const Instruction*> fused = find_fused(module);
    const Users users = find_users(module);
    for (const auto& instruction : module.instructions) {
      plan_.enter(*instruction);
      check_stop();
      if (fused.contains(instruction.get()) || instruction->as<op::Parameter>() != nullptr) continue;
      try {
        lower_instruction(*instruction, users);
      } catch (Error& error) {
        error.prepend(instruction->place());
        throw;
      }
    }
  }

  void lower_instruction(const Instruction& instruction, const Users& users) {
    Lowering lowering{plan_, stored_, loops_, users};
    if (const auto* check = instruction.as<op::Check>()) {
      plan_.add_check(instruction, {check->condition, check->message, check->values});
    } else if (instruction.as<op::ReadSize>() != nullptr) {
      loops_.add_read_size(instruction);
    } else if (is_fusible(instruction)) {
      loops_.add_store(instruction.result(), lowering.add_result(instruction.result()));
    } else if (instruction.as<op::If>() != nullptr) {
      lower_if(instruction);
    } else if (instruction.as<op::Conv>() != nullptr || instruction.as<op::MatMul>() != nullptr) {
      lower_contraction(lowering, instruction);
    } else {
      loops_.flush_for(instruction);
      written_lowering(instruction)(lowering, instruction);
    }
  }

  // A buffer that holds the value's elements in order, which may be one that holds them under another shape.
  BufferId buffer_of(const Value& value, bool may_be_input) {
    const Value source = before_fused_reshapes(value, stored_);
    if (const auto* constant = source.as<op::Constant>()) return plan_.add_weights(constant->value);
    const auto found = stored_.find(source);
    if (found != stored_.end() &&
        (may_be_input || plan_.buffer(found->second).kind != Buffer::Kind::kInput)) {
      return found->second;
    }
    // Only code under the same condition may rely on a copy.
    const auto [copy, is_new] = copies_[plan_.condition].try_emplace(source);
    if (is_new) loops_.add_store(source, copy->second = plan_.add_arena(source.type()));
    return copy->second;
  }

  void lower_contraction(Lowering& lowering, const Instruction& instruction) {
    Contraction contraction{instruction, {}, lowering.add_result(instruction.result())};
    if (instruction.result().count() == 0) return;
    loops_.flush_for(instruction);
    for (const Value& input : instruction.inputs) {
      loops_.flush_for(contraction.inputs.emplace_back(buffer_of(input, false)));
    }
    solvers_.lower(plan_, contraction);
  }

  // Both branches are in the plan. Each kernel of a branch returns at once unless its condition holds.
  void lower_if(const Instruction& instruction) {
    std::vector<BufferId> inputs;
    for (const Value& input : instruction.inputs) inputs.push_back(buffer_of(input, true));
    for (const Value& result : instruction.results()) stored_[result] = plan_.add_arena(result.type());
    const Dim outer = plan_.condition;
    const Dim taken = select(instruction.as<op::If>()->condition, 1, 0);
    for (size_t number = 0; number < 2; ++number) {
      const Module& branch = instruction.modules[number];
      plan_.condition = both(outer, number == 0 ? taken : negated(taken));
      for (size_t i = 0; i < inputs.size(); ++i) stored_[branch.parameters[i]] = inputs[i];
      lower_module(branch);
      for (size_t i = 0; i < branch.outputs.size(); ++i)
        loops_.add_store(branch.outputs[i], stored_.at(instruction.result(i)));
    }
    plan_.condition = outer;
  }

  void publish() {
    constexpr int kThreads = 128;
    const std::optional<PlanBuilder::Report> report = plan_.add_report();
    if (!report) return;
    KernelWriter kernel(plan_, {"publish"}, kThreads);
    kernel.include("kernels/publish.hpp");
    kernel.line("publish<", kThreads, ", ", !report->has_sizes, ">({", kernel.table(report->first_word), ", ",
                report->words, "}, ", kernel.write(report->buffer), ");");
    std::move(kernel).launch({1, 1, 1});
  }

  PlanBuilder plan_;
  StoredValues stored_;
  std::unordered_map<Dim, StoredValues> copies_;  // aligned, of inputs
  LoopQueue loops_;
  const SolverChoices& solvers_;
};

}  // namespace

StagePlan lower_stage(const Stage& stage, const Architecture& architecture, const SolverChoices& solvers) {
  return StageLowering(stage, architecture, solvers).finish();
}

}  // namespace dg::gpu
