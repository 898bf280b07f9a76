// Decides which values are stored, and which are computed by each kernel that needs their elements.

#include <algorithm>
#include <map>

#include "base/hash.hpp"
#include "base/stop.hpp"
#include "fusion/plan.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"

namespace dg::fusion {
namespace {

// The most operations behind one element: in any kernel, and behind an input of an epilogue.
constexpr size_t kMostOperations = 384;
constexpr size_t kMostBesideEpilogue = 8;
// Views are not operations, but each is a level of recursion for whoever follows a chain.
constexpr int kLongestChain = 1024;
constexpr size_t kMostBranches = 8;
constexpr size_t kMostPaths = 64;
// Computing a value again is worth it while that adds less work than storing it would.
constexpr double kMostRecomputation = 1.5;
// What is assumed of an instruction that reads each element several times.
constexpr double kRepeats = 4;

// A declared shape may have more elements than a size can count.
double count_of(Value value) {
  double count = 1;
  for (const Dim& size : value.shape()) count *= static_cast<double>(typical(size));
  return std::max(count, 1.0);
}

bool is_source(const Instruction& instruction) { return instruction.op.form() == Form::kSource; }
bool keeps_index(const Instruction& instruction) {
  return instruction.op.form() == Form::kElementwise || instruction.as<op::Reshape>() != nullptr;
}
bool has_inner_loop(const Instruction& instruction) {
  return instruction.op.form() == Form::kWindow || instruction.op.form() == Form::kReduction;
}
uint64_t identity_of(const void* object) { return reinterpret_cast<uint64_t>(object); }

// A short chain on one stored tensor moves no more memory than its own result would.
bool is_cheap_to_repeat(const Instruction& instruction, const Plan& plan, int depth = 0) {
  if (!plan.costs.inlines(instruction) || plan.owners.contains(&instruction) || is_source(instruction))
    return true;
  if (depth > 6 || (!op::is_view(instruction.op) && instruction.op.form() != Form::kElementwise))
    return false;
  const auto is_full = [](const Value& input) {
    return input.rank() > 0 && input.as<op::Broadcast>() == nullptr;
  };
  return std::ranges::count_if(instruction.inputs, is_full) <= 1 &&
         std::ranges::all_of(instruction.inputs, [&](const Value& input) {
           return !is_full(input) || is_cheap_to_repeat(*input.instruction, plan, depth + 1);
         });
}

// What the users of a value ask of it.
struct Demand {
  // The elements read along each path of index changes from a kernel. Users on one path share their reads.
  std::map<uint64_t, double> reads;
  bool in_memory = false;
  bool whole = false;          // one of them reads every element
  bool without_loops = false;  // a group reads it

  static Demand of_kernel(const void* kernel, double elements) {
    return {.reads = {{identity_of(kernel), elements}}, .whole = true};
  }

  double total() const {
    double sum = 0;
    for (const auto& [path, elements] : reads) sum += elements;
    return sum;
  }
};

// Goes backwards, and stores what would otherwise be computed too often.
class ReuseJudge {
 public:
  explicit ReuseJudge(Plan& plan) : plan_(plan) {
    for (const Value& output : plan.module.outputs) ask_for_copy(output, &output);
    for (const Group& group : plan.groups) ask_for_inputs(group);
    for (auto next = plan.module.instructions.rbegin(); next != plan.module.instructions.rend(); ++next)
      visit(**next);
  }

 private:
  void ask_for_copy(Value value, const void* kernel) {
    Demand& demand = demands_[value.instruction];
    demand.reads[identity_of(kernel)] = count_of(value);
    demand.whole = true;
    demand.in_memory |= !plan_.costs.needs_own_copies;
  }

  void ask_for_inputs(const Group& group) {
    const bool is_contraction = group.kind == op::Fusion::Kind::kContraction;
    for (const Instructions* members : {&group.owned, &group.copied}) {
      for (const Instruction* member : *members) {
        Demand own = Demand::of_kernel(&group, count_of(member->result()));
        own.in_memory = is_contraction && members == &group.copied;
        own.without_loops = true;
        pass_on(*member, own, &group);
      }
    }
  }

