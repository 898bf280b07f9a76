#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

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

  // To be called once. Throws RunError on a fault.
  std::vector<Tensor> finish(RunStats* stats = nullptr);

 private:
  std::shared_ptr<ContextPool> pool_;
  std::unique_ptr<Context> context_;
  std::vector<Tensor> inputs_;  // kernels may still be reading them
};

// A model on its way from the file to results. Its const members may be called by many threads at once.
class Program {
 public:
  // Imports the model, so a bad model or option is reported here.
  explicit Program(Recipe recipe);

  const Recipe& recipe() const { return recipe_; }
  const Signature& signature() const { return signature_; }
  // Before any pass. Empty if a rank or an axis is known only at run time.
  const std::optional<Module>& imported() const { return imported_.module; }
  // The IR: as compiled, once it is.
  std::string text() const;

  // They take effect at the next `compile`.
  PassOptions& pass_options() { return recipe_.passes; }

  void compile(ChosenTarget target) { compile(std::move(target), recipe_.compile, recipe_.results); }
  // Puts these into the recipe, which keeps its saved artifacts. If it throws, nothing has changed.
  void compile(ChosenTarget target, CompileOptions options, Memory results);
  bool is_compiled() const { return executable_ != nullptr; }
  // All that follow throw InputError unless it is compiled.
  const ChosenTarget& target() const;
  const Executable& executable() const;

  // Checks the inputs, which are in the order of the signature, and converts those of another width.
  std::vector<Tensor> conformed(std::vector<Tensor> inputs) const;
  Run start(std::vector<Tensor> inputs, const RunOptions& options = {}) const;
  std::vector<Tensor> run(std::vector<Tensor> inputs, const RunOptions& options = {},
                          RunStats* stats = nullptr) const {
    return start(std::move(inputs), options).finish(stats);
  }

 private:
  void require_compiled() const;

  Recipe recipe_;
  Imported imported_;
  Signature signature_;
  ChosenTarget target_;
  std::shared_ptr<const Executable> executable_;
  std::shared_ptr<ContextPool> pool_;
  mutable std::vector<std::atomic_flag> conversion_noted_;  // for each input
};

}  // namespace dg
