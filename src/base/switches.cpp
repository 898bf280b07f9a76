#include "base/switches.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace dg {
namespace {

constexpr auto kSwitches = std::to_array<SwitchInfo>({
    {"LOG_LEVEL", "none|error|warn|info|debug|trace", false,
     "What is written to stderr; the default is warn."},
    {"CACHE_DIR", "DIR", false,
     "Where kernels and tuning choices are kept; the default is ~/.cache/dynagraph."},
    {"CACHE_LIMIT_MB", "N", false, "The most that the cache holds, in MiB; the default is 1024."},
    {"MEMORY_LIMIT", "N", true, "The most bytes of device memory that a run may hold, weights included."},
    {"MAX_LOOP_ITERATIONS", "N", false, "A Loop that runs longer fails; the default is 1000000."},
    {"MAX_NEEDED_VALUES", "N", false,
     "How many values a model may need to compute before it compiles; the default is 256."},
    {"MAX_NESTING", "N", false,
     "How deep a model's subgraphs and function calls may nest; the default is 64."},
    {"MAX_NODES", "N", false,
     "How many nodes a model may have with its functions written out; the default is 1000000."},
    {"MAX_SIZE_DEPTH", "N", false, "How many operations in a row may go into one size; the default is 1000."},

    {"TRACE_PASSES", "1", false, "Print the IR after each pass."},
    {"TRACE_MATCHES", "1|2", false, "1: print each rewrite. 2: also why a rule declined."},
    {"TIME_PASSES", "1", false, "Print the time that each pass takes."},
    {"DISABLE_PASSES", "a,b", true, "Skip these passes or rules."},
    {"DISABLE_POINTWISE_FUSION", "1", true, "Store the result of every operator."},

    {"TRACE_EVAL", "1|2|3", false,
     "1: print each step as it runs. 2: with a preview of its results. 3: all of them."},
    {"GPU_DEBUG", "1", true, "Check every memory access in kernels, and wait after each kernel."},
    {"GPU_SEPARATE_BUFFERS", "1", false,
     "Allocate each buffer on its own, so that a memory checker sees its ends."},

    {"CPU_BASELINE", "1", false, "Keep the cpu target's own loops from using AVX2 and AVX-512.", true},
    {"CPU_WITHOUT_AVX512", "1", false, "Keep the cpu target's own loops from using AVX-512.", true},

    {"GPU_BACKEND", "cuda|hip", false, "Look for this vendor's GPUs only.", true},
    {"PROVIDER_DEVICES", "cpu|sim[:ARCH],...", false, "What onnxruntime is offered in place of the GPUs.",
     true},
    {"REQUIRE_GPU", "1", false,
     "Having no GPU is an error: nothing falls back to the CPU, and no test skips.", true},
    {"GPU_SERIAL_LAUNCH", "1", true, "Start no kernel before those that it depends on have ended."},
    {"GPU_HOST_LOOPS", "1", false, "Let the host repeat the bodies of loops, also where the device could."},
    {"GPU_OPTIMIZE", "0|1|2|3", true, "The optimisation level of kernels; the default is 3."},
    {"GPU_DUMP_SRC", "1", false, "Print the source of each kernel."},
    {"GPU_COMPILE_PARALLEL", "N", false,
     "How many kernels compile at once; the default is one for each core."},

    {"LIST_SOLVERS", "1", false,
     "Print each convolution and matrix product with its candidates and the choice."},
    {"FORCE_SOLVERS", "a,b", true,
     "Use these solvers or candidates wherever they apply, untuned and unchecked."},
    {"DISABLE_SOLVERS", "a,b", true,
     "Never use these solvers or candidates; vendor means cuDNN and cuBLASLt."},
    {"SIZE_CLASSES", "0|1", true,
     "Whether products whose rows vary get a kernel for each class of size; the default is 1, and 0 on the "
     "simulator."},
    {"SKIP_BENCHMARKING", "1", true, "Choose solvers by estimate, without timing them."},
    {"TRACE_BENCHMARKING", "1", false, "Print the time of each candidate that the tuner tries."},
    {"PYTHON", "PROGRAM", false, "The Python in which `verify` runs onnxruntime.", true},
    {"SIM_COMPILER", "PROGRAM", false, "The C++ compiler that the simulator runs; the default is c++.", true},
    {"SIM_UBSAN", "1", true, "End the process at undefined behaviour in a simulated kernel."},
});

constexpr std::array<std::string_view, 5> kOff = {"", "0", "false", "off", "no"};
constexpr std::array<std::string_view, 4> kOn = {"1", "true", "on", "yes"};

thread_local const Switches* scoped_switches = nullptr;

const char* variable_of(std::string_view name) {
  const char* value = std::getenv(("DYNAGRAPH_" + std::string(name)).c_str());
  return value != nullptr ? value : std::getenv(("MIGRAPHX_" + std::string(name)).c_str());
}

const SwitchInfo* find_switch(std::string_view name) {
  const auto* found = std::ranges::find(kSwitches, name, &SwitchInfo::name);
  return found == kSwitches.end() ? nullptr : found;
}

std::string known_switch(std::string_view name) {
  if (find_switch(name) == nullptr) throw InternalError() << "there is no switch " << name;
  return std::string(name);
}

[[noreturn]] void refuse_switch(std::string_view name) {
  std::vector<std::string> names;
  for (const SwitchInfo& info : kSwitches) {
    if (!info.of_process) names.emplace_back(info.name);
  }
  const std::string nearest = nearest_word(name, names);
  throw InputError() << "there is no switch '" << name << "'; "
                     << (nearest.empty() ? "the names are " + join(names) : "did you mean " + nearest + "?");
}

// The names in a list are known only to those who read it.
void check_value(const SwitchInfo& info, const std::string& value) {
  const auto refuse = [&](std::string_view wanted) {
    throw InputError() << "the switch " << info.name << " must be " << wanted << ", not '" << value << "'";
  };
  if (value.empty() || value == "0") return;
  const std::vector<std::string> choices = absl::StrSplit(std::string(info.values), '|');
  if (int64_t number = 0; info.values == "N" && (!absl::SimpleAtoi(value, &number) || number < 0))
    refuse("a whole number");
  if (info.values == "1" && std::ranges::count(kOn, value) + std::ranges::count(kOff, value) == 0)
    refuse("0 or 1");
  if (choices.size() > 1 && std::ranges::count(choices, value) == 0) refuse("one of " + join(choices));
}

}  // namespace

