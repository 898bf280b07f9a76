#include "targets/cpu/fusion.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/switches.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "targets/cpu/views.hpp"

namespace dg::cpu {
namespace {

// Computing a value again is worth it while that adds less work than storing it would.
constexpr double kMostRecomputation = 1.5;
// These bound the size of a tree of readers, and the depth of its recursion.
constexpr size_t kMostPaths = 64;
constexpr int kMostDepth = 100;

// What the users of a value ask of it.
struct Demand {
  // The elements read along each path of views from a step. Users on one path share their reads.
  std::map<uint64_t, double> reads;
  int depth = 0;
  bool in_memory = false;
};

bool is_worth_fusing(const Instruction& instruction, const Demand& demand) {
  if (instruction.as<op::Reshape>()) return true;
  if (switch_on("DISABLE_POINTWISE_FUSION")) return false;
  if (demand.in_memory || demand.reads.size() > kMostPaths || demand.depth > kMostDepth) return false;
  double reads = 0;
  for (const auto& [path, count] : demand.reads) reads += count;
  return is_view(instruction) || reads <= kMostRecomputation * likely_count(instruction.result());
}

uint64_t path_through(uint64_t path, const Instruction& instruction, size_t input) {
  return hash_combine(hash_combine(path, std::hash<const void*>()(&instruction)), input);
}

// Passes on what is asked of an instruction's result to one of its inputs.
void pass_on(const Instruction& instruction, const Demand& demand, size_t input, double share, Demand& to) {
  for (const auto& [path, count] : demand.reads) {
    double& reads = to.reads[is_view(instruction) ? path_through(path, instruction, input) : path];
    reads = std::max(reads, count * share);
  }
  to.depth = std::max(to.depth, demand.depth + 1);
  to.in_memory = to.in_memory || demand.in_memory || (instruction.as<op::Gather>() && input == 1);
}

}  // namespace

double likely_count(Value value) {
  constexpr int64_t kLikelySize = 200;
  double count = 1;
  for (const Dim& dim : value.shape()) {
    SizeValues sizes;
    for (const Dim& symbol : dim.symbols()) {
      sizes.bind(symbol, std::clamp(kLikelySize, symbol.interval().min, symbol.interval().max));
    }
    try {
      count *= static_cast<double>(std::max<int64_t>(sizes.evaluate(dim), 1));
    } catch (const RunError&) {
      count *= static_cast<double>(kUnbounded);
    }
  }
  return count;
}

std::unordered_set<const Instruction*> choose_fused(const Module& module,
                                                    const std::function<bool(const Instruction&)>& streams) {
  std::unordered_map<Value, Demand> demands;
  for (const Value& output : module.outputs) demands[output].in_memory = true;
  std::unordered_set<const Instruction*> fused;
  for (auto next = module.instructions.rbegin(); next != module.instructions.rend(); ++next) {
    const Instruction& instruction = **next;
    const bool fusable = is_fusable(instruction);
    const bool fuses = fusable && is_worth_fusing(instruction, demands[instruction.result()]);
    if (fuses) fused.insert(&instruction);
    const double whole = fusable ? likely_count(instruction.result()) : 0;
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      const Value input = instruction.inputs[i];
      const Demand own{.reads = {{path_through(0, instruction, 0), fusable ? whole : likely_count(input)}},
                       .in_memory = !fusable && !streams(instruction)};
      const double share = instruction.as<op::Concat>() ? likely_count(input) / whole : 1;
      pass_on(instruction, fuses ? demands[instruction.result()] : own, i, share, demands[input]);
    }
  }
  return fused;
}

}  // namespace dg::cpu
