#include "targets/cpu/routine.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <unordered_set>

#include "base/stop.hpp"
#include "ir/edit.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/control_flow.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "runtime/size_report.hpp"
#include "targets/cpu/costs.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/reader.hpp"
#include "targets/cpu/store.hpp"

namespace dg::cpu {
namespace {

// Readers compute a region's results. What they cannot compute is stored before, by code of our own or else
// by the reference evaluation.
Operation in_steps(const Module& region) {
  std::vector<std::pair<const Instruction*, std::optional<Operation>>> steps;
  for (const auto& inner : region.instructions) {
    if (!is_fusable(*inner) && inner->as<op::Parameter>() == nullptr && inner->as<op::Constant>() == nullptr)
      steps.emplace_back(inner.get(), own_operation(*inner));
  }
  Operation operation = {[&region, steps](Frame& frame) {
    for (const auto& [instruction, own] : steps) {
      if (!own || !own->streams) {
        for (const Value& input : instruction->inputs) store(op::without_reshapes(input), frame);
      }
      own ? own->run(frame) : frame.evaluate(*instruction);
    }
    for (const Value& result : region.outputs) store(result, frame);
  }};
  if (steps.empty() && region.outputs.size() == 1 && !region.outputs[0].instruction->inputs.empty()) {
    operation.bind = [result = region.outputs[0]](Frame& frame) {
      return bind_reader(result, frame.allocate(result), frame);
    };
  }
  return operation;
}

// Empty where all of it is left to the reference evaluation.
std::optional<Operation> operation_for(const Instruction& fusion, PreparedWeights& weights) {
  using Kind = op::Fusion::Kind;
  const Module& region = fusion.modules[0];
  const Kind kind = fusion.as<op::Fusion>()->kind;
  if (kind == Kind::kLoop) return in_steps(region);
  if (kind == Kind::kRow) return row_operation(fusion).value_or(in_steps(region));
  const Instruction& hero = op::hero_of(fusion);
  if (has_own_contraction(hero)) return contraction_operation(hero, region.outputs[0], weights);
  if (is_fusable(hero)) return in_steps(region);
  return region.outputs == hero.results() ? own_operation(hero) : std::nullopt;
}

// The region's results become the fusion's, and whatever else `run` has stored is dropped.
std::function<void(Frame&)> as_step(const Instruction& fusion, std::function<void(Frame&)> run) {
  const Module& region = fusion.modules[0];
  Values stored;
  for (const auto& inner : region.instructions) {
    if (inner->inputs.empty() || is_fusable(*inner)) continue;
    for (const Value& input : inner->inputs) stored.push_back(op::without_reshapes(input));
    std::ranges::copy(inner->results(), std::back_inserter(stored));
  }
  std::erase_if(stored, [&](Value value) {
    return value.as<op::Parameter>() != nullptr || std::ranges::count(region.outputs, value) > 0;
  });
  return [&fusion, &region, run = std::move(run), stored](Frame& frame) {
    run(frame);
    for (size_t i = 0; i < region.outputs.size(); ++i)
      frame.set(fusion.result(i), frame.take(region.outputs[i]));
    for (const Value& value : stored) frame.release(value);
  };
}

// A gather, and the value outside its region, or the constant, that holds its indices.
struct GatherSite {
  const Instruction* gather;
  Value indices;
};

// Readers take only the elements that they need, so a step of its own checks all the indices of a gather. It
// comes where the gather stood, or as soon after as fusion lets its indices and sizes be known.
class PendingGathers {
 public:
  explicit PendingGathers(const Module& module) {
    for (const auto& instruction : module.instructions) {
      for (const Dim& symbol : defined_symbols(*instruction)) undefined_.insert(symbol);
      if (instruction->as<op::Fusion>() != nullptr) list_gathers(*instruction);
      if (instruction->as<op::Fusion>() != nullptr || instruction->as<op::If>() != nullptr)
        unwritten_.insert(instruction.get());
    }
  }