std::span<const SwitchInfo> all_switches() { return kSwitches; }

void add_switch(Switches& switches, std::string_view name, const std::string& value) {
  for (const std::string_view prefix : {"DYNAGRAPH_", "MIGRAPHX_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  const SwitchInfo* info = find_switch(name);
  if (info == nullptr) refuse_switch(name);
  if (info->of_process)
    throw InputError() << name << " holds for the whole process; set the variable DYNAGRAPH_" << name;
  check_value(*info, value);
  switches[std::string(name)] = value;
}

Switches current_switches(Switches changes) {
  if (scoped_switches != nullptr) {
    changes.insert(scoped_switches->begin(), scoped_switches->end());
    return changes;
  }
  for (const SwitchInfo& info : kSwitches) {
    if (const char* value = variable_of(info.name)) changes.emplace(info.name, value);
  }
  return changes;
}

std::string switch_text(std::string_view name) {
  const std::string known = known_switch(name);
  if (scoped_switches == nullptr) {
    const char* value = variable_of(known);
    return value != nullptr ? value : "";
  }
  const auto found = scoped_switches->find(known);
  return found != scoped_switches->end() ? found->second : "";
}

bool switch_on(std::string_view name) {
  const std::string text = switch_text(name);
  return std::ranges::count(kOff, text) == 0;
}

int64_t switch_number(std::string_view name, int64_t otherwise) {
  const std::string text = switch_text(name);
  int64_t number = otherwise;
  if (!text.empty() && !absl::SimpleAtoi(text, &number)) {
    throw InputError() << "DYNAGRAPH_" << name << " must be a whole number, not '" << text << "'";
  }
  return number;
}

std::vector<std::string> switch_list(std::string_view name) {
  return absl::StrSplit(switch_text(name), absl::ByAnyChar(", "), absl::SkipEmpty());
}

std::string code_switches() {
  std::string set;
  for (const SwitchInfo& info : kSwitches) {
    const std::string text = info.changes_code ? switch_text(info.name) : "";
    if (!text.empty()) set += cat(info.name, '=', text, ';');
  }
  return set;
}

SwitchScope::SwitchScope(const Switches& switches) : outer_(std::exchange(scoped_switches, &switches)) {}

SwitchScope::~SwitchScope() { scoped_switches = outer_; }

ScopedSwitch::ScopedSwitch(std::string_view name, std::string value)
    : switches_(current_switches({{known_switch(name), std::move(value)}})) {}

}  // namespace dg
