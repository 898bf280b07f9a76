// Small loops that do not depend on each other share one launch, as the five levels of a pyramid do. Each
// loop waits until a kernel needs it, and then goes in the last wave that its users allow.

#include <algorithm>
#include <map>

#include "fusion/joiner.hpp"
#include "fusion/plan.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"

namespace dg::fusion {
namespace {

// A longer loop fills the GPU alone, and sharing a launch would only delay its users.
constexpr int64_t kLaunchesOfSharedWork = 4;

bool is_loop(const Instruction& instruction) {
  const auto* fusion = instruction.as<op::Fusion>();
  return fusion != nullptr && fusion->kind == op::Fusion::Kind::kLoop;
}

class LaunchSharer {
 public:
  LaunchSharer(Module& module, const FusionCosts& costs)
      : joiner_(module), costs_(costs), dependencies_(module) {
    for (const auto& instruction : module.instructions) {
      if (is_loop(*instruction)) {
        numbers_[instruction.get()] = loops_.size();
        loops_.push_back(instruction.get());
      } else if (instruction->as<op::Check>() == nullptr && instruction->as<op::Reshape>() == nullptr) {
        launch(dependencies_.sources(*instruction));
      }
    }
    launch(loops_);
    joiner_.finish();
  }

 private:
  using Waves = std::map<size_t, size_t, std::greater<>>;  // of each loop, counted from the last

  void wait_for(const Instruction* source, size_t wave, Waves& waves) const {
    if (source->as<op::Reshape>() != nullptr) {
      for (const Instruction* earlier : dependencies_.sources(*source)) wait_for(earlier, wave, waves);
    } else if (const auto found = numbers_.find(source); found != numbers_.end()) {
      waves[found->second] = std::max(waves[found->second], wave);
    }
  }

  bool is_small(const Instruction& loop) const {
    return std::ranges::all_of(loop.types, [&](const TensorType& type) {
      return typical(type.count()) <= kLaunchesOfSharedWork * costs_.launch_elements;
    });
  }

  void launch(const Instructions& wanted) {
    Waves waves;
    for (const Instruction* source : wanted) wait_for(source, 0, waves);
    std::map<std::pair<size_t, size_t>, Instructions> peers;  // by wave and guard
    for (const auto& [number, wave] : waves) {
      const Instruction& loop = *loops_[number];
      numbers_.erase(&loop);
      for (const Instruction* source : dependencies_.sources(loop)) wait_for(source, wave + 1, waves);
      if (is_small(loop)) peers[{wave, dependencies_.guard(loop)}].push_back(&loop);
    }
    for (auto& [key, loops] : peers) joiner_.join(std::move(loops));
  }

  Joiner joiner_;
  const FusionCosts& costs_;
  Dependencies dependencies_;
  Instructions loops_;
  absl::flat_hash_map<const Instruction*, size_t> numbers_;  // of the loops that still wait
};

}  // namespace

void share_launches(Module& module, const FusionCosts& costs) { const LaunchSharer sharer(module, costs); }

}  // namespace dg::fusion