  // For each step in turn.
  std::vector<GatherSite> due_before(const Instruction& step) {
    std::vector<GatherSite> due;
    for (auto next = sites_.begin();
         next != sites_.end() && next->first <= step.position && !step.as<op::Check>();) {
      const auto site = next++;
      if (is_ready(site->second)) due.push_back(sites_.extract(site).mapped());
    }
    unwritten_.erase(&step);
    for (const Dim& symbol : defined_symbols(step)) undefined_.erase(symbol);
    return due;
  }

 private:
  void list_gathers(const Instruction& fusion) {
    const Module& region = fusion.modules[0];
    for (const auto& inner : region.instructions) {
      if (inner->as<op::Gather>() == nullptr) continue;
      const Value indices = op::without_reshapes(inner->inputs[1]);
      const auto parameter = std::ranges::find(region.parameters, indices);
      sites_[inner->position] = {inner.get(), parameter == region.parameters.end()
                                                  ? indices
                                                  : fusion.inputs[parameter - region.parameters.begin()]};
    }
  }

  bool is_ready(const GatherSite& site) const {
    const auto is_undefined = [&](const Dim& symbol) { return undefined_.contains(symbol); };
    const auto is_unknown = [&](const Dim& size) {
      return std::ranges::any_of(size.symbols(), is_undefined);
    };
    return !unwritten_.contains(op::without_reshapes(site.indices).instruction) &&
           std::ranges::none_of(site.gather->inputs[0].shape(), is_unknown);
  }

