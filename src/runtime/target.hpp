#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/switches.hpp"
#include "base/tensor.hpp"
#include "ir/module.hpp"

namespace dg {

// What compiling found that is slow to find again, such as code objects and tuning choices. A key covers
// all that its entry depends on, so an entry from another release or GPU is simply never asked for.
using Artifacts = std::map<std::string, std::string>;

struct CompileOptions {
  static constexpr int kMostThreads = 1024;

  bool tf32 = false;
  bool exhaustive_tune = false;
  int threads = 0;  // of the cpu target; 0 is one for each core
  std::shared_ptr<const Artifacts> saved;
  // These two are for a Program, which applies them to the passes as well.
  bool fast_math = true;
  Switches switches;
};

// One kernel, library call or host instruction of a compiled program.
struct StepInfo {
  std::string name;
  std::string solver;  // empty unless it is a convolution or a matrix product
  Origins origins;
};

// What an observed run reports after each step.
struct StepReport {
  const StepInfo& step;
  double milliseconds;
  // Copies what the step wrote to the host, at its true size; scratch space is left out.
  std::function<std::vector<Tensor>()> results;
  // 0 where unknown. A multiply-add is two operations.
  double operations = 0;
  double bytes = 0;  // of the tensors that it reads and writes
};

struct RunOptions {
  Memory results = Memory::kHost;
  // The caller's CUDA or HIP stream, on which the run is then ordered. Null is the default stream.
  std::optional<void*> stream;
  // Makes the run go step by step, with a wait after each.
  std::function<void(const StepReport&)> observer;
  // The observer asks for no results, so a GPU need not wait between steps.
  bool observes_times_only = false;
  // Hears of each wait at a stage break.
  std::function<void(const std::string& cause)> wait_observer;
  // By result: the caller's memory for it, of its type and with room for it. It may be an input's.
  std::map<size_t, Tensor> outputs;
};

// A size that was found at run time.
struct SizeReport {
  std::string place;
  int64_t value = 0;
  int64_t bound = 0;  // or its capacity, if that is lower
};

struct RunStats {
  int64_t kernel_launches = 0;
  int64_t host_syncs = 0;  // waits before the final one
  int64_t stages = 0;
  size_t device_bytes = 0;  // weights, arenas, results and inputs
  std::vector<SizeReport> sizes;
};

// What a steady run would take, with its inputs and results on the device.
struct RunPlan {
  RunStats stats;
  int64_t kernels = 0;  // distinct ones
  // What stood for the sizes and trip counts that the host reads from data, if it reads any.
  std::optional<int64_t> assumed_size;
};

// The memory and recordings for one run at a time. After an error it can run again.
class Context {
 public:
  virtual ~Context() = default;

  // Queues a run, and waits only where the program has a stage break. Inputs, in the order of the module's
  // parameters, may be in host or device memory; the latter must stay unchanged until the run has ended.
  virtual void start(std::span<const Tensor> inputs, const RunOptions& options) = 0;
  // Waits for the run. The results are the caller's: no later run touches them. Throws RunError on a fault.
  virtual std::vector<Tensor> finish() = 0;
  // Whether the run that was started puts each result in its `outputs`. Otherwise that is left to the caller.
  virtual bool fills_outputs() const { return false; }
  // Of the last finished run.
  virtual RunStats stats() const = 0;

  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunOptions& options = {}) {
    start(inputs, options);
    return finish();
  }
};

// A compiled program. It is immutable, so any number of threads may use it, each with its own context.
class Executable {
 public:
  virtual ~Executable() = default;

  // The context keeps alive whatever it needs.
  virtual std::unique_ptr<Context> make_context() const = 0;
  virtual const Module& module() const = 0;
  virtual std::vector<StepInfo> steps() const = 0;
  // Why the host has to take part in a run, one line for each cause.
  virtual std::vector<std::string> stage_breaks() const { return {}; }
  virtual Artifacts artifacts() const { return {}; }
  virtual bool has_plan() const { return false; }
  // It needs no device, and reads only the inputs' types. Throws RunError for sizes that a run would refuse.
  virtual RunPlan plan(std::span<const Tensor> /*inputs*/) const { return {}; }
};

class Target {
 public:
  virtual ~Target() = default;

  // For people: "gpu (NVIDIA H100, sm_90)".
  virtual std::string description() const = 0;
  // Takes any valid module; running passes first is the caller's choice.
  virtual std::shared_ptr<const Executable> compile(Module module, const CompileOptions& options) const = 0;

  virtual bool multiplies_float8() const { return false; }

  // Copies a tensor to where the target computes, or to the host. One that is already there is returned.
  virtual Tensor to_target(const Tensor& tensor) const { return tensor; }
  virtual Tensor to_host(const Tensor& tensor) const { return tensor; }
};

}  // namespace dg
