// Turns a plan into `fusion` instructions.

#include <algorithm>

#include "base/stop.hpp"
#include "fusion/plan.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"

namespace dg::fusion {
namespace {

using Kind = op::Fusion::Kind;

class Outliner {
 public:
  explicit Outliner(Plan& plan) : plan_(plan), module_(plan.module) {
    for (const auto& instruction : module_.instructions) {
      if (!plan.inlined.contains(instruction.get()) && !plan.owners.contains(instruction.get()))
        outline_alone(*instruction);
    }
    for (const Group& group : plan.groups) {
      if (!group.results.empty()) outline_group(group);
    }
    for (Value& output : module_.outputs) output = own_copy(output);
    replace_instructions();
    if (plan.costs.needs_own_copies) drop_needless_copies();
    reorder(module_);
  }

 private:
  // A fusion that computes `roots` and all inlined instructions behind them, and gives `results`.
  template <class IsMember>
  Instruction& add_fusion(Kind kind, const Instruction& hero, Instructions roots, const Values& results,
                          const IsMember& is_member) {
    check_stop();
    const auto is_inside = [&](Value value) {
      return is_member(value.instruction) || plan_.inlined.contains(value.instruction);
    };
    absl::flat_hash_set<const Instruction*> seen(roots.begin(), roots.end());
    Instructions inside = std::move(roots);
    for (size_t next = 0; next < inside.size(); ++next) {
      for (const Value& input : inside[next]->inputs) {
        if (is_inside(input) && seen.insert(input.instruction).second) inside.push_back(input.instruction);
      }
    }
    std::ranges::sort(inside, {}, &Instruction::position);

    Instruction fusion{.op = op::Fusion{kind}, .origins = hero.origins, .position = hero.position};
    Module& region = fusion.modules.emplace_back();
    absl::flat_hash_map<Value, Value> copies;
    const auto take = [&](const Values& values) {
      for (const Value& value : values) {
        if (seen.contains(value.instruction) || copies.contains(value)) continue;
        copies[value] = region.add_parameter("", value.type());
        const Origins& origins = value.instruction->origins;
        copies[value].instruction->origins.assign(origins.begin(),
                                                  origins.begin() + (origins.empty() ? 0 : 1));
        fusion.inputs.push_back(value);
      }
    };
    for (const Instruction* instruction : inside) take(instruction->inputs);
    take(results);
    const auto copied = [&](Values values) {
      for (Value& value : values) value = copies.at(value);
      return values;
    };
    for (const Instruction* instruction : inside) {
      const Instruction& copy = append_copy(region, *instruction, copied(instruction->inputs));
      for (size_t i = 0; i < copy.types.size(); ++i) copies[instruction->result(i)] = copy.result(i);
      merge_origins(fusion.origins, instruction->origins);
      fusion.position = std::max(fusion.position, instruction->position);
    }
    region.outputs = copied(results);
    for (const Value& result : results) fusion.types.push_back(result.type());
    return *added_.emplace_back(std::make_unique<Instruction>(std::move(fusion)));
  }

  void stand_for(const Values& values, const Instruction& fusion) {
    for (size_t i = 0; i < values.size(); ++i) replacements_[values[i]] = fusion.result(i);
  }

  Value own_copy(Value value) {
    if (!plan_.costs.needs_own_copies) return value;
    const bool is_inlined = plan_.inlined.contains(value.instruction);
    Instruction& copy = add_fusion(Kind::kLoop, *value.instruction,
                                   is_inlined ? Instructions{value.instruction} : Instructions(), {value},
                                   [](const Instruction*) { return false; });
    copies_.push_back(&copy);
    return copy.result();
  }

