#include "engine/program.hpp"

#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "ir/text.hpp"

namespace dg {

class ContextPool {
 public:
  explicit ContextPool(std::shared_ptr<const Executable> executable) : executable_(std::move(executable)) {}

  std::unique_ptr<Context> take() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return executable_->make_context();
    }
    std::unique_ptr<Context> context = std::move(idle_.back());
    idle_.pop_back();
    return context;
  }

  void give_back(std::unique_ptr<Context> context) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(context));
  }

 private:
  std::shared_ptr<const Executable> executable_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Context>> idle_;
};

Run::Run(std::shared_ptr<ContextPool> pool, std::vector<Tensor> inputs, const RunOptions& options)
    : pool_(std::move(pool)), context_(pool_->take()), inputs_(std::move(inputs)) {
  try {
    context_->start(inputs_, options);
  } catch (...) {
    pool_->give_back(std::move(context_));
    throw;
  }
}

Run::~Run() {
  try {
    if (context_) finish();
  } catch (const std::exception& fault) {
    log(LogLevel::kWarn, cat("a run whose results were never read has failed: ", fault.what()));
  }
}

std::vector<Tensor> Run::finish(RunStats* stats) {
  std::vector<Tensor> results;
  try {
    results = context_->finish();
    if (stats != nullptr) *stats = context_->stats();
  } catch (...) {
    pool_->give_back(std::move(context_));
    throw;
  }
  pool_->give_back(std::move(context_));
  return results;
}

Program::Program(Recipe recipe) : recipe_(std::move(recipe)) {
  check_size_options(recipe_);
  imported_ = import_recipe(recipe_);
  if (recipe_.trim > 0 && !imported()) throw InputError() << "there are no instructions to trim.\n" << text();
  signature_ = signature_of(recipe_, imported_.module);
  conversion_noted_ = std::vector<std::atomic_flag>(signature_.inputs.size());
}

std::string Program::text() const {
  if (imported()) return to_text(is_compiled() ? executable_->module() : *imported(), {.most_elements = 10});
  const std::string& value = imported_.needed_value;
  return cat("# This program is built as it runs, from ",
             value.empty() ? "the ranks of its inputs" : cat("the contents of '", value, "'"), ".\n");
}

void Program::compile(ChosenTarget target, CompileOptions options, Memory results) {
  if (recipe_.passes.half && !target.runs_passes()) {
    log(LogLevel::kWarn,
        cat("the ref target computes in the model's own types, not in ", *recipe_.passes.half));
  }
  Imported copy = {.needed_value = imported_.needed_value};
  if (imported()) copy.module = imported()->clone();
  Recipe recipe = recipe_;
  recipe.compile = std::move(options);
  recipe.compile.saved = recipe_.compile.saved;
  recipe.results = results;
  executable_ = compile_imported(std::move(copy), recipe, target);
  recipe_ = std::move(recipe);
  target_ = std::move(target);
  pool_ = std::make_shared<ContextPool>(executable_);
}

void Program::require_compiled() const {
  if (!is_compiled()) throw InputError() << "the program is not compiled; call compile() first";
}

const ChosenTarget& Program::target() const {
  require_compiled();
  return target_;
}

const Executable& Program::executable() const {
  require_compiled();
  return *executable_;
}

std::vector<Tensor> Program::conformed(std::vector<Tensor> inputs) const {
  if (inputs.size() != signature_.inputs.size()) {
    throw InputError() << "the program takes " << signature_.inputs.size() << " inputs, not "
                       << inputs.size();
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = signature_.inputs[i];
    check_shape(port, inputs[i]);
    if (inputs[i].memory() == Memory::kDevice && !target().holds) {
      throw InputError() << "input '" << port.name << "' is in device memory, but the target is "
                         << target_.name;
    }
    const DType given = inputs[i].dtype();
    if (given == port.dtype) continue;
    inputs[i] = converted_input(port, inputs[i]);
    if (!conversion_noted_[i].test_and_set()) {
      log(LogLevel::kWarn, cat("input '", port.name, "' was converted from ", given, " to ", port.dtype));
    }
  }
  return inputs;
}

Run Program::start(std::vector<Tensor> inputs, const RunOptions& options) const {
  require_compiled();
  return {pool_, conformed(std::move(inputs)), options};
}

}  // namespace dg
