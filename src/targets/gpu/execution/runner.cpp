#include "targets/gpu/execution/runner.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/stop.hpp"
#include "targets/gpu/execution/memory_pool.hpp"
#include "targets/gpu/execution/stage_state.hpp"
#include "targets/gpu/plan/plan_builder.hpp"

namespace dg::gpu {
namespace {

class Runner : public StageRunner {
 public:
  Runner(std::shared_ptr<Device> device, std::span<const CompiledStage> stages, size_t weight_bytes)
      : device_(std::move(device)),
        stages_(stages),
        weight_bytes_(weight_bytes),
        queue_(device_->make_queue()),
        device_pool_(std::make_shared<MemoryPool>(device_, false)),
        pinned_pool_(std::make_shared<MemoryPool>(device_, true)),
        states_(stages.size()) {}

  ~Runner() override {
    try {
      if (!started_.empty() || !staging_.empty()) queue_->wait();
    } catch (const Error& error) {
      log(LogLevel::kWarn, cat("a run that was never finished failed: ", error.what()));
    }
  }

  void begin(const RunOptions& options) override {
    abandon_started();
    // Every run leaves the queue idle, so the caller may have destroyed its stream by now.
    if (options.stream != stream_) {
      queue_ = device_->make_queue(options.stream);
      stream_ = options.stream;
    }
    observer_ = options.observer;
    counted_ = queue_->counters();
    input_bytes_.reset();
    for (const auto& state : states_) {
      if (state) state->forget_sizes();
    }
    device_pool_->restart_peak();
  }

  void start(size_t stage, std::span<const Tensor> inputs, SizeValues& sizes, Memory results) override {
    if (!states_[stage]) states_[stage] = std::make_unique<StageState>(stages_[stage], *device_, *queue_);
    last_ = states_[stage].get();
    last_->prepare(sizes);
    if (!input_bytes_) input_bytes_ = device_bytes_of(inputs);

    // The uploads return to the pool at the end of this call, for work that is queued later.
    std::vector<Allocation> uploads;
    std::vector<uint64_t> ports;
    for (const Tensor& input : inputs) {
      if (input.memory() == Memory::kDevice && span_of(input).address % kInputAlignment == 0) {
        ports.push_back(span_of(input).address);
        continue;
      }
      const DeviceSpan span = uploads.emplace_back(device_pool_->take(input.bytes())).span;
      input.memory() == Memory::kDevice ? queue_->copy(span, span_of(input)) : upload(span, input.data());
      ports.push_back(span.address);
    }
    outputs_.clear();
    for (const BufferId id : last_->plan().outputs) {
      const Buffer& buffer = last_->plan().buffers[id];
      const int64_t count = element_count(Extents{std::max<int64_t>(sizes.evaluate(buffer.capacity), 0)});
      MemoryPool& pool = results == Memory::kHost ? *pinned_pool_ : *device_pool_;
      ports.push_back(outputs_.emplace_back(pool.take(count * size_of(buffer.type.dtype))).span.address);
    }
    if (std::ranges::find(started_, last_) == started_.end()) started_.push_back(last_);
    try {
      last_->start(*queue_, ports, sizes, observer_);
    } catch (const Stopped&) {  // within the stage, which leaves its table half written
      abandon_started();
      throw;
    }
  }

  void wait(SizeValues& sizes) override {
    try {
      queue_->wait();
      for (StageState* state : started_) state->collect(sizes);
    } catch (const Error&) {
      abandon_started();
      throw;
    }
    started_.clear();
    release_staging();
  }

  std::vector<Tensor> take_results(const SizeValues& sizes) override {
    std::vector<Tensor> results;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const TensorType& type = last_->plan().buffers[last_->plan().outputs[i]].type;
      Extents extents = sizes.evaluate(type.shape);
      // Pinned memory is scarce, and the block has the size of the bound.
      results.push_back(outputs_[i].host != nullptr
                            ? Tensor(type.dtype, std::move(extents), outputs_[i].host, Memory::kHost).copy()
                            : device_tensor(type.dtype, std::move(extents), outputs_[i]));
    }
    outputs_.clear();
    return results;
  }