  void outline_alone(Instruction& instruction) {
    const bool reads_size = instruction.as<op::ReadSize>() != nullptr;
    if (instruction.op.form() == Form::kStructure && !reads_size) return;
    const Traits traits = instruction.traits();
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      if (traits.reads[i].from == Read::From::kOwnCopy)
        instruction.inputs[i] = own_copy(instruction.inputs[i]);
    }
    const bool is_loop =
        plan_.costs.inlines(instruction) || (reads_size && plan_.costs.streams(instruction, 0));
    if (reads_size && !is_loop) return;
    stand_for(instruction.results(),
              add_fusion(is_loop ? Kind::kLoop : Kind::kInput, instruction, {&instruction},
                         instruction.results(), [](const Instruction*) { return false; }));
    outlined_.insert(&instruction);
  }

  void outline_group(const Group& group) {
    Instructions roots = {group.hero};
    for (const Value& result : group.results) {
      if (result.instruction != group.hero) roots.push_back(result.instruction);
    }
    Instruction& fusion =
        add_fusion(group.kind, *group.hero, roots, group.results,
                   [&](const Instruction* member) { return group.members.contains(member); });
    if (group.kind == Kind::kContraction) round_once(fusion.modules[0]);
    stand_for(group.results, fusion);
  }

  // Of the inlined instructions there stay only the constants and reshapes that are read from outside a
  // region.
  void replace_instructions() {
    const auto is_gone = [&](const Instruction* old) {
      return outlined_.contains(old) || plan_.owners.contains(old) || plan_.inlined.contains(old);
    };
    absl::flat_hash_set<const Instruction*> still_read;
    const auto replace = [&](Values& values) {
      for (Value& read : values) {
        Value* value = &read;
        while (plan_.inlined.contains(value->instruction) && still_read.insert(value->instruction).second &&
               value->as<op::Reshape>() != nullptr) {
          value = value->instruction->inputs.data();
        }
        if (const auto found = replacements_.find(*value); found != replacements_.end())
          *value = found->second;
      }
    };
    std::ranges::move(added_, std::back_inserter(module_.instructions));
    for (const auto& instruction : module_.instructions) {
      if (!is_gone(instruction.get())) replace(instruction->inputs);
    }
    replace(module_.outputs);
    std::erase_if(module_.instructions,
                  [&](const auto& old) { return is_gone(old.get()) && !still_read.contains(old.get()); });
    std::ranges::stable_sort(module_.instructions, {},
                             [](const auto& instruction) { return instruction->position; });
  }

  // A copy of what a fusion has just written for no other user becomes a reshape.
  void drop_needless_copies() {
    Users users = find_users(module_);
    absl::flat_hash_set<Value> placed;
    for (Instruction* copy : copies_) {
      const Module& region = copy->modules[0];
      if (op::without_reshapes(region.outputs[0]).as<op::Parameter>() == nullptr) continue;
      const Value source = copy->inputs[0];
      const auto* maker = source.as<op::Fusion>();
      const bool is_output = users[copy->result()] == std::vector<Instruction*>{nullptr};
      if (maker == nullptr) continue;
      // A row kernel can as well store a result twice.
      if (is_output && maker->kind == Kind::kRow && users[source].size() > 1) {
        Values& results = source.instruction->modules[0].outputs;
        results.push_back(results[source.index]);
        source.instruction->types.push_back(results.back().type());
        copy->inputs = {source.instruction->result(results.size() - 1)};
        users[source].pop_back();
      } else if (users[source].size() != 1) {
        // A body's outputs lie in the target's memory, where others can read them too.
        if (!plan_.is_body || !is_output || !placed.insert(source).second) continue;
      }
      if (is_output && maker->kind != Kind::kLoop && maker->kind != Kind::kRow &&
          !plan_.costs.writes_outputs(op::hero_of(*source.instruction))) {
        continue;
      }
      copy->op = op::Reshape{copy->types[0].shape};
      copy->modules.clear();
    }
  }

  Plan& plan_;
  Module& module_;
  std::vector<std::unique_ptr<Instruction>> added_;
  std::vector<Instruction*> copies_;
  absl::flat_hash_set<const Instruction*> outlined_;
  absl::flat_hash_map<Value, Value> replacements_;
};

}  // namespace

void outline(Plan& plan) { const Outliner outliner(plan); }

}  // namespace dg::fusion
