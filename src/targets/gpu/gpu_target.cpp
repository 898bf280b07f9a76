#include "targets/gpu/gpu_target.hpp"

#include <map>

#include "base/error.hpp"
#include "base/stop.hpp"
#include "base/switches.hpp"
#include "targets/gpu/device/kernel_cache.hpp"
#include "targets/gpu/execution/footprint.hpp"
#include "targets/gpu/execution/playback.hpp"
#include "targets/gpu/execution/runner.hpp"
#include "targets/gpu/execution/weights.hpp"
#include "targets/gpu/lowering/costs.hpp"
#include "targets/gpu/lowering/lowering.hpp"

namespace dg::gpu {
namespace {

// The steps that use each buffer.
std::vector<std::vector<size_t>> users_of_buffers(const StagePlan& plan) {
  std::vector<std::vector<size_t>> users(plan.buffers.size());
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (const BufferId id : plan.steps[step].reads) users[plan.memory_of(id)].push_back(step);
    for (const BufferId id : plan.steps[step].writes) users[plan.memory_of(id)].push_back(step);
  }
  return users;
}

void plan_memory(CompiledStage& stage) {
  const std::vector<std::vector<size_t>> users = users_of_buffers(stage.plan);
  std::vector<MemoryPlan::Buffer> buffers;
  for (BufferId id = 0; id < users.size(); ++id) {
    const Buffer& buffer = stage.plan.buffers[id];
    if (buffer.kind != Buffer::Kind::kArena || users[id].empty()) continue;
    stage.arena_buffers.push_back(id);
    buffers.push_back({buffer.capacity * static_cast<int64_t>(size_of(buffer.type.dtype)), users[id]});
  }
  std::vector<std::vector<size_t>> after;
  for (const Step& step : stage.plan.steps) after.push_back(step.after);
  stage.memory = MemoryPlan(std::move(buffers), after);
  for (size_t step = 0; step < after.size(); ++step) stage.plan.steps[step].after = std::move(after[step]);
}

class GpuBackend : public Backend {
 public:
  GpuBackend(std::span<const Stage> stages, const Compiler& compiler, std::shared_ptr<Device> device,
             const CompileOptions& options)
      : device_(std::move(device)),
        architecture_(compiler.architecture().name),
        ends_loops_(loops_end_on_device(device_.get(), compiler.architecture())) {
    const std::unique_ptr<SolverChoices> solvers = choose_solvers(stages, compiler, device_, options);
    artifacts_ = solvers->artifacts();
    for (const Stage& stage : stages) {
      plan_memory(stages_.emplace_back(
          CompiledStage{lower_stage(stage, compiler.architecture(), *solvers), stage.host_sizes}));
    }
    build_kernels(compiler, options);
    weight_bytes_ = bytes_of_weights(stages_);
    if (const int64_t limit = switch_number("MEMORY_LIMIT"); limit > 0) memory_limit_ = limit;
    if (weight_bytes_ > memory_limit_)
      throw DeviceError() << "the weights alone take " << weight_bytes_ << " bytes, but the memory limit is "
                          << memory_limit_;
    if (device_) upload_weights(stages_, *device_);
  }

  std::unique_ptr<StageRunner> make_runner() const override {
    if (!device_)
      throw DeviceError() << "this program was compiled for " << architecture_
                          << " without such a GPU, and cannot run here";
    return gpu::make_runner(device_, stages_, weight_bytes_, memory_limit_);
  }

  std::vector<StepInfo> steps() const override {
    std::vector<StepInfo> all;
    for (const CompiledStage& stage : stages_) {
      for (const Step& step : stage.plan.steps) {
        if (!step.stands_in_for && typical(step.when) != 0) all.push_back(step.info);
      }
    }
    return all;
  }

  std::vector<std::string> waits() const override {
    std::vector<std::string> causes;
    for (const CompiledStage& stage : stages_) {
      for (const PlannedLoop& loop : stage.plan.loops) {
        if (!ends_loops_ && !loop.is_counted && !is_written_out(loop, typical(loop.most_rounds)))
          causes.push_back(loop.place +
                           ": unless its trips stay the same from run to run, the host asks now and then "
                           "whether it has ended");
      }
    }
    return causes;
  }

  Artifacts artifacts() const override { return artifacts_; }
  bool has_footprints() const override { return true; }
  StageFootprint footprint(size_t stage, const SizeValues& sizes) const override {
    return footprint_of(stages_[stage], sizes, weight_bytes_);
  }

