// Grows a group from each reduction: through the work on its results, their broadcast back along the rows,
// and further reductions over the same axes. A softmax or a norm is then one kernel, however it is spelled.

#include <algorithm>
#include <map>

#include "fusion/plan.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/reduction.hpp"

namespace dg::fusion {
namespace {

using RowFit = FusionCosts::RowFit;

constexpr size_t kMostRowMembers = 96;
constexpr size_t kMostReductions = 6;
// Beyond this many instructions a search gives up, and assumes a dependency.
constexpr size_t kLongestSearch = 4096;

// Positive if it is a conversion to a wider type, and negative if to a narrower one.
int64_t widening_of(const Instruction& instruction) {
  if (instruction.as<op::Convert>() == nullptr) return 0;
  return static_cast<int64_t>(size_of(instruction.types[0].dtype)) -
         static_cast<int64_t>(size_of(instruction.inputs[0].dtype()));
}

// Each step of a serial loop over such elements waits for two loads in turn.
bool is_gathered(Value value, const FusionCosts& costs) {
  constexpr size_t kMostSeen = 256;
  absl::flat_hash_set<const Instruction*> seen;
  for (Values open = {value}; !open.empty() && seen.size() < kMostSeen;) {
    const Instruction& instruction = *open.back().instruction;
    open.pop_back();
    if (const auto* gather = instruction.as<op::Gather>(); gather != nullptr && gather->batch > 0)
      return true;
    if (seen.insert(&instruction).second && costs.inlines(instruction) &&
        instruction.inputs.size() <= kMostSeen)
      open.insert(open.end(), instruction.inputs.rbegin(), instruction.inputs.rend());
  }
  return false;
}

// The stretches of the module that groups cover, as first and last positions. No path from an instruction
// before such a stretch leads into a group and out again at an earlier position.
class Stretches {
 public:
  size_t start_of(size_t position) const {
    const auto after = ends_.upper_bound(position);
    if (after == ends_.begin()) return position;
    const auto [first, last] = *std::prev(after);
    return last < position ? position : first;
  }

  void add(size_t first, size_t last) {
    first = start_of(first);
    for (auto next = ends_.lower_bound(first); next != ends_.end() && next->first <= last;) {
      last = std::max(last, next->second);
      next = ends_.erase(next);
    }
    ends_[first] = last;
  }

 private:
  std::map<size_t, size_t> ends_;
};

class RowGrower {
 public:
  RowGrower(Plan& plan, const Stretches& stretches, const Instruction& seed, RowFit fit)
      : plan_(plan), stretches_(stretches), seed_(seed), fit_(fit), first_(seed.position) {
    add(seed, Extent::kRow);
    if (!plan.options.rows) return;
    grow_forwards();
    if (is_normalising_) grow_backwards();
  }

  bool is_normalising() const { return is_normalising_; }

  Group group() const {
    Group group{op::Fusion::Kind::kRow, &seed_};
    for (const Instruction* member : members_)
      (op::is_view(member->op) || widening_of(*member) > 0 ? group.copied : group.owned).push_back(member);
    return group;
  }

 private:
  // A member has one element for each row, or one for each element of the reduced tensor; in their order.
  enum class Extent : uint8_t { kRow, kWhole };

  const Shape& whole() const { return seed_.inputs[0].shape(); }

  void add(const Instruction& instruction, Extent extent) {
    members_.push_back(&instruction);
    extents_[&instruction] = extent;
    first_ = std::min(first_, instruction.position);
    if (instruction.as<op::Reduce>() == nullptr) return;
    ++reductions_;
    // Others may reduce the same tensor, as a maximum and its position do.
    for (const Instruction* user : plan_.users_of(instruction.inputs[0])) {
      if (user != nullptr && user->as<op::Reduce>() != nullptr) waiting_.emplace(user->position, user);
    }
  }

  std::optional<Extent> extent_of(const Instruction& candidate) const {
    if (const auto* reduce = candidate.as<op::Reduce>()) {
      const auto input = extents_.find(candidate.inputs[0].instruction);
      const bool fits = fit_ == RowFit::kAnyPasses && reductions_ < kMostReductions &&
                        candidate.inputs[0].shape() == whole() &&
                        reduce->axes == seed_.as<op::Reduce>()->axes &&
                        (input == extents_.end() || input->second == Extent::kWhole);
      return fits ? std::optional(Extent::kRow) : std::nullopt;
    }
    const bool broadcasts = candidate.as<op::Broadcast>() != nullptr;
    if (!broadcasts && candidate.as<op::Reshape>() == nullptr && candidate.op.form() != Form::kElementwise)
      return std::nullopt;
    std::optional<Extent> extent;
    for (const Value& input : candidate.inputs) {
      const auto found = extents_.find(input.instruction);
      if (found == extents_.end()) continue;
      Extent own = found->second;
      if (candidate.as<op::Reshape>() == nullptr && input.shape() != candidate.types[0].shape) {
        const bool spreads = own == Extent::kRow && candidate.types[0].shape == whole() &&
                             (!broadcasts || input.shape() == seed_.types[0].shape);
        if (!spreads || fit_ != RowFit::kAnyPasses) return std::nullopt;
        own = Extent::kWhole;
      }
      if (extent.value_or(own) != own) return std::nullopt;
      extent = own;
    }
    return extent;
  }

