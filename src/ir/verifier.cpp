#include "ir/verifier.hpp"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/stop.hpp"
#include "ir/edit.hpp"
#include "ir/infer_context.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

class Verifier {
 public:
  explicit Verifier(const std::vector<Dim>& outer_sizes) : visible_(to_dim_set(outer_sizes)) {}

  void check_module(const Module& module) {
    if (const std::optional<Dim> size = unbound_input_size(module))
      throw InternalError() << "no parameter has the size " << *size;
    for (const Dim& size : module.input_sizes) define(size);
    absl::flat_hash_set<const Instruction*> seen;
    seen.reserve(module.instructions.size());
    const auto check_value = [&](const Value& value) {
      if (!seen.contains(value.instruction) || value.index >= value.instruction->types.size()) {
        throw InternalError() << "a value is used before it is defined";
      }
    };
    size_t parameters = 0;
    for (const auto& instruction : module.instructions) {
      check_stop();
      try {
        std::ranges::for_each(instruction->inputs, check_value);
        check_instruction(*instruction);
      } catch (const Error& error) {
        throw InternalError() << instruction->op.name() << " of " << instruction->place() << ": "
                              << error.what();
      }
      seen.insert(instruction.get());
      parameters += instruction->as<op::Parameter>() != nullptr ? 1 : 0;
    }
    std::ranges::for_each(module.parameters, check_value);
    std::ranges::for_each(module.outputs, check_value);
    if (parameters != module.parameters.size()) throw InternalError() << "a parameter is not listed";
  }

 private:
  void define(const Dim& symbol) {
    if (!visible_.insert(symbol).second)
      throw InternalError() << "the size " << symbol << " is defined twice";
  }

  void check_visible(const std::vector<Dim>& dims) const {
    for (const Dim& dim : dims) {
      for (const Dim& symbol : dim.symbols()) {
        if (!visible_.contains(symbol))
          throw InternalError() << "the size " << symbol << " is used before it is defined";
      }
    }
  }

  void check_instruction(const Instruction& instruction) {
    check_visible(instruction.op.dims());
    for (const Module& module : instruction.modules) check_module(module);
    if (instruction.as<op::Loop>() != nullptr) {
      for (const Dim& symbol : defined_symbols(instruction)) visible_.erase(symbol);
    }
    InferContext context(instruction);
    const Types types = instruction.op.infer(context);
    if (context.symbols != instruction.symbols) throw InternalError() << "its symbols have stale bounds";
    if (types != instruction.types) {
      throw InternalError() << "it has the types " << join(instruction.types) << ", but should have "
                            << join(types);
    }
    for (const Dim& symbol : instruction.symbols) define(symbol);
    for (const TensorType& type : types) check_visible(type.shape);
  }

  DimSet visible_;
};

}  // namespace

std::optional<Dim> unbound_input_size(const Module& module) {
  DimSet bound;
  for (const Value& parameter : module.parameters)
    bound.insert(parameter.shape().begin(), parameter.shape().end());
  for (const Dim& size : module.input_sizes) {
    if (!bound.contains(size)) return size;
  }
  return std::nullopt;
}

void verify(const Module& module, const std::vector<Dim>& outer_sizes) {
  Verifier(outer_sizes).check_module(module);
}

}  // namespace dg
