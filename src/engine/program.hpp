#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/port_values.hpp"
#include "engine/recipe.hpp"
#include "engine/signature.hpp"

namespace dg {

// The idle contexts of one executable. There are as many as there have been runs at one time.
class ContextPool;

// A run that has been started. It has a context to itself until it is finished or destroyed.
class Run {
 public:
  Run(std::shared_ptr<ContextPool> pool, std::vector<Tensor> inputs, const RunOptions& options);
  Run(Run&&) = default;
  Run& operator=(Run&&) = delete;
  // Waits, if nobody has; a fault is then only logged.
  ~Run();

  // To be called once. Throws RunError on a fault. See `output_values` for outputs that are not tensors.
  std::vector<Tensor> finish(RunStats* stats = nullptr);

 private:
  std::shared_ptr<ContextPool> pool_;
  std::unique_ptr<Context> context_;
  std::vector<Tensor> inputs_;  // kernels may still be reading them
};

class Program;

// Inputs that have been checked, and the program that takes them: the one that they were given to, which must
// outlive this, or a variant of it.
struct Call {
  std::shared_ptr<const Program> program;
  std::vector<Tensor> inputs;

  Run start(const RunOptions& options = {}) &&;
  PortValues run(RunStats* stats = nullptr) const;
};

// A model on its way from the file to results. Its const members may be called by many threads at once.
class Program {
 public:
  // Imports the model, so a bad model or option is reported here.
  explicit Program(Recipe recipe);

  const Recipe& recipe() const { return recipe_; }
  const Signature& signature() const { return signature_; }
  // As they were when it was compiled, or else imported. Its runs and variants read these alone.
  const Switches& switches() const { return switches_; }
  // Before quantisation and any pass. Empty if a rank or an axis is known only at run time.
  const std::optional<Module>& imported() const { return imported_.module; }
  // The IR: as compiled, once it is.
  std::string text() const;

  // They take effect at the next `compile`.
  PassOptions& pass_options() { return recipe_.passes; }
  void set_quantization(Quantization calibrated) { recipe_.quantization = std::move(calibrated); }

  // From now on every run draws the random numbers of the first, with no entropy, as the reference does.
  void repeat_random_numbers();

  void compile(ChosenTarget target) { compile(std::move(target), recipe_.compile, recipe_.results); }
  // Puts these into the recipe, which keeps its saved artifacts. If it throws, nothing has changed.
  void compile(ChosenTarget target, CompileOptions options, Memory results);
  bool is_compiled() const { return executable_ != nullptr; }
  // All that follow throw InputError unless it is compiled.
  const ChosenTarget& target() const;
  const Executable& executable() const;
  // Those of its variants too.
  Artifacts artifacts() const;

  // Checks the inputs, which are by position in the signature and may stop short of its end, and converts
  // those of another width. Compiles a variant the first time that one is needed: for a sequence, an input
  // that is left out, an initializer that is overridden, or sizes that disagree under one name.
  Call prepare(PortValues inputs) const;
  // For one tensor for each of the signature's `inputs`.
  Run start(std::vector<Tensor> inputs, const RunOptions& options = {}) const;
  std::vector<Tensor> run(std::vector<Tensor> inputs, const RunOptions& options = {},
                          RunStats* stats = nullptr) const {
    return start(std::move(inputs), options).finish(stats);
  }

 private:
  friend struct Call;
  struct RandomState;
  struct Variants;

  Program(Recipe recipe, std::shared_ptr<RandomState> random);
  Recipe with_random_state(Recipe recipe) const;
  void require_compiled() const;
  void build(ChosenTarget target, Recipe recipe);
  void conform(size_t position, PortValue& input) const;
  void conform(size_t position, Tensor& input) const;
  std::shared_ptr<const Program> variant(const InputVariant& wanted) const;

  Recipe recipe_;
  Switches switches_;
  std::shared_ptr<RandomState> random_;  // null unless the model has random operators; variants share it
  Imported imported_;
  Signature signature_;
  ChosenTarget target_;
  std::shared_ptr<const Executable> executable_;
  std::shared_ptr<ContextPool> pool_;
  std::shared_ptr<Variants> variants_;
  mutable std::vector<std::atomic_flag> conversion_noted_;  // for each input
};

}  // namespace dg