 private:
  void build_kernels(const Compiler& compiler, const CompileOptions& options) {
    std::vector<KernelSource> sources;
    std::map<std::string, std::vector<std::shared_ptr<const Kernel>*>> places;  // by key
    for (CompiledStage& stage : stages_) {
      stage.kernels.resize(stage.plan.steps.size());
      for (size_t step = 0; step < stage.kernels.size(); ++step) {
        const auto* work = std::get_if<KernelWork>(&stage.plan.steps[step].work);
        if (work == nullptr) continue;
        auto& same = places[kernel_key(compiler, work->source)];
        if (same.empty()) sources.push_back(work->source);
        same.push_back(&stage.kernels[step]);
      }
    }
    std::vector<std::string> code = compile_kernels(compiler, sources, options.saved.get());
    for (size_t i = 0; i < sources.size(); ++i) {
      check_stop();
      const std::string key = kernel_key(compiler, sources[i]);
      const std::shared_ptr<const Kernel> kernel =
          device_ ? device_->load(code[i], sources[i].name) : nullptr;
      for (std::shared_ptr<const Kernel>* place : places.at(key)) *place = kernel;
      artifacts_[key] = std::move(code[i]);
    }
  }

  std::shared_ptr<Device> device_;  // null if the GPU is absent
  std::string architecture_;
  bool ends_loops_;
  std::vector<CompiledStage> stages_;
  Artifacts artifacts_;  // the tuner's choices and the code objects
  size_t weight_bytes_ = 0;
  size_t memory_limit_ = SIZE_MAX;
};

class GpuTarget : public Target {
 public:
  GpuTarget(std::shared_ptr<const Compiler> compiler, std::shared_ptr<Device> device)
      : compiler_(std::move(compiler)), device_(std::move(device)) {}

  std::string description() const override {
    const std::string& architecture = compiler_->architecture().name;
    if (!device_) return cat("gpu (", architecture, ", not present)");
    return cat(device_->info().backend == "sim" ? "sim" : "gpu", " (", device_->info().name, ", ",
               architecture, ')');
  }

  std::shared_ptr<const Executable> compile(Module module, const CompileOptions& options) const override {
    return compile_in_stages(std::move(module), StageScope::kLearntSizes, GpuCosts(compiler_->architecture()),
                             [&](std::span<const Stage> stages) {
                               return std::make_unique<GpuBackend>(stages, *compiler_, device_, options);
                             });
  }

  bool multiplies_float8() const override { return compiler_->architecture().float8 != Float8::kNone; }

  Tensor to_target(const Tensor& tensor) const override {
    if (tensor.memory() == Memory::kDevice) return tensor;
    Tensor copy = device_tensor(tensor.dtype(), tensor.extents(),
                                device().allocate(std::max<size_t>(tensor.bytes(), 1)));
    transfer(tensor, [&](Queue& queue) { queue.upload(span_of(copy), tensor.data()); });
    return copy;
  }

  Tensor to_host(const Tensor& tensor) const override {
    if (tensor.memory() == Memory::kHost) return tensor;
    Tensor copy(tensor.dtype(), tensor.extents());
    transfer(tensor, [&](Queue& queue) { queue.download(copy.data(), span_of(tensor)); });
    return copy;
  }

 private:
  Device& device() const {
    if (!device_)
      throw DeviceError() << "there is no " << compiler_->architecture().name << " GPU to hold a tensor";
    return *device_;
  }

  void transfer(const Tensor& tensor, const std::function<void(Queue&)>& copy) const {
    if (tensor.bytes() == 0) return;
    const std::unique_ptr<Queue> queue = device().make_queue();
    copy(*queue);
    queue->wait();
  }

  std::shared_ptr<const Compiler> compiler_;
  std::shared_ptr<Device> device_;
};

}  // namespace

std::shared_ptr<Target> make_target(std::shared_ptr<Device> device) {
  std::shared_ptr<const Compiler> compiler = device->compiler();
  return std::make_shared<GpuTarget>(std::move(compiler), std::move(device));
}

std::shared_ptr<Target> make_offline_target(std::shared_ptr<const Compiler> compiler) {
  return std::make_shared<GpuTarget>(std::move(compiler), nullptr);
}

}  // namespace dg::gpu
