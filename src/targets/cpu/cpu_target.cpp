#include "targets/cpu/cpu_target.hpp"

#include <map>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/switches.hpp"
#include "base/threads.hpp"
#include "ir/edit.hpp"
#include "ir/ops/control_flow.hpp"
#include "ir/ops/sources.hpp"
#include "runtime/backend.hpp"
#include "targets/cpu/attention.hpp"
#include "targets/cpu/codes.hpp"
#include "targets/cpu/costs.hpp"
#include "targets/cpu/halves.hpp"
#include "targets/cpu/loops.hpp"
#include "targets/cpu/onednn.hpp"
#include "targets/cpu/reduction.hpp"
#include "targets/cpu/routine.hpp"

namespace dg::cpu {
namespace {

size_t bytes_of(std::span<const Tensor> tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.bytes();
  return bytes;
}

// Regions share their constants' elements, so those are told apart by address.
void list_constants(const Module& module, std::map<const std::byte*, size_t>& bytes) {
  for_each_instruction(module, [&](const Instruction& one) {
    if (const auto* constant = one.as<op::Constant>())
      bytes[constant->value.data()] = constant->value.bytes();
  });
}

// A stage has ended when `start` returns.
class CpuRunner : public StageRunner {
 public:
  CpuRunner(const std::vector<Routine>& stages, int threads, size_t constant_bytes)
      : stages_(stages), threads_(threads), constant_bytes_(constant_bytes) {}

  void begin(const RunOptions& options) override {
    workspace_.observer = options.observer;
    workspace_.stats = {};
    workspace_.recycler.begin_run();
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
    if (items.size() == 1) return items[0].reshaped(extents);
    return stack_on_host(dtype, extents, items);
  }

  RunStats stats() const override {
    RunStats stats = workspace_.stats;
    stats.device_bytes += constant_bytes_;
    for (const auto& [routine, arena] : workspace_.arenas) stats.device_bytes += arena.memory.bytes();
    return stats;
  }

 private:
  void throw_if_failed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  const std::vector<Routine>& stages_;
  int threads_;
  size_t constant_bytes_;
  Workspace workspace_;
  std::vector<Tensor> results_;
  std::exception_ptr failure_;
};

class CpuBackend : public Backend {
 public:
  CpuBackend(std::span<const Stage> stages, int threads) : threads_(threads) {
    std::map<const std::byte*, size_t> constants;
    for (const Stage& stage : stages) {
      stages_.emplace_back(stage.module);
      list_constants(stage.module, constants);
    }
    for (const auto& [address, bytes] : constants) constant_bytes_ += bytes;
  }

  std::unique_ptr<StageRunner> make_runner() const override {
    return std::make_unique<CpuRunner>(stages_, threads_, constant_bytes_);
  }

  std::vector<StepInfo> steps() const override {
    std::vector<StepInfo> steps;
    for (const Routine& stage : stages_) stage.list_steps(steps);
    return steps;
  }

 private:
  std::vector<Routine> stages_;
  int threads_;
  size_t constant_bytes_ = 0;
};

class CpuTarget : public Target {
 public:
  CpuTarget() : description_(cat("cpu (oneDNN ", onednn_version(), ")")) {}

  std::string description() const override { return description_; }

  std::shared_ptr<const Executable> compile(Module module, const CompileOptions& options) const override {
    constexpr int kMostThreads = CompileOptions::kMostThreads;
    if (options.threads < 0 || options.threads > kMostThreads) {
      throw InputError() << "the number of threads must be from 0 to " << kMostThreads << ", not "
                         << options.threads;
    }
    const int threads = options.threads > 0 ? options.threads : static_cast<int>(available_cores());
    dissolve_attentions(module);
    widen_other_codes(module);
    widen_halves(module);
    split_loops(module);
    split_reductions(module);
    if (switch_number("MEMORY_LIMIT") > 0)
      log(LogLevel::kWarn, "the memory limit is for a GPU's memory; the cpu target has none");
    return compile_in_stages(
        std::move(module), StageScope::kBoundedSizes, fusion_costs(),
        [&](std::span<const Stage> stages) { return std::make_unique<CpuBackend>(stages, threads); });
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