  // Whether any of `open` waits for a member. An earlier group counts as one instruction.
  bool waits_for_members(Instructions open, size_t first) const {
    const size_t start = stretches_.start_of(first);
    absl::flat_hash_set<const Instruction*> seen;
    while (!open.empty()) {
      const Instruction* next = open.back();
      open.pop_back();
      if (next->position < start || !seen.insert(next).second) continue;
      if (extents_.contains(next) || seen.size() > kLongestSearch) return true;
      std::ranges::copy(plan_.dependencies.sources(*next), std::back_inserter(open));
      if (const auto owner = plan_.owners.find(next); owner != plan_.owners.end())
        std::ranges::copy(owner->second->owned, std::back_inserter(open));
    }
    return false;
  }

  void add_outer_sources(const Instruction& instruction, Instructions& sources) const {
    std::ranges::copy_if(plan_.dependencies.sources(instruction), std::back_inserter(sources),
                         [&](const Instruction* source) { return !extents_.contains(source); });
  }

  bool is_free(const Instruction& candidate) const {
    const size_t guard = plan_.dependencies.guard(candidate);
    const size_t own = plan_.dependencies.guard(seed_);
    return !plan_.owners.contains(&candidate) && !extents_.contains(&candidate) &&
           members_.size() < kMostRowMembers &&
           (guard == own || std::max(guard, own) <= std::min(first_, candidate.position));
  }

  void offer_users(const Instruction& member) {
    for (const Instruction* user : plan_.users_of(member.result())) {
      if (user != nullptr) waiting_.emplace(user->position, user);
    }
  }

  // Like reductions whose results meet ours, as the gates of a recurrent cell do, are offered before the
  // instruction at which they meet.
  bool offers_partners(const Instruction& meeting) {
    const size_t before = partners_.size();
    absl::flat_hash_set<const Instruction*> seen;
    for (Instructions open = {&meeting}; !open.empty() && seen.size() < kMostRowMembers;) {
      const Instruction& next = *open.back();
      open.pop_back();
      if (next.position < seed_.position || !is_free(next) || !seen.insert(&next).second) continue;
      if (next.as<op::Reduce>() != nullptr) {
        if (extent_of(next) && partners_.insert(&next).second) waiting_.emplace(next.position, &next);
      } else if (next.op.form() == Form::kElementwise || next.as<op::Reshape>() != nullptr) {
        for (const Value& input : next.inputs) open.push_back(input.instruction);
      }
    }
    return partners_.size() > before;
  }

  void grow_forwards() {
    offer_users(seed_);
    while (!waiting_.empty()) {
      const Instruction& candidate = *waiting_.extract(waiting_.begin()).mapped();
      const std::optional<Extent> extent = is_free(candidate) ? extent_of(candidate) : std::nullopt;
      if (!extent || candidate.position < seed_.position) continue;
      if (*extent == Extent::kRow && candidate.inputs.size() > 1 && offers_partners(candidate)) {
        waiting_.emplace(candidate.position, &candidate);
        continue;
      }
      Instructions sources;
      add_outer_sources(candidate, sources);
      if (waits_for_members(sources, first_)) continue;
      add(candidate, *extent);
      is_normalising_ |= extent == Extent::kWhole && !op::is_view(candidate.op);
      offer_users(candidate);
    }
  }

  // A residual sum that others read too becomes a further result, rather than a kernel of its own. What is
  // narrowed is better stored by the kernel before.
  void grow_backwards() {
    for (size_t next = 0; next < members_.size(); ++next) {
      const Instruction& member = *members_[next];
      if (member.as<op::Reduce>() == nullptr && member.position > seed_.position) continue;
      for (const Value& input : member.inputs) {
        const Instruction& candidate = *input.instruction;
        if (candidate.op.form() != Form::kElementwise || input.shape() != whole() || !is_free(candidate) ||
            widening_of(candidate) < 0 || can_fault(candidate)) {
          continue;
        }
        extents_[&candidate] = Extent::kWhole;
        Instructions sources;
        add_outer_sources(candidate, sources);
        for (const Instruction* other : members_) add_outer_sources(*other, sources);
        const bool closes_cycle = waits_for_members(sources, std::min(first_, candidate.position));
        extents_.erase(&candidate);
        if (!closes_cycle) add(candidate, Extent::kWhole);
      }
    }
  }

  Plan& plan_;
  const Stretches& stretches_;
  const Instruction& seed_;
  RowFit fit_;
  size_t first_;  // the members' least position
  Instructions members_;
  absl::flat_hash_map<const Instruction*, Extent> extents_;
  std::map<size_t, const Instruction*> waiting_;  // by position
  absl::flat_hash_set<const Instruction*> partners_;
  size_t reductions_ = 0;
  bool is_normalising_ = false;
};

}  // namespace

void group_rows(Plan& plan) {
  Stretches stretches;
  for (const auto& seed : plan.module.instructions) {
    if (seed->op.form() != Form::kReduction || plan.owners.contains(seed.get())) continue;
    const RowFit fit = plan.costs.fit_of(*seed);
    if (fit == RowFit::kInput) continue;
    const RowGrower grower(plan, stretches, *seed, fit);
    // A short reduction alone costs no kernel at all.
    if (plan.costs.inlines(*seed) && !grower.is_normalising() && !is_gathered(seed->inputs[0], plan.costs))
      continue;
    Group group = grower.group();
    const auto [first, last] = std::ranges::minmax(group.owned, {}, &Instruction::position);
    stretches.add(first->position, last->position);
    plan.add(std::move(group));
  }
}

}  // namespace dg::fusion
