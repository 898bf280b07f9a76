#include "engine/speculation.hpp"

#include <map>
#include <mutex>

#include "base/log.hpp"
#include "ir/evaluate.hpp"

namespace dg {
namespace {

class Speculation : public Executable, public std::enable_shared_from_this<Speculation> {
 public:
  Speculation(NarrowedModule usual, Module general, PassOptions passes, CompileOptions options,
              ChosenTarget target)
      : condition_(usual.condition),
        imported_(std::move(general)),
        passes_(std::move(passes)),
        options_(std::move(options)),
        target_(std::move(target)),
        usual_(target_.target->compile(std::move(usual.module), options_)) {}

  std::unique_ptr<Context> make_context() const override;
  const Module& module() const override { return usual_->module(); }
  std::vector<StepInfo> steps() const override { return usual_->steps(); }
  std::vector<std::string> stage_breaks() const override { return usual_->stage_breaks(); }
  bool has_plan() const override { return usual_->has_plan(); }
  RunPlan plan(std::span<const Tensor> inputs) const override { return variant_for(inputs).plan(inputs); }

  Artifacts artifacts() const override {
    // The general variant keeps what was saved for it, though this process may not have needed it.
    Artifacts all = options_.saved ? *options_.saved : Artifacts();
    all.merge(usual_->artifacts());
    const std::scoped_lock lock(mutex_);
    if (general_) all.merge(general_->artifacts());
    return all;
  }

  const Executable& variant_for(std::span<const Tensor> inputs) const {
    SizeValues sizes;
    bind_inputs(imported_, inputs, sizes);
    if (sizes.evaluate(condition_) != 0) return *usual_;
    const std::scoped_lock lock(mutex_);
    if (!general_) {
      log(LogLevel::kInfo, "these input sizes are unusual, so the model is compiled again for all sizes");
      Module module = imported_.clone();
      optimize(module, passes_);
      general_ = target_.target->compile(std::move(module), options_);
    }
    return *general_;
  }

 private:
  Dim condition_;
  Module imported_;
  PassOptions passes_;
  CompileOptions options_;
  ChosenTarget target_;
  std::shared_ptr<const Executable> usual_;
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

}  // namespace

std::shared_ptr<const Executable> speculate(NarrowedModule usual, Module general, const PassOptions& passes,
                                            const CompileOptions& options, const ChosenTarget& target) {
  return std::make_shared<Speculation>(std::move(usual), std::move(general), passes, options, target);
}

}  // namespace dg
