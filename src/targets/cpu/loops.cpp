#include "targets/cpu/loops.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

#include "ir/edit.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/control.hpp"

namespace dg::cpu {
namespace {

using Members = std::unordered_set<const Instruction*>;

// All that those results of the loop need, in this trip and in earlier ones.
Members needed_by(const Instruction& loop, const std::vector<size_t>& results) {
  const Module& body = loop.modules[0];
  Members needed;
  Values pending;
  for (const size_t result : results) pending.push_back(body.outputs[1 + result]);
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!needed.insert(value.instruction).second) continue;
    pending.insert(pending.end(), value.instruction->inputs.begin(), value.instruction->inputs.end());
    for (int64_t i = 1; i <= loop.as<op::Loop>()->carried; ++i) {
      if (body.parameters[i] == value) pending.push_back(body.outputs[i]);
    }
  }
  return needed;
}

// The results that hang together with the first product, and the others. Either may be empty.
std::array<std::vector<size_t>, 2> halves_of(const Instruction& loop) {
  const Module& body = loop.modules[0];
  const auto multiplies = [](const Instruction* instruction) { return sums_of(instruction->op) != nullptr; };
  const auto first =
      std::ranges::find_if(body.instructions, [&](const auto& own) { return multiplies(own.get()); });
  std::array<std::vector<size_t>, 2> halves;
  for (size_t i = 0; i < loop.types.size() && first != body.instructions.end(); ++i)
    halves[needed_by(loop, {i}).contains(first->get()) ? 0 : 1].push_back(i);
  const std::array needs = {needed_by(loop, halves[0]), needed_by(loop, halves[1])};
  if (std::ranges::none_of(needs[1], multiplies) ||
      std::ranges::any_of(needs[1],
                          [&](const Instruction* own) { return multiplies(own) && needs[0].contains(own); }))
    return {};
  for (const size_t half : {0, 1}) {
    for (const size_t result : halves[1 - half]) {
      const bool is_carried = std::cmp_less(result, loop.as<op::Loop>()->carried);
      if (is_carried && needs[half].contains(body.parameters[1 + result].instruction)) return {};
    }
  }
  return halves;
}

Instruction loop_of(const Instruction& whole, const std::vector<size_t>& results) {
  op::Loop loop = *whole.as<op::Loop>();
  Module body = whole.modules[0].clone();
  Values inputs = whole.inputs;
  for (size_t i = whole.types.size(); i-- > 0;) {
    if (std::ranges::count(results, i) > 0) continue;
    body.outputs.erase(body.outputs.begin() + 1 + i);
    if (std::cmp_greater_equal(i, whole.as<op::Loop>()->carried)) continue;
    body.parameters.erase(body.parameters.begin() + 1 + i);
    inputs.erase(inputs.begin() + i);
    --loop.carried;
  }
  tidy(body);
  const Users users = find_users(body);
  for (size_t i = inputs.size(); std::cmp_greater(i--, loop.carried);) {
    if (users.contains(body.parameters[1 + i])) continue;
    body.parameters.erase(body.parameters.begin() + 1 + i);
    inputs.erase(inputs.begin() + i);
  }
  tidy(body);
  Instruction part{.op = loop, .inputs = inputs, .origins = whole.origins};
  part.modules.push_back(std::move(body));
  part.infer();
  return part;
}

// Whether its trips are fixed, and no size that it finds is of any use.
bool is_plain(const Instruction& loop, const Module& module) {
  const Module& body = loop.modules[0];
  if (op::may_stop_early(body) || !defined_symbols(body).empty()) return false;
  const DimSet own = to_dim_set(loop.symbols);
  bool is_used = false;
  const auto note = [&](const Dim& size) {
    is_used |= std::ranges::any_of(size.symbols(), [&](const Dim& symbol) { return own.contains(symbol); });
  };
  for (const TensorType& type : loop.types) std::ranges::for_each(type.shape, note);
  for (const auto& other : module.instructions) {
    if (other.get() != &loop) for_each_dim(*other, note);
  }
  return !is_used;
}

}  // namespace

void split_loops(Module& module) {
  constexpr size_t kMostResults = 16;
  const size_t count = module.instructions.size();
  for (size_t i = 0; i < count; ++i) {
    const Instruction& loop = *module.instructions[i];
    if (loop.as<op::Loop>() == nullptr || loop.types.size() > kMostResults) continue;
    const auto halves = halves_of(loop);
    if (halves[0].empty() || !is_plain(loop, module)) continue;
    Values parted(loop.types.size());
    for (const std::vector<size_t>& half : halves) {
      const Instruction& part = module.append(loop_of(loop, half));
      for (size_t k = 0; k < half.size(); ++k) parted[half[k]] = part.result(k);
    }
    const auto redirect = [&](Values& values) {
      for (Value& value : values) value = value.instruction == &loop ? parted[value.index] : value;
    };
    for (const auto& user : module.instructions) redirect(user->inputs);
    redirect(module.outputs);
  }
  if (module.instructions.size() > count) tidy(module);
}

}  // namespace dg::cpu