  // How many of an input's elements are read for each element of the result.
  double share_of(const Instruction& user, size_t position, const Read& read) const {
    const Value input = user.inputs[position];
    if (user.types.empty()) return 1;
    const Value result = user.result();
    if (user.op.form() == Form::kContraction) return count_of(input) * kRepeats / count_of(result);
    if (!plan_.costs.inlines(user) || user.op.form() == Form::kReduction || user.as<op::Concat>() != nullptr)
      return count_of(input) / count_of(result);
    if (read.repeats) return kRepeats;
    // The lanes of a thread share what is the same along the last axis.
    const bool is_shared =
        result.rank() > 0 && typical(result.shape().back()) >= plan_.costs.lanes &&
        (input.rank() == 0 || (user.as<op::Broadcast>() != nullptr && input.shape().back() == 1) ||
         (position == 1 && user.op.form() == Form::kIndexed && input.rank() < result.rank()));
    return is_shared ? 1.0 / static_cast<double>(plan_.costs.lanes) : 1;
  }

  void pass_on(const Instruction& user, const Demand& demand, const Group* group = nullptr) {
    const Traits traits = user.traits();
    for (size_t i = 0; i < user.inputs.size(); ++i) {
      const Read& read = traits.reads[i];
      if (group != nullptr && group->members.contains(user.inputs[i].instruction)) continue;
      if (read.from == Read::From::kOwnCopy) {
        ask_for_copy(user.inputs[i], &user.inputs[i]);
        continue;
      }
      Demand& to = demands_[user.inputs[i].instruction];
      const double share = share_of(user, i, read);
      // A kernel of its own reads all its inputs at one position at a time.
      const bool is_same_path = keeps_index(user) || !plan_.costs.inlines(user);
      for (const auto& [path, elements] : demand.reads) {
        double& reads = to.reads[is_same_path ? path : hash_combine(path, identity_of(&user) + i)];
        reads = std::max(reads, elements * share);
      }
      if (to.reads.size() > kMostPaths) to.reads = {{0, to.total() / 2}, {1, to.total() / 2}};
      to.in_memory |= demand.in_memory || read.from == Read::From::kMemory || !plan_.costs.streams(user, i);
      to.whole |= demand.whole && !read.skips;
      to.without_loops |= demand.without_loops;
    }
  }

  bool is_worth_storing(const Instruction& instruction, const Demand& demand) const {
    if (instruction.as<op::Constant>() != nullptr || instruction.as<op::Reshape>() != nullptr) return false;
    if (demand.in_memory || (!plan_.options.inlining && !is_source(instruction))) return true;
    if (is_source(instruction) || op::is_view(instruction.op)) return false;
    if (instruction.as<op::Concat>() != nullptr && instruction.inputs.size() > kMostBranches) return true;
    // A bad index is an error even if no result needs the element that it picks.
    if (!demand.whole && can_fault(instruction)) return true;
    const double count = count_of(instruction.result());
    if (has_inner_loop(instruction))
      return demand.without_loops || demand.reads.size() > 1 || demand.total() > count;
    const bool is_repeated =
        demand.total() >
        std::max(kMostRecomputation * count, count + static_cast<double>(plan_.costs.launch_elements));
    return is_repeated && !(plan_.costs.arithmetic_is_free && is_cheap_to_repeat(instruction, plan_));
  }

  void visit(const Instruction& instruction) {
    const auto node = demands_.extract(&instruction);
    const Demand demand = node.empty() ? Demand() : node.mapped();
    if (const auto owner = plan_.owners.find(&instruction); owner != plan_.owners.end()) {
      Values& results = owner->second->results;
      if (owner->second->kind == op::Fusion::Kind::kRow && !demand.reads.empty())
        results.insert(results.begin(), instruction.result());
      return;
    }
    const bool inlines = plan_.costs.inlines(instruction);
    if (inlines && (demand.reads.empty() || !is_worth_storing(instruction, demand))) {
      plan_.inlined.insert(&instruction);
      if (!demand.reads.empty()) pass_on(instruction, demand);
      return;
    }
    pass_on(instruction,
            Demand::of_kernel(&instruction, instruction.types.empty() ? 1 : count_of(instruction.result())));
  }

  Plan& plan_;
  absl::flat_hash_map<const Instruction*, Demand> demands_;
};

// Goes forwards, and stores what would make a kernel too long.
class LengthJudge {
 public:
  explicit LengthJudge(Plan& plan) : plan_(plan) {
    for (const auto& instruction : plan.module.instructions) {
      check_stop();
      store_if_too_long(*instruction);
      store_if_too_deep(*instruction);
    }
    for (const Group& group : plan.groups) shorten_inputs(group);
  }

