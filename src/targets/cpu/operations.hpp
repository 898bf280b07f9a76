#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "targets/cpu/frame.hpp"

// The instructions that have code of their own here, other than those that readers fuse.
namespace dg::cpu {

// Computes a step again, from whatever inputs its frame then holds, into the same memory.
using Replay = std::function<void()>;

struct Operation {
  std::function<void(Frame&)> run;
  bool streams = false;      // it takes its inputs through readers, so they need not be stored
  size_t stored_inputs = 0;  // but for so many at the start
  std::string solver;
  // If it has this, it can give its results their memory in a frame that is kept, and leave the rest to a
  // Replay, which sets up nothing.
  std::function<Replay(Frame&)> bind;
};

inline Operation operation_of(const Instruction& instruction, void (*run)(const Instruction&, Frame&),
                              bool streams) {
  return {[run, &instruction](Frame& frame) { run(instruction, frame); }, streams};
}

// Weights as they were packed, by their constant and the name of the form. Layers that share
// weights, as the levels of a detector's head do, share these too.
using PreparedWeights = std::map<std::pair<const std::byte*, std::string>, std::shared_ptr<void>>;

// Each is empty unless the instruction is of its kind and has types that it serves. The instruction must
// outlive the operation.
std::optional<Operation> attention_operation(const Instruction& instruction);
std::optional<Operation> indexing_operation(const Instruction& instruction);
std::optional<Operation> nms_operation(const Instruction& instruction);
std::optional<Operation> pooling_operation(const Instruction& instruction);
std::optional<Operation> reduction_operation(const Instruction& instruction);
std::optional<Operation> scan_operation(const Instruction& instruction);
std::optional<Operation> selection_operation(const Instruction& instruction);

// Throws the fault of a gather's bad indices. All are checked, whichever elements are read later, unless its
// result is empty.
void check_indices(const Instruction& gather, const Tensor& indices, const SizeValues& sizes);

// Whether a reduction takes whole rows of the last axes, and enough of them to share among the threads.
bool suits_row_fusion(const Instruction& reduction);
// Empty unless readers and our reductions compute all of the region.
std::optional<Operation> row_operation(const Instruction& fusion);

bool has_own_contraction(const Instruction& instruction);
// It stores `root`, which is the contraction's result or that of its epilogue.
Operation contraction_operation(const Instruction& instruction, Value root, PreparedWeights& prepared);

}  // namespace dg::cpu
