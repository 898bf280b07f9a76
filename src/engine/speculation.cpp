#include "engine/speculation.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/log.hpp"
#include "ir/edit.hpp"
#include "ir/evaluate.hpp"
#include "ir/ops/sources.hpp"
#include "passes/size_assumptions.hpp"

namespace dg {
namespace {

struct Compiling {
  PassOptions passes;
  CompileOptions options;
  ChosenTarget target;

  std::shared_ptr<const Executable> operator()(Module optimized) const {
    return target.target->compile(std::move(optimized), options);
  }

  std::shared_ptr<const Executable> for_all_sizes(Module imported) const {
    optimize(imported, passes);
    return (*this)(std::move(imported));
  }
};

// Runs `usual` where `condition` holds for the sizes of `general`, and compiles that for the first other run.
class Speculation : public Executable, public std::enable_shared_from_this<Speculation> {
 public:
  Speculation(std::shared_ptr<const Executable> usual, Dim condition, Module general, Compiling compile)
      : usual_(std::move(usual)),
        condition_(std::move(condition)),
        imported_(std::move(general)),
        compile_(std::move(compile)) {}

  std::unique_ptr<Context> make_context() const override;
  const Module& module() const override { return usual_->module(); }
  std::vector<StepInfo> steps() const override { return usual_->steps(); }
  std::vector<std::string> stage_breaks() const override { return usual_->stage_breaks(); }
  bool has_plan() const override { return usual_->has_plan(); }
  RunPlan plan(std::span<const Tensor> inputs) const override { return variant_for(inputs).plan(inputs); }

  Artifacts artifacts() const override {
    // The general variant keeps what was saved for it, though this process may not have needed it.
    Artifacts all = compile_.options.saved ? *compile_.options.saved : Artifacts();
    all.merge(usual_->artifacts());
    const std::scoped_lock lock(mutex_);
    if (general_) all.merge(general_->artifacts());
    return all;
  }

  const Executable& variant_for(std::span<const Tensor> inputs) const {
    SizeValues sizes;
    bind_inputs(imported_, inputs, sizes);
    if (sizes.evaluate(condition_) != 0) return *usual_;
    refuse_if_invalid(sizes);
    const std::scoped_lock lock(mutex_);
    if (!general_) {
      log(LogLevel::kInfo, "these input sizes are unusual, so the model is compiled again for all sizes");
      general_ = compile_.for_all_sizes(imported_.clone());
    }
    return *general_;
  }

 private:
  // Most unusual sizes are mistakes, which should not cost a compile.
  void refuse_if_invalid(SizeValues& sizes) const {
    const auto is_known = [&](const Dim& symbol) { return sizes.has(symbol); };
    for (const auto& instruction : imported_.instructions) {
      if (instruction->as<op::Check>() != nullptr &&
          std::ranges::all_of(used_symbols(*instruction), is_known))
        evaluate(*instruction, {}, sizes);
    }
  }

  std::shared_ptr<const Executable> usual_;
  Dim condition_;
  Module imported_;
  Compiling compile_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Executable> general_;
};

class SpeculatingContext : public Context {
 public:
  explicit SpeculatingContext(std::shared_ptr<const Speculation> program) : program_(std::move(program)) {}

  void start(std::span<const Tensor> inputs, const RunOptions& options) override {
    const Executable& variant = program_->variant_for(inputs);
    std::unique_ptr<Context>& context = contexts_[&variant];
    if (!context) context = variant.make_context();
    current_ = context.get();
    current_->start(inputs, options);
  }

  std::vector<Tensor> finish() override {
    if (current_ == nullptr) throw InputError() << "no run has been started";
    return current_->finish();
  }

  bool fills_outputs() const override { return current_ != nullptr && current_->fills_outputs(); }
  RunStats stats() const override { return current_ != nullptr ? current_->stats() : RunStats(); }

 private:
  std::shared_ptr<const Speculation> program_;
  std::map<const Executable*, std::unique_ptr<Context>> contexts_;
  Context* current_ = nullptr;
};

std::unique_ptr<Context> Speculation::make_context() const {
  return std::make_unique<SpeculatingContext>(shared_from_this());
}

std::shared_ptr<const Executable> compile_for_attention(Module imported, const Compiling& compile) {
  Module module = imported.clone();
  optimize(module, compile.passes);
  std::optional<NarrowedModule> usual = optimize_for_attention(imported, module, compile.passes);
  // Compiling needs the memory that the other module's weights hold.
  if (!usual) {
    imported = {};
    return compile(std::move(module));
  }
  module = {};
  return std::make_shared<Speculation>(compile(std::move(usual->module)), usual->condition,
                                       std::move(imported), compile);
}

}  // namespace

std::shared_ptr<const Executable> optimize_and_compile(Module module, const PassOptions& passes,
                                                       const CompileOptions& options,
                                                       const ChosenTarget& target) {
  const Compiling compile = {passes, options, target};
  if (module.input_sizes.empty()) return compile.for_all_sizes(std::move(module));
  std::optional<NarrowedModule> usual = narrow_to_windows(module);
  if (!usual) return compile_for_attention(std::move(module), compile);
  return std::make_shared<Speculation>(compile_for_attention(std::move(usual->module), compile),
                                       usual->condition, std::move(module), compile);
}

}  // namespace dg
