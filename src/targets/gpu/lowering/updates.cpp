#include "targets/gpu/lowering/updates.hpp"

#include <algorithm>

#include "ir/edit.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/sources.hpp"

namespace dg::gpu {
namespace {

// The fusion's input that a value of its region shows; null if it is none.
Value argument_of(const Instruction& fusion, Value inner) {
  const Values& parameters = fusion.modules[0].parameters;
  const auto found = std::ranges::find(parameters, op::without_reshapes(inner));
  return found == parameters.end() ? Value()
                                   : op::without_reshapes(fusion.inputs[found - parameters.begin()]);
}

Value copied_by(Value result) {
  const auto* fusion = result.as<op::Fusion>();
  if (fusion == nullptr || fusion->kind != op::Fusion::Kind::kLoop) return {};
  return argument_of(*result.instruction, result.instruction->modules[0].outputs[result.index]);
}

Value scattered_into(Value result) {
  const auto* fusion = result.as<op::Fusion>();
  if (fusion == nullptr || fusion->kind != op::Fusion::Kind::kInput) return {};
  const Instruction& hero = op::hero_of(*result.instruction);
  return hero.as<op::Scatter>() != nullptr ? argument_of(*result.instruction, hero.inputs[0]) : Value();
}

// A way in which a loop's result keeps elements of a parameter.
struct Keeping {
  Values path;  // to that parameter
  Dim fits;
};

// Reshapes, and then `value` itself.
Values through_reshapes(Value value) {
  Values path = {value};
  while (path.back().as<op::Reshape>() != nullptr) path.push_back(path.back().input(0));
  return path;
}

std::vector<Keeping> keepings_of(Value result, bool is_scattered) {
  if (is_scattered) return {{through_reshapes(result), 1}};
  result = op::without_reshapes(result);
  if (const auto* concat = result.as<op::Concat>())
    return {{through_reshapes(result.input(0)),
             equal(element_count(axes_of(result.shape(), 0, concat->axis)), 1)}};
  std::vector<Keeping> all;
  for (const MaskedUpdate& update : masked_updates(result)) {
    Keeping& keeping = all.emplace_back(Keeping{update.path, 1});
    for (int64_t axis = 0; axis < result.rank(); ++axis)
      keeping.fits = both(keeping.fits, equal(result.dim(axis), update.path.back().dim(axis)));
  }
  return all;
}

// A fusion takes each input once, however much of its region reads it.
std::optional<UpdatedInput> update_by(Value made, bool is_scattered, const Module& module,
                                      const Users& users) {
  const auto* fusion = made.as<op::Fusion>();
  if (fusion == nullptr || fusion->kind != op::Fusion::Kind::kLoop) return std::nullopt;
  const Module& region = made.instruction->modules[0];
  const Users inner = find_users(region);
  const auto is_read_once = [&](Value value) { return inner.at(value).size() == 1; };
  const Value result = region.outputs[made.index];
  if (!std::ranges::all_of(through_reshapes(result), is_read_once)) return std::nullopt;
  for (const auto& [path, fits] : keepings_of(result, is_scattered)) {
    const auto input = std::ranges::find(module.parameters, argument_of(*made.instruction, path.back()));
    if (input != module.parameters.end() && users.at(*input) == std::vector{made.instruction} &&
        std::ranges::all_of(path, is_read_once))
      return UpdatedInput{static_cast<size_t>(input - module.parameters.begin()), 0, made, fits};
  }
  return std::nullopt;
}

}  // namespace

std::vector<MaskedUpdate> masked_updates(Value choice) {
  if (choice.as<op::Pointwise>() == nullptr || choice.as<op::Pointwise>()->fn != Fn::kWhere) return {};
  std::vector<MaskedUpdate> all;
  for (const bool kept_if : {true, false}) {
    Values path = {choice.input(kept_if ? 1 : 2)};
    // It may be padded and cut to another size.
    if (const auto* slice = path.back().as<op::Slice>();
        slice != nullptr && slice->start == 0 && slice->step == 1)
      path.push_back(path.back().input(0));
    if (path.back().as<op::Concat>() != nullptr) path.push_back(path.back().input(0));
    if (path.back().as<op::Parameter>() != nullptr && path.back().rank() == choice.rank())
      all.push_back({std::move(path), kept_if});
  }
  return all;
}

std::vector<UpdatedInput> find_updated_inputs(const Module& module) {
  const Users users = find_users(module);
  std::vector<UpdatedInput> found;
  for (size_t output = 0; output < module.outputs.size(); ++output) {
    const Value given = op::without_reshapes(module.outputs[output]);
    const Value last = copied_by(given) ? copied_by(given) : given;
    Value first = last;
    while (scattered_into(first)) first = scattered_into(first);
    std::optional<UpdatedInput> update = update_by(first, first != last, module, users);
    if (!update || std::ranges::count(found, update->input, &UpdatedInput::input) > 0) continue;
    update->output = output;
    found.push_back(*update);
  }
  return found;
}

}  // namespace dg::gpu
