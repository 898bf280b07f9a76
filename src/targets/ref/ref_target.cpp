#include "targets/ref/ref_target.hpp"

#include <chrono>

#include "base/error.hpp"
#include "ir/evaluate.hpp"
#include "ir/ops/sources.hpp"
#include "runtime/bool_inputs.hpp"
#include "runtime/size_report.hpp"
#include "runtime/tracing.hpp"

namespace dg {
namespace {

StepInfo step_of(const Instruction& instruction) {
  return {std::string(instruction.op.name()), "", instruction.origins};
}

bool is_step(const Instruction& instruction) {
  return instruction.as<op::Parameter>() == nullptr && instruction.as<op::Constant>() == nullptr;
}

class RefContext : public Context {
 public:
  explicit RefContext(std::shared_ptr<const Module> module) : module_(std::move(module)) {}

  void start(std::span<const Tensor> inputs, const RunOptions& options) override {
    std::vector<Tensor> normalized;
    for (const Tensor& input : inputs) {
      if (input.memory() != Memory::kHost)
        throw InputError() << "the ref target takes inputs in host memory only";
      normalized.push_back(normalized_bools(input));
    }
    stats_ = {.stages = 1};
    failure_ = nullptr;
    try {
      results_ = evaluate_observed(normalized, tracing_.added_to(options).observer);
    } catch (const RunError&) {
      failure_ = std::current_exception();
    }
  }

  std::vector<Tensor> finish() override {
    if (failure_) std::rethrow_exception(failure_);
    return std::move(results_);
  }

  RunStats stats() const override { return stats_; }

 private:
  std::vector<Tensor> evaluate_observed(std::span<const Tensor> inputs,
                                        const std::function<void(const StepReport&)>& observer) {
    SizeValues sizes;
    auto started = std::chrono::steady_clock::now();
    const auto observe = [&](const Instruction& instruction, std::span<const Tensor> results) {
      for (const Dim& symbol : instruction.symbols) {
        stats_.sizes.push_back(report_size(instruction, symbol, sizes));
      }
      if (!observer || !is_step(instruction)) return;
      const std::chrono::duration<double, std::milli> spent = std::chrono::steady_clock::now() - started;
      observer(
          {step_of(instruction), spent.count(), [&] { return std::vector(results.begin(), results.end()); }});
      started = std::chrono::steady_clock::now();
    };
    std::vector<Tensor> results = evaluate(*module_, inputs, sizes, observe);
    // A result may be a view of an input or a constant, and the caller is free to change it.
    for (Tensor& result : results) result = result.copy();
    return results;
  }

  std::shared_ptr<const Module> module_;
  Tracing tracing_;
  std::vector<Tensor> results_;
  std::exception_ptr failure_;
  RunStats stats_;
};

class RefExecutable : public Executable {
 public:
  explicit RefExecutable(Module module) : module_(std::make_shared<Module>(std::move(module))) {}

  std::unique_ptr<Context> make_context() const override { return std::make_unique<RefContext>(module_); }
  const Module& module() const override { return *module_; }

  std::vector<StepInfo> steps() const override {
    std::vector<StepInfo> steps;
    for (const auto& instruction : module_->instructions) {
      if (is_step(*instruction)) steps.push_back(step_of(*instruction));
    }
    return steps;
  }

 private:
  std::shared_ptr<const Module> module_;
};

class RefTarget : public Target {
 public:
  std::string description() const override { return "ref (the reference interpreter)"; }

  std::shared_ptr<const Executable> compile(Module module, const CompileOptions& /*options*/) const override {
    return std::make_shared<RefExecutable>(std::move(module));
  }
};

}  // namespace

std::shared_ptr<Target> make_ref_target() { return std::make_shared<RefTarget>(); }

}  // namespace dg
