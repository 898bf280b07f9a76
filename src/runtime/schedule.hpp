#pragma once

#include <string>
#include <variant>
#include <vector>

#include "runtime/backend.hpp"

namespace dg {

struct Schedule;

// Evaluates an instruction on the host.
struct HostAction {
  const Instruction* instruction;
};

struct StageAction {
  size_t stage;
  Values inputs;
  Values outputs;
  bool defines_sizes;  // the host must then wait for it
};

struct ControlAction {
  const Instruction* instruction;
  std::vector<Schedule> modules;
};

// What the host does to run one module. The main module's last action is a stage that gives all its outputs.
struct Schedule {
  const Module* module = nullptr;
  std::vector<std::variant<HostAction, StageAction, ControlAction>> actions;
  Values outputs;   // of a loop's body, without the condition
  Dim goes_on = 1;  // that condition
};

struct StagedModule {
  Schedule schedule;
  std::vector<Stage> stages;
  std::vector<std::string> breaks;
};

// The result points into `module`, to whose loop bodies it adds a `read_size` of their condition.
StagedModule cut_into_stages(Module& module, StageScope scope = StageScope::kBoundedSizes);

}  // namespace dg
