#include "engine/specialization.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "engine/variant_cache.hpp"
#include "runtime/bool_inputs.hpp"

namespace dg {
namespace {

std::optional<size_t> input_position(const Recipe& recipe, const std::string& value) {
  const auto& inputs = onnx::info(*recipe.model).inputs;
  const auto found = std::ranges::find(inputs, value, &onnx::ValueInfo::name);
  return found == inputs.end() ? std::nullopt : std::optional<size_t>(found - inputs.begin());
}

// What a run has found out, as a key and as the import options that hold it.
struct Finding {
  std::string key;
  onnx::ImportOptions options;
};

class Specializer : public Executable, public std::enable_shared_from_this<Specializer> {
 public:
  Specializer(Recipe recipe, std::string value, ChosenTarget target)
      : recipe_(std::move(recipe)), value_(std::move(value)), target_(std::move(target)) {
    if (value_.empty() || is_input(recipe_, value_)) return;
    Recipe prefix = recipe_;
    prefix.import.outputs = {value_};
    prefix_ = compile_recipe(prefix, target_);
  }

  std::unique_ptr<Context> make_context() const override;
  const Module& module() const override { return no_module_; }

  std::vector<StepInfo> steps() const override {
    std::vector<StepInfo> all;
    for (const auto& part : parts()) std::ranges::move(part->steps(), std::back_inserter(all));
    return all;
  }

  std::vector<std::string> stage_breaks() const override {
    std::vector<std::string> all;
    if (!value_.empty()) all.push_back(cat("a rank or an axis depends on the contents of '", value_, "'"));
    for (const auto& part : parts()) {
      for (std::string& cause : part->stage_breaks()) {
        if (std::ranges::find(all, cause) == all.end()) all.push_back(std::move(cause));
      }
    }
    return all;
  }

  Artifacts artifacts() const override {
    // The variants that this process has not met yet keep what was saved for them.
    Artifacts all = recipe_.compile.saved ? *recipe_.compile.saved : Artifacts();
    for (const auto& part : parts()) all.merge(part->artifacts());
    return all;
  }

  // `prefix` is a context of the prefix program, if there is one.
  Finding find_out(std::span<const Tensor> inputs, Context* prefix, RunOptions options) const {
    Finding finding = {.options = recipe_.import};
    if (value_.empty()) {
      for (const size_t input : inputs_without_rank(recipe_)) {
        const std::string& name = onnx::info(*recipe_.model).inputs[input].name;
        finding.options.input_sizes[name].assign(inputs[input].rank(), recipe_.import.default_size);
        finding.key += cat(inputs[input].rank(), ',');
      }
      return finding;
    }
    options.results = Memory::kHost;
    options.outputs.clear();
    const Tensor contents =
        prefix ? prefix->run(inputs, options)[0]
               : target_.to_host(inputs[*input_position(recipe_, value_)], options.stream).copy();
    if (prefix && options.wait_observer)
      options.wait_observer(cat("a rank or an axis depends on the contents of '", value_, "'"));
    finding.key = cat(contents.extents(), std::string_view(contents.data<char>(), contents.bytes()));
    finding.options.known_values[value_] = normalized_bools(contents);
    return finding;
  }

  std::shared_ptr<const Executable> variant(const Finding& finding) const {
    const std::scoped_lock lock(mutex_);
    return cached(variants_, finding.key, [&] {
      Recipe recipe = recipe_;
      recipe.import = finding.options;
      return compile_recipe(recipe, target_);
    });
  }

 private:
  std::vector<std::shared_ptr<const Executable>> parts() const {
    const std::scoped_lock lock(mutex_);
    std::vector<std::shared_ptr<const Executable>> all;
    if (prefix_) all.push_back(prefix_);
    for (const auto& [key, variant] : variants_) all.push_back(variant);
    return all;
  }

  Recipe recipe_;
  std::string value_;
  ChosenTarget target_;
  std::shared_ptr<const Executable> prefix_;  // computes the value, unless it is an input
  Module no_module_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<const Executable>> variants_;
};

class SpecializingContext : public Context {
 public:
  SpecializingContext(std::shared_ptr<const Specializer> program, std::unique_ptr<Context> prefix)
      : program_(std::move(program)), prefix_(std::move(prefix)) {}

  void start(std::span<const Tensor> inputs, const RunOptions& options) override {
    const Finding finding = program_->find_out(inputs, prefix_.get(), options);
    current_ =
        cached(variants_, finding.key, [&] { return program_->variant(finding)->make_context(); }).get();
    current_->start(inputs, options);
  }

  std::vector<Tensor> finish() override { return current_->finish(); }
  bool fills_outputs() const override { return current_->fills_outputs(); }

  RunStats stats() const override {
    RunStats total = current_ ? current_->stats() : RunStats();
    if (!prefix_) return total;
    const RunStats first = prefix_->stats();
    total.kernel_launches += first.kernel_launches;
    total.host_syncs += first.host_syncs + 1;
    total.stages += first.stages;
    total.device_bytes += first.device_bytes;
    return total;
  }

 private:
  std::shared_ptr<const Specializer> program_;
  std::unique_ptr<Context> prefix_;
  std::map<std::string, std::unique_ptr<Context>> variants_;
  Context* current_ = nullptr;
};

std::unique_ptr<Context> Specializer::make_context() const {
  return std::make_unique<SpecializingContext>(shared_from_this(),
                                               prefix_ ? prefix_->make_context() : nullptr);
}

}  // namespace

std::vector<size_t> inputs_without_rank(const Recipe& recipe) {
  const auto& inputs = onnx::info(*recipe.model).inputs;
  std::vector<size_t> positions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool has_rank = inputs[i].shape || recipe.import.input_sizes.contains(inputs[i].name);
    if (!has_rank || inputs[i].container.sequence) positions.push_back(i);
  }
  return positions;
}

bool is_input(const Recipe& recipe, const std::string& value) {
  return input_position(recipe, value).has_value();
}

std::shared_ptr<const Executable> specialize_at_run_time(const Recipe& recipe, const std::string& value,
                                                         const ChosenTarget& target) {
  return std::make_shared<Specializer>(recipe, value, target);
}

}  // namespace dg
