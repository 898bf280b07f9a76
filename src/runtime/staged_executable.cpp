#include <algorithm>
#include <array>
#include <iterator>
#include <memory_resource>
#include <unordered_map>
#include <utility>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/stop.hpp"
#include "base/switches.hpp"
#include "ir/evaluate.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/control_flow.hpp"
#include "ir/text.hpp"
#include "ir/verifier.hpp"
#include "runtime/backend.hpp"
#include "runtime/bool_inputs.hpp"
#include "runtime/dry_runner.hpp"
#include "runtime/schedule.hpp"
#include "runtime/tracing.hpp"
#include "runtime/wait_causes.hpp"

namespace dg {
namespace {

// In this order, since each points into the one before.
struct StagedProgram {
  Module module;
  std::optional<Module> on_bytes;  // runs in its place, if it takes bools
  StagedModule staged;
  std::unique_ptr<Backend> backend;
};

// The tensors of one module's run. The host keeps its own copies of the small values that it computes.
struct Frame {
  using Tensors = std::pmr::unordered_map<Value, Tensor>;

  explicit Frame(std::pmr::memory_resource* memory = std::pmr::get_default_resource())
      : shared(memory), on_host(memory) {}

  static std::vector<Tensor> get(const Tensors& from, const Values& values) {
    std::vector<Tensor> tensors;
    tensors.reserve(values.size());
    for (const Value& value : values) tensors.push_back(from.at(value));
    return tensors;
  }

  static void put(Tensors& into, const Values& values, std::vector<Tensor> tensors) {
    for (size_t i = 0; i < values.size(); ++i) into.insert_or_assign(values[i], std::move(tensors[i]));
  }

  Tensors shared;
  Tensors on_host;
};

class StagedContext : public Context {
 public:
  StagedContext(std::shared_ptr<const StagedProgram> program, std::unique_ptr<StageRunner> runner)
      : program_(std::move(program)), runner_(std::move(runner)) {}

  void start(std::span<const Tensor> inputs, const RunOptions& options) override {
    is_running_ = false;
    const Schedule& schedule = program_->staged.schedule;
    std::vector<Tensor> viewed;
    if (program_->on_bytes) {
      std::ranges::transform(inputs, std::back_inserter(viewed), bools_as_bytes);
      inputs = viewed;
    }
    frame_ = open_frame(schedule, inputs);
    wait_observer_ = options.wait_observer;
    if (wait_observer_ && wait_causes_.empty()) wait_causes_ = wait_causes(program_->staged);
    runner_->begin(tracing_.added_to(options));
    try {
      for (size_t i = 0; i + 1 < schedule.actions.size(); ++i) perform(schedule.actions[i], frame_);
      const auto& last = std::get<StageAction>(schedule.actions.back());
      runner_->start(last.stage, Frame::get(frame_.shared, last.inputs), sizes_, options.results);
    } catch (...) {
      // Kernels may still be reading the caller's inputs, and a fault of theirs came first.
      runner_->wait(sizes_);
      throw;
    }
    is_running_ = true;
  }

  std::vector<Tensor> finish() override {
    if (!std::exchange(is_running_, false)) throw InputError() << "no run has been started";
    const Frame until_the_wait = std::move(frame_);
    runner_->wait(sizes_);
    return runner_->take_results(sizes_);
  }

  bool fills_outputs() const override { return runner_->fills_outputs(); }

  RunStats stats() const override {
    RunStats stats = runner_->stats();
    stats.stages = std::ssize(program_->staged.stages);
    return stats;
  }

 private:
  Frame open_frame(const Schedule& schedule, std::span<const Tensor> inputs,
                   std::pmr::memory_resource* memory = std::pmr::get_default_resource()) {
    bind_inputs(*schedule.module, inputs, sizes_);
    Frame frame(memory);
    for (size_t i = 0; i < inputs.size(); ++i)
      frame.shared.emplace(schedule.module->parameters[i], inputs[i]);
    return frame;
  }

  std::vector<Tensor> run_inner(const Schedule& schedule, std::span<const Tensor> inputs, bool is_loop_body) {
    // A recurrent cell computes for less time than the heap would take over these.
    std::array<std::byte, 4096> room;
    std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
    Frame frame = open_frame(schedule, inputs, &memory);
    if (is_loop_body) frame.on_host.emplace(schedule.module->parameters[0], inputs[0]);
    for (const auto& action : schedule.actions) perform(action, frame);
    return Frame::get(frame.shared, schedule.outputs);
  }

  void perform(const std::variant<HostAction, StageAction, ControlAction>& action, Frame& frame) {
    check_stop();
    std::visit([&](const auto& one) { perform_one(one, frame); }, action);
  }

  void perform_one(const HostAction& action, Frame& frame) {
    const Instruction& instruction = *action.instruction;
    Frame::put(frame.on_host, instruction.results(),
               evaluate(instruction, Frame::get(frame.on_host, instruction.inputs), sizes_));
  }

