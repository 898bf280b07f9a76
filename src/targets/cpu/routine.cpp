#include "targets/cpu/routine.hpp"

#include <algorithm>
#include <chrono>

#include "base/stop.hpp"
#include "ir/edit.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/control_flow.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/sources.hpp"
#include "targets/cpu/fusion.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/views.hpp"

namespace dg::cpu {
namespace {

std::optional<Operation> operation_for(const Instruction& instruction, PreparedWeights& weights) {
  if (is_fusable(instruction))
    return Operation{[&](Frame& frame) { store(instruction.result(), frame); }, true};
  for (const auto make : {pooling_operation, reduction_operation, selection_operation}) {
    if (std::optional<Operation> operation = make(instruction)) return operation;
  }
  return contraction_operation(instruction, weights);
}

}  // namespace

Routine::Routine(const Module& module) : module_(&module) {
  PreparedWeights weights;
  std::unordered_map<const Instruction*, std::optional<Operation>> operations;
  for (const auto& instruction : module.instructions) {
    check_stop();
    operations[instruction.get()] = operation_for(*instruction, weights);
  }
  fused_ = choose_fused(
      module, [&](const Instruction& user) { return operations[&user] && operations[&user]->streams; });

  for (const auto& owned : module.instructions) {
    const Instruction& instruction = *owned;
    if (instruction.as<op::Constant>()) constants_.push_back(instruction.result());
    if (instruction.as<op::Constant>() || instruction.as<op::Parameter>()) continue;
    if (instruction.as<op::Gather>()) {
      const auto check = [&instruction](Frame& frame) { check_indices(instruction, frame); };
      add_step({.instruction = &instruction, .run = check}, {instruction.inputs[1]});
    }
    if (fused_.contains(&instruction)) continue;
    Step step{.instruction = &instruction,
              .info = {std::string(instruction.op.name()), "", instruction.origins},
              .writes = instruction.results()};
    if (const std::optional<Operation>& operation = operations[&instruction]) {
      step.info.solver = operation->solver;
      step.run = operation->run;
      step.uses_arena = true;
    } else if (instruction.as<op::If>()) {
      for (const Module& branch : instruction.modules) step.branches.emplace_back(branch);
    } else {
      step.run = [&instruction](Frame& frame) { frame.evaluate(instruction); };
    }
    add_step(std::move(step), instruction.inputs);
  }
  plan_memory();
}

void Routine::add_step(Step step, const Values& inputs) {
  step.reads = stored_sources(inputs, step.info.origins);
  steps_.push_back(std::move(step));
}

// Looks through the fused instructions, and adds their origins.
Values Routine::stored_sources(const Values& values, Origins& origins) const {
  Values sources;
  std::unordered_set<Value> seen;
  for (Values pending = values; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (fused_.contains(value.instruction)) {
      merge_origins(origins, value.instruction->origins);
      pending.insert(pending.end(), value.instruction->inputs.begin(), value.instruction->inputs.end());
    } else {
      sources.push_back(value);
    }
  }
  return sources;
}

// A value whose size comes from data is allocated when that is known, and so never takes the room of its
// bound.
void Routine::plan_memory() {
  std::unordered_map<Value, std::vector<size_t>> uses;
  std::vector<std::vector<size_t>> after(steps_.size());
  DimSet from_data;
  for (size_t number = 0; number < steps_.size(); ++number) {
    const Step& step = steps_[number];
    if (number > 0) after[number] = {number - 1};
    for (const Value& value : step.reads) uses[value].push_back(number);
    for (const Value& value : step.writes) uses[value].push_back(number);
    for (const Dim& symbol : defined_symbols(*step.instruction)) from_data.insert(symbol);
  }
  Origins unused;
  for (const Value& output : stored_sources(module_->outputs, unused)) uses.erase(output);
  for (const auto& [value, steps] : uses) steps_[steps.back()].releases.push_back(value);

  std::vector<MemoryPlan::Buffer> buffers;
  DimSet symbols;
  for (const Step& step : steps_) {
    for (const Value& value : step.writes) {
      const std::vector<Dim> own = value.count().symbols();
      if (!step.uses_arena || !uses.contains(value) ||
          std::ranges::any_of(own, [&](const Dim& symbol) { return from_data.contains(symbol); })) {
        continue;
      }
      in_arena_.push_back(value);
      buffers.push_back({value.count() * static_cast<int64_t>(size_of(value.dtype())), uses[value]});
      symbols.insert(own.begin(), own.end());
    }
  }
  arena_sizes_.assign(symbols.begin(), symbols.end());
  memory_ = MemoryPlan(std::move(buffers), after);
}

const Frame::Places& Routine::lay_out(Workspace::Arena& arena, const SizeValues& sizes) const {
  const Extents values = sizes.evaluate(arena_sizes_);
  if (arena.laid_out_for == values) return arena.places;
  arena.laid_out_for.reset();
  const MemoryPlan::Layout layout = memory_.lay_out(sizes);
  if (layout.bytes > arena.memory.bytes()) {
    arena.memory = {};
    arena.memory = Tensor(DType::kU8, {static_cast<int64_t>(layout.bytes)});
  }
  for (size_t i = 0; i < in_arena_.size(); ++i)
    arena.places[in_arena_[i]] = arena.memory.data() + layout.offsets[i];
  arena.laid_out_for = values;
  return arena.places;
}

void Routine::run_step(const Step& step, Frame& frame, Workspace& workspace) {
  const Instruction& instruction = *step.instruction;
  if (!step.branches.empty()) {
    const Routine& branch = step.branches[choose_branch(instruction, frame.sizes)];
    const std::vector<Tensor> results = branch.run(frame.tensors(instruction.inputs), frame.sizes, workspace);
    for (size_t i = 0; i < results.size(); ++i) frame.set(instruction.result(i), results[i]);
    return;
  }
  const auto started = std::chrono::steady_clock::now();
  step.run(frame);
  const std::chrono::duration<double, std::milli> spent = std::chrono::steady_clock::now() - started;
  for (const Dim& symbol : instruction.symbols) {
    workspace.stats.sizes.push_back(
        {instruction.place(), frame.sizes.evaluate(symbol), symbol.interval().max});
  }
  if (step.writes.empty()) return;
  ++workspace.stats.kernel_launches;
  if (!workspace.observer) return;
  workspace.observer({step.info, spent.count(), [&] {
                        std::vector<Tensor> results = frame.tensors(step.writes);
                        for (Tensor& result : results) result = result.copy();
                        return results;
                      }});
}

std::vector<Tensor> Routine::run(std::span<const Tensor> inputs, SizeValues& sizes,
                                 Workspace& workspace) const {
  std::vector<Tensor> results;
  {
    Frame frame(sizes, lay_out(workspace.arenas[this], sizes));
    for (size_t i = 0; i < inputs.size(); ++i) frame.set(module_->parameters[i], inputs[i]);
    for (const Value& constant : constants_) frame.set(constant, constant.as<op::Constant>()->value);
    for (const Step& step : steps_) {
      run_step(step, frame, workspace);
      check_stop();
      for (const Value& value : step.releases) frame.release(value);
    }
    results = frame.tensors(module_->outputs);
  }
  // With the frame gone, any other owner is an input, a constant or another result.
  for (Tensor& result : results) {
    if (result.owner().use_count() != 1) result = result.copy();
  }
  return results;
}

void Routine::list_steps(std::vector<StepInfo>& steps) const {
  for (const Step& step : steps_) {
    for (const Routine& branch : step.branches) branch.list_steps(steps);
    if (step.run && !step.writes.empty()) steps.push_back(step.info);
  }
}

size_t Routine::constant_bytes() const {
  size_t bytes = 0;
  for (const Value& constant : constants_) bytes += constant.as<op::Constant>()->value.bytes();
  for (const Step& step : steps_) {
    for (const Routine& branch : step.branches) bytes += branch.constant_bytes();
  }
  return bytes;
}

}  // namespace dg::cpu
