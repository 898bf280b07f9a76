#include "engine/program.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <random>
#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "engine/variant_cache.hpp"
#include "ir/text.hpp"

namespace dg {
namespace {

Recipe with_checked_sizes(Recipe recipe) {
  check_size_options(recipe);
  return recipe;
}

void warn_of_idle_patterns(const Recipe& recipe) {
  if (recipe.passes.keep_fp32.empty() || (recipe.quantization && recipe.quantization->is_measuring)) return;
  const std::vector<std::string> names = onnx::node_names(*recipe.model);
  for (const std::string& pattern : recipe.passes.keep_fp32) {
    const auto matches = [&](const std::string& name) { return matches_node(pattern, name); };
    if (std::ranges::any_of(names, matches)) continue;
    const std::string nearest = nearest_word(pattern, names);
    log(LogLevel::kWarn, cat("the pattern '", pattern, "' matches no node, so it keeps nothing in fp32",
                             nearest.empty() ? "" : cat("; did you mean '", nearest, "'?")));
  }
}

}  // namespace

struct Program::RandomState {
  // What ImportOptions::takes_random_state asks for.
  Tensor next() { return Tensor::from_ints(DType::kU64, {2}, {repeats ? 0 : runs++, repeats ? 0 : entropy}); }

  std::atomic<int64_t> runs = 0;
  int64_t entropy = 0;
  bool repeats = false;
};

struct Program::Variants {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const Program>> programs;
  std::set<std::string> noted_names;  // of dimensions
};

class ContextPool {
 public:
  ContextPool(std::shared_ptr<const Executable> executable, Switches switches)
      : executable_(std::move(executable)), switches_(std::move(switches)) {}

