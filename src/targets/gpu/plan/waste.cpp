#include "targets/gpu/plan/waste.hpp"

#include <algorithm>

#include "base/switches.hpp"
#include "ir/edit.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/sources.hpp"
#include "runtime/bounds.hpp"

namespace dg::gpu {
namespace {

class WasteFinder {
 public:
  explicit WasteFinder(const Stage& stage) : host_sizes_(to_dim_set(stage.host_sizes)) {
    constexpr int64_t kOpenSize = 1 << 14, kShareOfLimit = 8;
    for (const Dim& symbol : stage.host_sizes)
      supposed_.bind(symbol, std::clamp(kOpenSize, symbol.interval().min, symbol.interval().max));
    if (const int64_t limit = switch_number("MEMORY_LIMIT"); limit > 0)
      large_bytes_ = std::min(large_bytes_, limit / kShareOfLimit);
    visit(stage.module);
  }

  Waste waste;

 private:
  // A table of pairs is seldom near its bound, since its share falls with the square of theirs.
  bool can_be_large(const Dim& count, const TensorType& type) const try {
    constexpr int64_t kLargeTableBytes = 32 << 20;
    const auto follows_data = [&](const Dim& size) {
      return !std::ranges::all_of(size.symbols(), is_on_host_);
    };
    const int64_t bytes = std::ranges::count_if(type.shape, follows_data) > 1
                              ? std::min(large_bytes_, kLargeTableBytes)
                              : large_bytes_;
    return supposed_.evaluate(upper_bound(count, is_on_host_, limits_)) >
           bytes / static_cast<int64_t>(size_of(type.dtype));
  } catch (const RunError&) {
    return true;
  }

  // Returns whether any of its tensors can be large.
  bool visit(const Module& module) {
    bool has_large = false;
    for (const auto& instruction : module.instructions) {
      const auto* fusion = instruction->as<op::Fusion>();
      // The grids and the scratch space of these follow from tensors that are never stored.
      if (fusion != nullptr && fusion->kind != op::Fusion::Kind::kLoop) {
        for (const auto& inner : instruction->modules[0].instructions) limit_unbounded(*inner, *instruction);
      }
      if (instruction->as<op::Loop>() != nullptr) has_large |= visit(instruction->modules[0]);
      if (const auto* choice = instruction->as<op::If>()) {
        for (const Module& branch : instruction->modules) {
          if (!visit(branch)) continue;
          has_large = true;
          if (!std::ranges::all_of(choice->condition.symbols(), is_on_host_)) waste.branches.insert(&branch);
        }
      }
      has_large |= limit_unbounded(*instruction, *instruction);
      if (instruction->as<op::Parameter>() != nullptr || instruction->op.form() == Form::kSource) continue;
      for (const TensorType& type : instruction->types) {
        for (const Dim& size : joined(type.shape, {type.count()})) {
          if (!can_be_large(size, type)) continue;
          has_large = true;
          for (const Dim& symbol : size.symbols()) add(symbol, *instruction);
        }
      }
    }
    return has_large;
  }

  // Returns whether it has a size that depends on such a limit.
  bool limit_unbounded(const Instruction& instruction, const Instruction& user) {
    constexpr int64_t kSupposedLimit = 64;
    bool has_any = false;
    for (const TensorType& type : instruction.types) {
      for (const Dim& size : joined(type.shape, {type.count()})) {
        if (has_useful_bound(size, type.dtype, is_on_host_)) continue;
        has_any = true;
        for (const Dim& part : unbounded_parts(size, is_on_host_, limits_)) {
          limits_[part] = std::max(kSupposedLimit, part.interval().min);
          add(part, user);
        }
      }
    }
    return has_any;
  }

  // The kernel that finds a size must have room for its bound, which other sizes may then have to limit.
  void add(const Dim& size, const Instruction& user) {
    if (user.as<op::Fusion>() != nullptr && std::ranges::count(defined_symbols(user), size) > 0) {
      for (const Dim& symbol : size.bound().symbols()) add(symbol, user);
    } else if (!host_sizes_.contains(size) && added_.insert(size).second) {
      waste.sizes.push_back(size);
    }
  }

  DimSet host_sizes_;
  IsKnown is_on_host_ = [this](const Dim& symbol) { return host_sizes_.contains(symbol); };
  SizeValues supposed_;
  Limits limits_;
  DimSet added_;
  int64_t large_bytes_ = int64_t{256} << 20;
};

}  // namespace

Waste find_waste(const Stage& stage) { return WasteFinder(stage).waste; }

}  // namespace dg::gpu