 private:
  // Each operation counts once for each distinct index that it is computed at.
  using Operations = absl::flat_hash_set<uint64_t>;

  bool is_inlined(const Instruction& instruction) const { return plan_.inlined.contains(&instruction); }
  size_t length_of(const Value& value) const { return operations_of(*value.instruction).size(); }

  Operations operations_of(const Instruction& instruction) const {
    if (!is_inlined(instruction)) return {identity_of(&instruction)};
    const auto found = operations_.find(&instruction);
    return found != operations_.end() ? found->second : with_inputs(instruction);
  }

  Operations with_inputs(const Instruction& instruction) const {
    const uint64_t own = identity_of(&instruction);
    Operations all;
    const bool is_loaded = instruction.as<op::Constant>() != nullptr && instruction.result().count() != 1;
    if (is_loaded || (!op::is_view(instruction.op) && !is_source(instruction))) all.insert(own);
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      // Views of one kind and shape ask for the same index, however many tensors they show.
      const uint64_t change = op::is_view(instruction.op) ? instruction.op.hash() : own + i;
      for (const uint64_t operation : operations_of(*instruction.inputs[i].instruction))
        all.insert(keeps_index(instruction) ? operation : hash_combine(operation, change));
    }
    return all;
  }

  bool reads_memory(const Instruction& instruction, int depth = 0) const {
    constexpr int kFarthest = 16;
    if (!is_inlined(instruction) || depth > kFarthest) return true;
    if (instruction.as<op::Constant>() != nullptr) return instruction.result().count() != 1;
    return std::ranges::any_of(instruction.inputs,
                               [&](Value input) { return reads_memory(*input.instruction, depth + 1); });
  }

  void store_under_views(Value value) {
    while (op::is_view(value.instruction->op) && is_inlined(*value.instruction)) value = value.input(0);
    if (!is_source(*value.instruction)) plan_.inlined.erase(value.instruction);
  }

  void store_if_too_long(const Instruction& instruction) {
    if (op::is_view(instruction.op)) return;
    const Traits traits = instruction.traits();
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      const Value input = instruction.inputs[i];
      const size_t length = length_of(input);
      const auto most = std::min<size_t>(traits.reads[i].most_operations, kMostOperations);
      // What follows from positions alone, as a causal mask does, is not worth a tensor.
      if (length > most && (length > kFewOperations || reads_memory(*input.instruction)))
        store_under_views(input);
    }
    if (!is_inlined(instruction)) return;
    Operations all = with_inputs(instruction);
    if (all.size() > kMostOperations && instruction.as<op::Concat>() != nullptr) {
      plan_.inlined.erase(&instruction);  // each part then has its own loop
      return;
    }
    for (size_t tries = 0; all.size() > kMostOperations && tries < instruction.inputs.size(); ++tries) {
      store_under_views(
          *std::ranges::max_element(instruction.inputs, {}, [&](Value x) { return length_of(x); }));
      all = with_inputs(instruction);
    }
    operations_[&instruction] = std::move(all);
  }

  void store_if_too_deep(const Instruction& instruction) {
    int depth = 0;
    for (const Value& input : instruction.inputs) {
      if (is_inlined(*input.instruction)) depth = std::max(depth, depths_.at(input.instruction) + 1);
    }
    depths_[&instruction] = depth;
    if (depth >= kLongestChain && instruction.as<op::Reshape>() == nullptr) plan_.inlined.erase(&instruction);
  }

  void shorten_inputs(const Group& group) {
    const bool is_row = group.kind == op::Fusion::Kind::kRow;
    Operations all;
    for (const Instructions* members : {&group.owned, &group.copied}) {
      for (const Instruction* member : *members) {
        for (const Value& input : member->inputs) {
          if (group.members.contains(input.instruction) || (!is_row && member == group.hero)) continue;
          Operations more = operations_of(*input.instruction);
          if (is_row) more.insert(all.begin(), all.end());
          if (more.size() > (is_row ? kMostOperations : kMostBesideEpilogue)) {
            store_under_views(input);
          } else {
            all = std::move(more);
          }
        }
      }
    }
  }

  Plan& plan_;
  absl::flat_hash_map<const Instruction*, int> depths_;
  absl::flat_hash_map<const Instruction*, Operations> operations_;
};

}  // namespace

void choose_inlined(Plan& plan) {
  const ReuseJudge by_reuse(plan);
  const LengthJudge by_length(plan);
}

}  // namespace dg::fusion