  void perform_one(const StageAction& action, Frame& frame) {
    runner_->start(action.stage, Frame::get(frame.shared, action.inputs), sizes_, Memory::kDevice);
    if (action.defines_sizes) runner_->wait(sizes_);
    if (action.defines_sizes && wait_observer_) wait_observer_(wait_causes_[action.stage]);
    Frame::put(frame.shared, action.outputs, runner_->take_results(sizes_));
  }

  void perform_one(const ControlAction& action, Frame& frame) {
    const Instruction& instruction = *action.instruction;
    const std::vector<Tensor> inputs = Frame::get(frame.shared, instruction.inputs);
    Frame::put(frame.shared, instruction.results(),
               instruction.as<op::Loop>() != nullptr
                   ? run_loop(instruction, action.modules[0], inputs)
                   : run_inner(action.modules[choose_branch(instruction, sizes_)], inputs, false));
  }

  std::vector<Tensor> run_loop(const Instruction& loop, const Schedule& body, std::vector<Tensor> inputs) {
    const auto stack = [&](DType dtype, const Extents& extents, std::span<const Tensor> items) {
      return runner_->stack(dtype, extents, items);
    };
    // Or each iteration would upload them again.
    for (Tensor& input : inputs) {
      if (input.memory() == Memory::kHost) input = stack(input.dtype(), input.extents(), {&input, 1});
    }
    const auto iterate = [&](std::span<const Tensor> arguments) {
      std::vector<Tensor> results = run_inner(body, arguments, true);
      return LoopDriver::Iteration{sizes_.evaluate(body.goes_on) != 0, std::move(results)};
    };
    return drive_loop(loop, inputs, sizes_, {iterate, stack});
  }

  std::shared_ptr<const StagedProgram> program_;
  std::unique_ptr<StageRunner> runner_;
  Tracing tracing_;
  std::function<void(const std::string&)> wait_observer_;
  std::vector<std::string> wait_causes_;
  SizeValues sizes_;
  Frame frame_;
  bool is_running_ = false;
};

class StagedExecutable : public Executable {
 public:
  explicit StagedExecutable(std::shared_ptr<const StagedProgram> program) : program_(std::move(program)) {}

  std::unique_ptr<Context> make_context() const override {
    return std::make_unique<StagedContext>(program_, program_->backend->make_runner());
  }
  const Module& module() const override { return program_->module; }
  std::vector<StepInfo> steps() const override { return program_->backend->steps(); }
  std::vector<std::string> stage_breaks() const override {
    std::vector<std::string> causes = program_->staged.breaks;
    std::ranges::move(program_->backend->waits(), std::back_inserter(causes));
    return causes;
  }
  Artifacts artifacts() const override { return program_->backend->artifacts(); }
  bool has_plan() const override { return program_->backend->has_footprints(); }

  RunPlan plan(std::span<const Tensor> inputs) const override {
    constexpr int64_t kUsualCount = 100;
    try {
      return plan_with(inputs, kUsualCount);
    } catch (const RunError&) {  // the model's checks may refuse that guess
      return plan_with(inputs, 1);
    }
  }

 private:
  RunPlan plan_with(std::span<const Tensor> inputs, int64_t assumed_size) const {
    auto runner = std::make_unique<DryRunner>(program_->staged, *program_->backend, assumed_size);
    const DryRunner& dry = *runner;
    StagedContext context(program_, std::move(runner));
    context.run(inputs);
    RunPlan plan = {context.stats(), dry.distinct_kernels()};
    for (const Tensor& input : inputs) plan.stats.device_bytes += input.bytes();
    if (plan.stats.host_syncs > 0 || dry.follows_data()) plan.assumed_size = assumed_size;
    return plan;
  }

  std::shared_ptr<const StagedProgram> program_;
};

}  // namespace

std::shared_ptr<const Executable> compile_in_stages(
    Module module, StageScope scope, const FusionCosts& costs,
    const std::function<std::unique_ptr<Backend>(std::span<const Stage>)>& compile) {
  auto program = std::make_shared<StagedProgram>();
  program->module = std::move(module);
  program->on_bytes = with_byte_parameters(program->module);
  program->staged = cut_into_stages(program->on_bytes ? *program->on_bytes : program->module, scope);
  const auto options =
      FusionOptions::from(switch_list("DISABLE_PASSES"), switch_on("DISABLE_POINTWISE_FUSION"));
  for (Stage& stage : program->staged.stages) {
    fuse(stage.module, costs, options);
    verify(stage.module, stage.host_sizes);
    if (switch_on("TRACE_PASSES"))
      trace(cat("after the pass fusion:\n", to_text(stage.module, {.most_elements = 8})));
  }
  program->backend = compile(program->staged.stages);
  return std::make_shared<StagedExecutable>(std::move(program));
}

}  // namespace dg