  const Switches& switches() const { return switches_; }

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
  Switches switches_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Context>> idle_;
};

Run::Run(std::shared_ptr<ContextPool> pool, std::vector<Tensor> inputs, const RunOptions& options)
    : pool_(std::move(pool)), inputs_(std::move(inputs)) {
  const SwitchScope scope(pool_->switches());
  context_ = pool_->take();
  try {
    context_->start(inputs_, options);
  } catch (...) {
    pool_->give_back(std::move(context_));
    throw;
  }
}

Run::~Run() {
  if (!context_) return;
  const SwitchScope scope(pool_->switches());
  try {
    finish();
  } catch (const std::exception& fault) {
    log(LogLevel::kWarn, cat("a run whose results were never read has failed: ", fault.what()));
  }
}

std::vector<Tensor> Run::finish(RunStats* stats) {
  const SwitchScope scope(pool_->switches());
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

Run Call::start(const RunOptions& options) && {
  if (program->random_) inputs.push_back(program->random_->next());
  return {program->pool_, std::move(inputs), options};
}

PortValues Call::run(RunStats* stats) const {
  return output_values(program->signature().outputs, Call(*this).start().finish(stats));
}

Program::Program(Recipe recipe) : Program(with_checked_sizes(std::move(recipe)), nullptr) {}

Program::Program(Recipe recipe, std::shared_ptr<RandomState> random)
    : recipe_(std::move(recipe)), switches_(switches_of(recipe_)), random_(std::move(random)) {
  const SwitchScope scope(switches_);
  if (!random_ && onnx::has_random_operators(*recipe_.model)) {
    std::random_device source;
    random_ = std::make_shared<RandomState>();
    random_->entropy = std::uniform_int_distribution<int64_t>()(source);
  }
  imported_ = import_recipe(with_random_state(recipe_));
  if (recipe_.trim > 0 && !imported()) throw InputError() << "there are no instructions to trim.\n" << text();
  signature_ = signature_of(recipe_, imported_.module);
  conversion_noted_ = std::vector<std::atomic_flag>(signature_.input_count());
}

// It is kept out of `recipe_`, so that whoever else compiles that need feed only the model's own inputs.
Recipe Program::with_random_state(Recipe recipe) const {
  recipe.import.takes_random_state = random_ != nullptr;
  return recipe;
}

void Program::repeat_random_numbers() {
  if (random_) random_->repeats = true;
}

std::string Program::text() const {
  if (imported()) return to_text(is_compiled() ? executable_->module() : *imported(), {.most_elements = 10});
  const std::string& value = imported_.needed_value;
  return cat("# This program is built as it runs, from ",
             value.empty() ? "the ranks of its inputs" : cat("the contents of '", value, "'"), ".\n");
}

void Program::compile(ChosenTarget target, CompileOptions options, Memory results) {
  Recipe recipe = recipe_;
  recipe.compile = std::move(options);
  recipe.compile.saved = recipe_.compile.saved;
  recipe.results = results;
  const Switches switches = switches_of(recipe);
  const SwitchScope scope(switches);
  if (recipe_.passes.half && !target.runs_passes()) {
    log(LogLevel::kWarn,
        cat("the ref target computes in the model's own types, not in ", *recipe_.passes.half));
  }
  warn_of_idle_patterns(recipe_);
  build(std::move(target), std::move(recipe));
}

void Program::build(ChosenTarget target, Recipe recipe) {
  Imported copy = {.needed_value = imported_.needed_value};
  if (recipe.quantization) {
    copy = import_recipe(with_random_state(recipe));  // a clone would have no node keys
  } else if (imported()) {
    copy.module = imported()->clone();
  }
  executable_ = compile_imported(std::move(copy), with_random_state(recipe), target);
  switches_ = current_switches();
  recipe_ = std::move(recipe);
  target_ = std::move(target);
  pool_ = std::make_shared<ContextPool>(executable_, switches_);
  variants_ = std::make_shared<Variants>();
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

Artifacts Program::artifacts() const {
  Artifacts all = executable().artifacts();
  const std::scoped_lock lock(variants_->mutex);
  for (const auto& [key, program] : variants_->programs) all.merge(program->executable().artifacts());
  return all;
}

void Program::conform(size_t position, Tensor& input) const {
  const Port& port = signature_.input(position);
  if (!port.container.sequence) input = shaped_input(port, std::move(input));
  if (input.memory() == Memory::kDevice && !target_.holds)
    throw InputError() << "input '" << port.name << "' is in device memory, but the target is "
                       << target_.name;
  const DType given = input.dtype();
  if (given == port.dtype) return;
  input = converted_input(port, input);
  if (!conversion_noted_[position].test_and_set())
    log(LogLevel::kWarn, cat("input '", port.name, "' was converted from ", given, " to ", port.dtype));
}

void Program::conform(size_t position, PortValue& input) const {
  const Port& port = signature_.input(position);
  if (is_absent(input)) {
    if (port.container.optional || position >= signature_.inputs.size()) return;
    throw InputError() << "input '" << port.name << "' (" << type_text(port) << ") is missing";
  }
  auto* elements = std::get_if<Sequence>(&input);
  if ((elements != nullptr) != port.container.sequence) {
    throw InputError() << "input '" << port.name << "' is a " << (elements != nullptr ? "sequence" : "tensor")
                       << ", but the program takes " << type_text(port);
  }
  if (elements == nullptr) return conform(position, std::get<Tensor>(input));
  for (Tensor& element : *elements) conform(position, element);
}

std::shared_ptr<const Program> Program::variant(const InputVariant& wanted) const {
  const std::scoped_lock lock(variants_->mutex);
  for (const std::string& name : wanted.unshared_names) {
    if (!variants_->noted_names.insert(name).second) continue;
    log(LogLevel::kWarn, cat("the inputs' dimensions named '", name,
                             "' differ in size, so the model is compiled again with a size for each"));
  }
  return cached(variants_->programs, wanted.key(), [&] {
    Program program(wanted.applied_to(recipe_), random_);
    program.build(target_, program.recipe_);
    return std::make_shared<const Program>(std::move(program));
  });
}

Call Program::prepare(PortValues inputs) const {
  const SwitchScope scope(switches_);
  require_compiled();
  if (inputs.size() > signature_.input_count())
    throw InputError() << "the program takes " << signature_.inputs.size() << " inputs, not "
                       << inputs.size();
  if (inputs.size() < signature_.inputs.size()) inputs.resize(signature_.inputs.size());
  for (size_t position = 0; position < inputs.size(); ++position) conform(position, inputs[position]);
  const InputVariant wanted = variant_of(inputs, signature_, recipe_.import);
  const std::shared_ptr<const Program> not_owned(std::shared_ptr<void>(), this);
  return {wanted.is_plain() ? not_owned : variant(wanted), input_tensors(std::move(inputs))};
}

Run Program::start(std::vector<Tensor> inputs, const RunOptions& options) const {
  if (inputs.size() != signature_.inputs.size())
    throw InputError() << "the program takes " << signature_.inputs.size() << " inputs, not "
                       << inputs.size();
  return prepare(PortValues(std::make_move_iterator(inputs.begin()), std::make_move_iterator(inputs.end())))
      .start(options);
}

}  // namespace dg
