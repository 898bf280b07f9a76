#include "targets/cpu/cpu_target.hpp"

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "ir/ops/control_flow.hpp"
#include "runtime/backend.hpp"
#include "targets/cpu/halves.hpp"
#include "targets/cpu/onednn.hpp"
#include "targets/cpu/routine.hpp"
#include "targets/cpu/threads.hpp"

namespace dg::cpu {
namespace {

size_t bytes_of(std::span<const Tensor> tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.bytes();
  return bytes;
}

// A stage has ended when `start` returns.
class CpuRunner : public StageRunner {
 public:
  CpuRunner(const std::vector<Routine>& stages, int threads) : stages_(stages), threads_(threads) {}

  void begin(const RunOptions& options) override {
    workspace_.observer = options.observer;
    workspace_.stats = {};
    failure_ = nullptr;
  }

  void start(size_t stage, std::span<const Tensor> inputs, SizeValues& sizes, Memory /*results*/) override {
    for (const Tensor& input : inputs) {
      if (input.memory() != Memory::kHost)
        throw InputError() << "the cpu target takes inputs in host memory only";
    }
    const ScopedThreads scope(threads_);
    try {
      results_ = stages_[stage].run(inputs, sizes, workspace_);
    } catch (const RunError&) {
      failure_ = std::current_exception();
    }
    size_t& most = workspace_.stats.device_bytes;
    most = std::max(most, bytes_of(inputs) + bytes_of(results_));
  }

  void wait(SizeValues& /*sizes*/) override { throw_if_failed(); }

  std::vector<Tensor> take_results(const SizeValues& /*sizes*/) override {
    throw_if_failed();
    return std::move(results_);
  }

  Tensor stack(DType dtype, const Extents& extents, std::span<const Tensor> items) override {
    return stack_on_host(dtype, extents, items);
  }

  RunStats stats() const override {
    RunStats stats = workspace_.stats;
    for (const Routine& stage : stages_) stats.device_bytes += stage.constant_bytes();
    for (const auto& [routine, arena] : workspace_.arenas) stats.device_bytes += arena.memory.bytes();
    return stats;
  }

 private:
  void throw_if_failed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  const std::vector<Routine>& stages_;
  int threads_;
  Workspace workspace_;
  std::vector<Tensor> results_;
  std::exception_ptr failure_;
};

class CpuBackend : public Backend {
 public:
  CpuBackend(std::span<const Stage> stages, int threads) : threads_(threads) {
    for (const Stage& stage : stages) stages_.emplace_back(stage.module);
  }

  std::unique_ptr<StageRunner> make_runner() const override {
    return std::make_unique<CpuRunner>(stages_, threads_);
  }

  std::vector<StepInfo> steps() const override {
    std::vector<StepInfo> steps;
    for (const Routine& stage : stages_) stage.list_steps(steps);
    return steps;
  }

 private:
  std::vector<Routine> stages_;
  int threads_;
};

class CpuTarget : public Target {
 public:
  CpuTarget() : description_(cat("cpu (oneDNN ", onednn_version(), ")")) {
    thread_count();  // loads OpenMP
  }

  std::string description() const override { return description_; }

  std::shared_ptr<const Executable> compile(Module module, const CompileOptions& options) const override {
    // OpenMP ends the process if it cannot start a thread.
    constexpr int kMostThreads = CompileOptions::kMostThreads;
    if (options.threads < 0 || options.threads > kMostThreads) {
      throw InputError() << "the number of threads must be from 0 to " << kMostThreads << ", not "
                         << options.threads;
    }
    const int threads = options.threads > 0 ? options.threads : static_cast<int>(available_cores());
    widen_halves(module);
    return compile_in_stages(std::move(module), [&](std::span<const Stage> stages) {
      return std::make_unique<CpuBackend>(stages, threads);
    });
  }

 private:
  std::string description_;
};

}  // namespace

bool available() {
  try {
    return make_target() != nullptr;
  } catch (const DeviceError&) {
    return false;
  }
}

std::shared_ptr<Target> make_target() {
  try {
    return std::make_shared<CpuTarget>();
  } catch (Error& error) {
    error.prepend("the cpu target needs oneDNN and OpenMP");
    throw;
  }
}

}  // namespace dg::cpu
