#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/program.hpp"
#include "provider/device_memory.hpp"

namespace dg::provider {

// Where a session's tensors lie.
struct Residence {
  DeviceMemory* memory = nullptr;  // null for the host's
  bool is_targets = false;         // whether that is the device memory in which the programs compute
  std::optional<void*> stream;     // the caller's
};

// The names that a program's inputs and outputs have in onnxruntime's graph, by position.
struct PortNames {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

PortNames names_in(const Signature& signature);

// Runs a compiled program in the place of a fused node, for any number of threads at once.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(Ort::ConstNode node, std::shared_ptr<const Program> program, const PortNames& names,
            const Residence& residence);

 private:
  PortValue read_input(Ort::ConstValue value, void* stream) const;
  void compute(Ort::KernelContext context) const;

  std::shared_ptr<const Program> program_;
  Residence residence_;
  std::vector<size_t> inputs_;   // for each of the program's, its position at the node
  std::vector<size_t> outputs_;  // for each of the node's, its position in the program
};

}  // namespace dg::provider
