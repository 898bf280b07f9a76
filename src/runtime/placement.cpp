#include "runtime/placement.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ir/edit.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/sources.hpp"
#include "runtime/bounds.hpp"

namespace dg {
namespace {

using Site = Placement::Site;
constexpr int64_t kMostHostElements = 1024;

bool is_control(const Instruction& instruction) {
  return instruction.as<op::If>() != nullptr || instruction.as<op::Loop>() != nullptr;
}

bool can_reserve(const TensorType& type, const IsKnown& known, StageScope scope) {
  const auto is_bounded = [&](const Dim& size) { return has_useful_bound(size, type.dtype, known); };
  // Each axis counts on its own too, since another may be empty at the host's smallest sizes.
  if (scope == StageScope::kBoundedSizes)
    return std::ranges::all_of(joined(type.shape, {type.count()}), is_bounded);
  return std::ranges::none_of(
      type.shape, [&](const Dim& size) { return !is_bounded(size) && has_cancelling_parts(size, known); });
}

bool can_run_on_device(const Instruction& instruction, const IsKnown& known, StageScope scope) {
  if (instruction.as<op::Loop>() != nullptr && scope == StageScope::kBoundedSizes) return false;
  for (const Module& branch :
       is_control(instruction) ? std::span(instruction.modules) : std::span<Module>()) {
    for (const auto& inner : branch.instructions) {
      if (!can_run_on_device(*inner, known, scope)) return false;
    }
  }
  return std::ranges::all_of(instruction.types,
                             [&](const TensorType& type) { return can_reserve(type, known, scope); });
}

bool is_free_to_repeat(const Instruction& instruction) {
  return instruction.op.form() == Form::kSource || instruction.op.form() == Form::kView;
}

class Placer {
 public:
  Placer(const Module& module, StageScope scope, Value host_parameter) : scope_(scope) {
    if (host_parameter) host_levels_[host_parameter.instruction] = 0;
    for (const auto& instruction : module.instructions) {
      const Placement placement =
          instruction->as<op::Parameter>() != nullptr ? Placement{Site::kParameter} : place(*instruction);
      placements.of[instruction.get()] = placement;
      placements.last_level = std::max(placements.last_level, placement.level);
      const bool host_defines = placement.site == Site::kHost || placement.site == Site::kControl;
      for (const Dim& symbol : defined_symbols(*instruction)) {
        symbols_[symbol] = {placement.level, placement.level + (host_defines ? 0 : 1), instruction.get()};
      }
    }
  }

  Placements placements;

 private:
  struct SymbolLevels {
    size_t defined = 0;
    size_t on_host = 0;
    const Instruction* definer = nullptr;
  };

  SymbolLevels levels_of(const Dim& symbol) const {
    const auto found = symbols_.find(symbol);
    return found == symbols_.end() ? SymbolLevels{} : found->second;
  }

  // Notes the level from which the host could compute the instruction itself, if it is small enough.
  std::optional<size_t> note_host_level(const Instruction& instruction, size_t symbols_on_host) {
    const auto is_small = [](const TensorType& type) {
      return static_extents(type.shape) && type.count().constant() <= kMostHostElements;
    };
    if (instruction.as<op::Constant>() == nullptr &&
        (!instruction.modules.empty() || !std::ranges::all_of(instruction.types, is_small))) {
      return std::nullopt;
    }
    size_t level = symbols_on_host;
    for (const Value& input : instruction.inputs) {
      const auto found = host_levels_.find(input.instruction);
      if (found == host_levels_.end()) return std::nullopt;
      level = std::max(level, found->second);
    }
    if (instruction.symbols.empty()) host_levels_[&instruction] = level;
    return level;
  }

  // The host drives it after the stages that make its inputs.
  Placement place_control(const Instruction& instruction, size_t level) {
    for (const Value& input : instruction.inputs) {
      const Placement& from = placements.of.at(input.instruction);
      level =
          std::max(level, from.level + (from.site == Site::kDevice || from.site == Site::kAnywhere ? 1 : 0));
    }
    placements.breaks.push_back(instruction.place() +
                                (instruction.as<op::Loop>() != nullptr
                                     ? ": the host drives a loop"
                                     : ": a branch holds a loop, or a size with no useful bound"));
    return {Site::kControl, level};
  }

  Placement place(const Instruction& instruction) {
    size_t level = 0;
    SymbolLevels latest;
    for (const Value& input : instruction.inputs)
      level = std::max(level, placements.of.at(input.instruction).level);
    for (const Dim& symbol : used_symbols(instruction)) {
      const SymbolLevels levels = levels_of(symbol);
      level = std::max(level, levels.defined);
      if (levels.on_host > latest.on_host) latest = levels;
    }

    const std::optional<size_t> host_level = note_host_level(instruction, latest.on_host);
    if (instruction.types.empty() && instruction.modules.empty() && host_level && *host_level <= level) {
      return {Site::kHost, level};
    }

    const std::vector<Dim> own = defined_symbols(instruction);
    const auto fits_at = [&](size_t at) {
      return can_run_on_device(
          instruction,
          [&](const Dim& symbol) {
            return std::ranges::count(own, symbol) == 0 && levels_of(symbol).on_host <= at;
          },
          scope_);
    };
    if (!fits_at(level)) {
      const size_t later = std::max(level, latest.on_host);
      if (is_control(instruction) && !fits_at(later)) return place_control(instruction, later);
      if (later > placements.last_level) {
        placements.breaks.push_back(cat(instruction.place(), ": its size, which comes from ",
                                        latest.definer->place(), ", has no useful bound"));
      }
      level = later;
    }
    return {is_free_to_repeat(instruction) ? Site::kAnywhere : Site::kDevice, level};
  }

  StageScope scope_;
  std::unordered_map<Dim, SymbolLevels> symbols_;
  std::unordered_map<const Instruction*, size_t> host_levels_;
};

}  // namespace

Placements place_instructions(const Module& module, StageScope scope, Value host_parameter) {
  return Placer(module, scope, host_parameter).placements;
}

}  // namespace dg
