#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "fusion/fusion.hpp"
#include "ir/dim_values.hpp"
#include "runtime/target.hpp"

// What a target supplies in order to share the stages: see docs/architecture.md.
namespace dg {

// What a target's stages may hold.
enum class StageScope : uint8_t {
  kBoundedSizes,  // no `loop`, and only tensors with a useful bound over the host sizes
  kLearntSizes,   // also loops, and sizes for which the target must learn a limit
};

// A part of a model that needs no size from the host but those that it starts with. Its parameters and
// outputs may be anything, even the same value twice.
struct Stage {
  Module module;
  std::vector<Dim> host_sizes;  // the symbols that it uses and does not define, oldest first
};

// Runs the stages of one context in order. After it has thrown, `begin` makes it ready again.
class StageRunner {
 public:
  virtual ~StageRunner() = default;

  virtual void begin(const RunOptions& options) = 0;
  // Queues a stage; `sizes` holds its host sizes. Inputs may be in either memory.
  virtual void start(size_t stage, std::span<const Tensor> inputs, SizeValues& sizes, Memory results) = 0;
  // Returns once all that was started has ended, with the last stage's symbols in `sizes`. Throws its faults.
  virtual void wait(SizeValues& sizes) = 0;
  // The outputs of the last stage. They need a `wait` first if it defines symbols or they go to the host.
  virtual std::vector<Tensor> take_results(const SizeValues& sizes) = 0;
  // Tensors of one type, one after another, in the memory that stages use.
  virtual Tensor stack(DType dtype, const Extents& extents, std::span<const Tensor> items) = 0;
  // Since `begin`; `stages` is left to the caller.
  virtual RunStats stats() const = 0;
};

// What one run of a stage takes on a device.
struct StageFootprint {
  int64_t launches = 0;
  std::vector<std::string_view> kernels;  // equal for equal kernels; they live as long as the backend
  size_t weight_bytes = 0;                // of all the stages
  size_t own_bytes = 0;                   // which it keeps between runs
  std::vector<size_t> output_bytes;
  bool follows_data = false;  // the sizes that it defines decide its launches
};

// All the stages of a model, compiled.
class Backend {
 public:
  virtual ~Backend() = default;

  // The backend outlives the runner.
  virtual std::unique_ptr<StageRunner> make_runner() const = 0;
  virtual std::vector<StepInfo> steps() const = 0;
  // Where the host may have to wait within a stage.
  virtual std::vector<std::string> waits() const { return {}; }
  virtual Artifacts artifacts() const { return {}; }
  virtual bool has_footprints() const { return false; }
  // `sizes` also holds values for the symbols that the stage defines.
  virtual StageFootprint footprint(size_t /*stage*/, const SizeValues& /*sizes*/) const { return {}; }
};

// Cuts the module into stages, fuses them, has `compile` build them, and runs what lies between them on the
// host. The stages outlive the backend.
std::shared_ptr<const Executable> compile_in_stages(
    Module module, StageScope scope, const FusionCosts& costs,
    const std::function<std::unique_ptr<Backend>(std::span<const Stage>)>& compile);

}  // namespace dg