  Tensor stack(DType dtype, const Extents& extents, std::span<const Tensor> items) override {
    const Allocation memory = device_pool_->take(element_count(extents) * size_of(dtype));
    uint64_t next = memory.span.address;
    for (const Tensor& item : items) {
      const DeviceSpan place = {std::exchange(next, next + item.bytes()), item.bytes()};
      if (place.bytes == 0) continue;
      item.memory() == Memory::kHost ? queue_->upload(place, item.data())
                                     : queue_->copy(place, span_of(item));
    }
    return device_tensor(dtype, extents, memory);
  }

  RunStats stats() const override {
    RunStats stats;
    stats.kernel_launches = queue_->counters().launches - counted_.launches;
    stats.host_syncs = std::max<int64_t>(queue_->counters().waits - counted_.waits - 1, 0);
    stats.device_bytes = weight_bytes_ + input_bytes_.value_or(0) + device_pool_->peak_bytes();
    for (const auto& state : states_) {
      if (!state) continue;
      stats.device_bytes += state->bytes();
      for (SizeReport& size : state->found_sizes()) stats.sizes.push_back(std::move(size));
    }
    return stats;
  }

 private:
  static size_t device_bytes_of(std::span<const Tensor> tensors) {
    size_t bytes = 0;
    for (const Tensor& tensor : tensors) bytes += tensor.memory() == Memory::kDevice ? tensor.bytes() : 0;
    return bytes;
  }

  // Through pinned memory, from which the device copies while the host goes on. That memory is scarce, so
  // beyond a limit the queue is left to wait instead. It has a buffer of its own for small copies.
  void upload(DeviceSpan to, const std::byte* from) {
    constexpr size_t kMostStagedBytes = 256 << 20, kMostBlocks = 256, kSmallBytes = 1024,
                     kPieceBytes = 1 << 20;
    if (to.bytes == 0) return;
    if (to.bytes <= kSmallBytes || staged_bytes_ + to.bytes > kMostStagedBytes ||
        staging_.size() == kMostBlocks)
      return queue_->upload(to, from);
    const Allocation& staged = staging_.emplace_back(pinned_pool_->take(to.bytes));
    staged_bytes_ += to.bytes;
    // The device takes one piece while the host writes the next.
    for (size_t done = 0; done < to.bytes; done += kPieceBytes) {
      const size_t bytes = std::min(kPieceBytes, to.bytes - done);
      std::memcpy(staged.host + done, from + done, bytes);
      queue_->copy({to.address + done, bytes}, {staged.span.address + done, bytes});
    }
  }

  void release_staging() {
    staging_.clear();
    staged_bytes_ = 0;
  }

  // The last run failed, or was never finished.
  void abandon_started() {
    if (started_.empty() && staging_.empty()) return;
    const auto drain = [&] {
      try {
        queue_->wait();
      } catch (const DeviceError& error) {
        log(LogLevel::kDebug, cat("an abandoned run failed: ", error.what()));
      }
    };
    drain();
    for (StageState* state : std::exchange(started_, {})) state->reset(*queue_);
    drain();
    release_staging();
  }

  std::shared_ptr<Device> device_;
  std::span<const CompiledStage> stages_;
  size_t weight_bytes_;
  std::unique_ptr<Queue> queue_;
  std::optional<void*> stream_;
  std::shared_ptr<MemoryPool> device_pool_;
  std::shared_ptr<MemoryPool> pinned_pool_;
  std::vector<std::unique_ptr<StageState>> states_;

  std::function<void(const StepReport&)> observer_;
  std::vector<StageState*> started_;  // since the last wait
  StageState* last_ = nullptr;
  std::vector<Allocation> outputs_;
  std::vector<Allocation> staging_;  // that copies may read until the next wait
  size_t staged_bytes_ = 0;
  Queue::Counters counted_;
  std::optional<size_t> input_bytes_;
};

}  // namespace

std::unique_ptr<StageRunner> make_runner(std::shared_ptr<Device> device,
                                         std::span<const CompiledStage> stages, size_t weight_bytes) {
  return std::make_unique<Runner>(std::move(device), stages, weight_bytes);
}

Tensor device_tensor(DType dtype, Extents extents, const Allocation& memory) {
  return {dtype, std::move(extents), reinterpret_cast<void*>(memory.span.address), Memory::kDevice,
          memory.owner};
}

DeviceSpan span_of(const Tensor& tensor) {
  return {reinterpret_cast<uint64_t>(tensor.data()), tensor.bytes()};
}

}  // namespace dg::gpu
