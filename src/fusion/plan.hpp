#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <deque>

#include "fusion/dependencies.hpp"
#include "fusion/fusion.hpp"
#include "ir/edit.hpp"
#include "ir/ops/fusion.hpp"

// The steps of the planner, and what they hand on.
namespace dg::fusion {

// The instructions around reductions or a contraction that are to share its kernel.
struct Group {
  op::Fusion::Kind kind;
  const Instruction* hero;
  // Those that it alone computes; and views and widening conversions, which other users repeat.
  Instructions owned;
  Instructions copied;
  absl::flat_hash_set<const Instruction*> members;
  Values results;
};

struct Plan {
  Plan(Module& module, const FusionCosts& costs, const FusionOptions& options)
      : module(module), costs(costs), options(options), users(find_users(module)), dependencies(module) {}

  // Null stands for an output.
  const std::vector<Instruction*>& users_of(Value value) { return users[value]; }
  void add(Group group);

  Module& module;
  const FusionCosts& costs;
  const FusionOptions& options;
  bool is_body = false;  // of a loop
  Users users;
  Dependencies dependencies;
  std::deque<Group> groups;
  absl::flat_hash_map<const Instruction*, Group*> owners;
  // Each of their users computes the elements that it needs.
  absl::flat_hash_set<const Instruction*> inlined;
};

inline void Plan::add(Group group) {
  Group& added = groups.emplace_back(std::move(group));
  added.members.insert(added.owned.begin(), added.owned.end());
  added.members.insert(added.copied.begin(), added.copied.end());
  for (const Instruction* member : added.owned) owners[member] = &added;
}

// Has `fuse` plan a loop's body, in which it sees a size for the number of the trip.
void fuse_body(Instruction& loop, const std::function<void(Module&)>& fuse);
void group_rows(Plan& plan);
void group_contractions(Plan& plan);
// Also finds the results of the row groups.
void choose_inlined(Plan& plan);
// Rewrites the module. The plan is then of no further use.
void outline(Plan& plan);
// Makes a contraction's region keep its sums in f32 until the result is rounded.
void round_once(Module& region);
// Joins the input fusions of one kind that do not depend on each other, if the target can run them so; and in
// a loop's body, small row fusions of one shape.
void join_siblings(Module& module, const FusionCosts& costs, bool is_body);
// Joins small loop fusions that do not depend on each other.
void share_launches(Module& module, const FusionCosts& costs);

}  // namespace dg::fusion