  std::map<size_t, GatherSite> sites_;  // by position
  std::unordered_set<const Instruction*> unwritten_;
  DimSet undefined_;
};

}  // namespace

Routine::Routine(const Module& module) : module_(&module) {
  PreparedWeights weights;
  PendingGathers gathers(module);
  for (const auto& owned : module.instructions) {
    check_stop();
    const Instruction& instruction = *owned;
    if (instruction.as<op::Constant>() || instruction.as<op::Parameter>() || instruction.as<op::Reshape>())
      continue;
    for (const auto& [gather, indices] : gathers.due_before(instruction))
      add_index_check(*gather, op::without_reshapes(indices));
    Step step{.instruction = &instruction,
              .info = {std::string(instruction.op.name()), "", instruction.origins},
              .run = [&instruction](Frame& frame) { frame.evaluate(instruction); },
              .writes = instruction.results()};
    if (instruction.as<op::If>()) {
      step.run = nullptr;
      for (const Module& branch : instruction.modules) step.branches.emplace_back(branch);
    } else if (const auto* fusion = instruction.as<op::Fusion>()) {
      const bool is_loop = fusion->kind == op::Fusion::Kind::kLoop;
      step.info.name =
          (is_loop ? *instruction.modules[0].outputs.at(0).instruction : op::hero_of(instruction)).op.name();
      if (const std::optional<Operation> operation = operation_for(instruction, weights)) {
        step.info.solver = operation->solver;
        step.run = as_step(instruction, operation->run);
        step.bind = operation->bind;
        list_arguments(instruction);
        step.uses_arena = true;
        step.symbols = used_symbols(instruction);
      }
    }
    add_step(std::move(step), instruction.inputs);
  }
  plan_memory();
  can_bind_ = !steps_.empty() && std::ranges::all_of(steps_, [](const Step& step) {
    return step.branches.empty() && step.defines.empty() && (step.bind || step.writes.empty());
  });
  DimSet symbols;
  for (const Step& step : steps_) symbols.insert(step.symbols.begin(), step.symbols.end());
  symbols_.assign(symbols.begin(), symbols.end());
}

// An attention's sub-module takes its products first, which no input holds.
void Routine::list_arguments(const Instruction& instruction) {
  const Module& inner = instruction.modules[0];
  const size_t given = inner.parameters.size() - (instruction.as<op::Attention>() != nullptr ? 1 : 0);
  for (size_t i = 1; i <= given; ++i)
    arguments_[*(inner.parameters.end() - i)] = *(instruction.inputs.end() - i);
  for (const auto& member : inner.instructions) {
    if (member->as<op::Attention>() != nullptr) list_arguments(*member);
  }
}

void Routine::add_index_check(const Instruction& gather, Value indices) {
  const auto check = [&gather, indices](Frame& frame) {
    check_indices(gather, frame.tensor(indices), frame.sizes);
  };
  add_step({.instruction = &gather, .run = check}, {indices});
}

void Routine::add_step(Step step, const Values& inputs) {
  std::ranges::transform(inputs, std::back_inserter(step.reads), op::without_reshapes);
  if (step.branches.empty()) step.defines = defined_symbols(*step.instruction);
  steps_.push_back(std::move(step));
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
  for (const Value& output : module_->outputs) uses.erase(op::without_reshapes(output));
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
      in_arena_.push_back(step.instruction->modules[0].outputs[value.index]);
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
  const auto now = [&] {
    return workspace.observer ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point();
  };
  const auto started = now();
  step.run(frame);
  const std::chrono::duration<double, std::milli> spent = now() - started;
  for (const Dim& symbol : step.defines) {
    workspace.stats.sizes.push_back(report_size(instruction, symbol, frame.sizes));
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

// Empty if a step is not small, or cannot be bound.
std::vector<Replay> Routine::bind_steps(Frame& frame) const {
  constexpr int64_t kMostElements = 8 * kTile;
  std::vector<Replay> steps;
  for (const Step& step : steps_) {
    // Later sizes may be senseless unless it passes.
    if (step.instruction->as<op::Check>() != nullptr) step.run(frame);
    if (step.writes.empty()) {
      steps.emplace_back([&step, &frame] { step.run(frame); });
      continue;
    }
    const int64_t count = frame.count(step.writes[0]);
    if (count == 0 || count > kMostElements || !steps.emplace_back(step.bind(frame))) return {};
    frame.set(step.writes[0], frame.tensor(step.instruction->modules[0].outputs[0]));
  }
  return steps;
}

bool Routine::is_recorded(std::span<const Tensor> inputs, SizeValues& sizes,
                          Workspace::Recording& recording) const {
  Extents values = sizes.evaluate(symbols_);
  if (recording.frame && recording.sizes == values && &recording.frame->sizes == &sizes)
    return !recording.steps.empty();
  recording.steps.clear();
  recording.sizes = std::move(values);
  // Its values have memory of their own, which outlasts any change to the arena.
  static const Frame::Places kNowhere;
  Frame& frame = recording.frame.emplace(sizes, kNowhere, arguments_);
  for (size_t i = 0; i < inputs.size(); ++i) frame.lend(module_->parameters[i], inputs[i]);
  recording.steps = bind_steps(frame);
  return !recording.steps.empty();
}

std::vector<Tensor> Routine::replay(std::span<const Tensor> inputs, Workspace::Recording& recording,
                                    RunStats& stats) const {
  Frame& frame = *recording.frame;
  for (size_t i = 0; i < inputs.size(); ++i) frame.lend(module_->parameters[i], inputs[i]);
  for (size_t i = 0; i < steps_.size(); ++i) {
    recording.steps[i]();
    stats.kernel_launches += steps_[i].writes.empty() ? 0 : 1;
  }
  std::vector<Tensor> results;
  results.reserve(module_->outputs.size());
  for (const Value& output : module_->outputs) {
    const Tensor* stored = frame.find(output);
    results.push_back(stored != nullptr ? stored->copy() : frame.tensor(output).copy());
  }
  return results;
}

std::vector<Tensor> Routine::run(std::span<const Tensor> inputs, SizeValues& sizes,
                                 Workspace& workspace) const {
  Workspace::Arena& arena = workspace.arenas[this];
  if (can_bind_ && !workspace.observer && is_recorded(inputs, sizes, arena.recording))
    return replay(inputs, arena.recording, workspace.stats);
  std::vector<Tensor> results;
  {
    arena.readers.resize(steps_.size());
    Frame frame(sizes, lay_out(arena, sizes), arguments_);
    frame.recycler = &workspace.recycler;
    frame.reserve(inputs.size() + 8);
    for (size_t i = 0; i < inputs.size(); ++i) frame.set(module_->parameters[i], inputs[i]);
    for (const Step& step : steps_) {
      frame.kept = &arena.readers[&step - steps_.data()];
      frame.kept->open(sizes.evaluate(step.symbols));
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

}  // namespace dg::cpu
