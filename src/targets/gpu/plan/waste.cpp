#include "targets/gpu/plan/waste.hpp"

#include <algorithm>

#include "base/switches.hpp"
#include "ir/edit.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/sources.hpp"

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
  bool is_on_host(const Dim& symbol) const { return host_sizes_.contains(symbol); }

  bool can_be_large(const Dim& count, DType dtype) const try {
    const Dim bound = upper_bound(count, [&](const Dim& symbol) { return is_on_host(symbol); });
    return supposed_.evaluate(bound) > large_bytes_ / static_cast<int64_t>(size_of(dtype));
  } catch (const RunError&) {
    return true;
  }

  // Returns whether any of its tensors can be large.
  bool visit(const Module& module) {
    bool has_large = false;
    for (const auto& instruction : module.instructions) {
      if (instruction->as<op::Parameter>() != nullptr || instruction->op.form() == Form::kSource) continue;
      const auto* choice = instruction->as<op::If>();
      for (const Module& branch : choice != nullptr ? std::span(instruction->modules) : std::span<Module>()) {
        if (!visit(branch)) continue;
        has_large = true;
        if (!std::ranges::all_of(choice->condition.symbols(),
                                 [&](const Dim& symbol) { return is_on_host(symbol); }))
          waste.branches.insert(&branch);
      }
      for (const TensorType& type : instruction->types) {
        for (const Dim& size : joined(type.shape, {type.count()})) {
          if (!can_be_large(size, type.dtype)) continue;
          has_large = true;
          add_sizes(size, *instruction);
        }
      }
    }
    return has_large;
  }

  // The kernel that finds a size must have room for its bound, which other sizes may then have to limit.
  void add_sizes(const Dim& size, const Instruction& user) {
    const std::vector<Dim> own = user.as<op::If>() == nullptr ? defined_symbols(user) : std::vector<Dim>();
    for (const Dim& symbol : size.symbols()) {
      if (std::ranges::count(own, symbol) > 0) {
        add_sizes(symbol.bound(), user);
      } else if (!is_on_host(symbol)) {
        waste.sizes.insert(symbol);
      }
    }
  }

  DimSet host_sizes_;
  SizeValues supposed_;
  int64_t large_bytes_ = int64_t{256} << 20;
};

}  // namespace

Waste find_waste(const Stage& stage) { return WasteFinder(stage).waste; }

}  // namespace dg::gpu
