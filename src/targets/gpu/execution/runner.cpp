#include "targets/gpu/execution/runner.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/stop.hpp"
#include "targets/gpu/execution/footprint.hpp"
#include "targets/gpu/execution/memory_pool.hpp"
#include "targets/gpu/execution/output_places.hpp"
#include "targets/gpu/execution/stage_state.hpp"
#include "targets/gpu/execution/staging.hpp"
#include "targets/gpu/plan/plan_builder.hpp"

namespace dg::gpu {
namespace {

class Runner : public StageRunner {
 public:
  Runner(std::shared_ptr<Device> device, std::span<const CompiledStage> stages, size_t weight_bytes,
         size_t memory_limit)
      : device_(std::move(device)),
        stages_(stages),
        weight_bytes_(weight_bytes),
        memory_limit_(memory_limit),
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
    observer_ = {options.observer, options.observes_times_only};
    buffers_ = options.outputs;
    counted_ = queue_->counters();
    input_bytes_.reset();
    for (const auto& state : states_) {
      if (state) state->forget_run();
    }
    device_pool_->restart_peak();
  }

  void start(size_t stage, std::span<const Tensor> inputs, SizeValues& sizes, Memory results) override {
    if (!states_[stage]) states_[stage] = std::make_unique<StageState>(stages_[stage], *device_, *queue_);
    last_ = states_[stage].get();
    if (!input_bytes_) input_bytes_ = device_bytes_of(inputs);
    may_tighten_ =
        last_->capacities.bind(sizes) || (memory_limit_ != SIZE_MAX && !last_->plan().capacities.empty());
    const bool may_run_again = may_tighten_ || last_->guesses_rounds();
    // Once the caller's stream has passed this run, its inputs may change.
    const bool copies_all = may_run_again && stream_;

    input_copies_.clear();
    input_ports_.clear();
    for (const Tensor& input : inputs) {
      if (input.memory() == Memory::kDevice && span_of(input).address % kInputAlignment == 0 && !copies_all) {
        input_ports_.push_back(span_of(input).address);
        continue;
      }
      const DeviceSpan span = input_copies_.emplace_back(take(input.bytes())).span;
      if (input.memory() == Memory::kHost) {
        upload(span, input.data());
      } else if (span.bytes > 0) {
        queue_->copy(span, span_of(input));
      }
      input_ports_.push_back(span.address);
    }
    wishes_ = {results,
               stage + 1 == stages_.size() ? std::move(buffers_) : decltype(buffers_)(),
               {inputs.begin(), inputs.end()},
               may_run_again};
    if (observer_.hear && may_run_again) learn_capacities(sizes);
    launch(sizes, observer_);
    // They return to the pool, for work that is queued later.
    if (!may_run_again) forget_inputs();
  }

  void wait(SizeValues& sizes) override {
    while (!collect(sizes)) launch(sizes, {});
    forget_inputs();
  }

  std::vector<Tensor> take_results(const SizeValues& sizes) override {
    std::vector<Tensor> results;
    for (const BufferId id : last_->plan().outputs) {
      const TensorType& type = last_->plan().buffers[id].type;
      const Allocation& memory = outputs_.result(results.size());
      Extents extents = sizes.evaluate(type.shape);
      // Pinned memory is scarce, and the block has the size of the bound.
      results.push_back(memory.host != nullptr
                            ? Tensor(type.dtype, std::move(extents), memory.host, Memory::kHost).copy()
                            : device_tensor(type.dtype, std::move(extents), memory));
    }
    outputs_ = {};
    return results;
  }

  bool fills_outputs() const override { return outputs_.fills_buffers(); }

  Tensor stack(DType dtype, const Extents& extents, std::span<const Tensor> items) override {
    const Allocation memory = take(element_count(extents) * size_of(dtype));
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
      stats.kernel_launches += state->repeated_launches();
      for (SizeReport& size : state->found_sizes()) stats.sizes.push_back(std::move(size));
    }
    return stats;
  }

 private:
  // False if the last stage must run again.
  bool collect(SizeValues& sizes) {
    bool fits = true;
    try {
      await_loops();
      queue_->wait();
      for (StageState* state : started_) fits &= state->collect(sizes);
    } catch (const std::exception&) {
      abandon_started();
      throw;
    }
    started_.clear();
    release_staging();
    return fits;
  }

  // A wait cannot be interrupted, and a loop may have no end.
  void await_loops() const try {
    if (StopScope::current() == nullptr || std::ranges::none_of(started_, &StageState::ends_loops_on_device))
      return;
    while (!queue_->is_idle()) check_stop();
  } catch (const Stopped&) {
    stop_loops();
    throw;
  }

  void stop_loops() const {
    for (const StageState* state : started_) {
      if (state->ends_loops_on_device()) state->stop_loops(*device_->make_queue());
    }
  }

  // An observer is shown only a run that fits. If the stage fails, it will do so again in that one.
  void learn_capacities(SizeValues& sizes) {
    collect(sizes);
    do {
      launch(sizes, {});
      try {
        if (collect(sizes)) return;
      } catch (const RunError&) {
        return;
      }
    } while (true);
  }

  void launch(SizeValues& sizes, const Observer& observer) {
    reserve(sizes);
    std::vector<uint64_t> ports = input_ports_;
    outputs_.add_addresses(ports);
    if (std::ranges::find(started_, last_) == started_.end()) started_.push_back(last_);
    try {
      last_->start(*queue_, ports, sizes, observer);
      outputs_.queue_copies(*queue_);
    } catch (const std::exception&) {  // within the stage, which leaves its table half written
      stop_loops();
      abandon_started();
      throw;
    }
  }

  // If memory is short, the capacities are learnt again, from this run's sizes alone.
  void reserve(SizeValues& sizes) {
    Capacities& capacities = last_->capacities;
    for (;; capacities.forget(true)) {
      capacities.bind(sizes);
      outputs_ = {};
      try {
        outputs_ = OutputPlaces(last_->stage(), wishes_, sizes, [&](size_t bytes, Memory memory) {
          return memory == Memory::kHost ? pinned_pool_->take(bytes) : take(bytes);
        });
        last_->prepare(sizes, room(last_));
        return device_pool_->trim(room());
      } catch (const OutOfMemory& error) {
        if (std::exchange(may_tighten_, false)) continue;
        capacities.forget(false);
        throw DeviceError() << describe_largest(last_->stage(), sizes)
                            << " needs too much memory: " << error.what();
      } catch (const Error&) {  // a size may overflow
        capacities.forget(capacities.is_tight());
        throw;
      }
    }
  }

  // What the limit leaves, if the arena of `replaced` is not counted.
  size_t room(const StageState* replaced = nullptr) const {
    if (memory_limit_ == SIZE_MAX) return SIZE_MAX;
    size_t held = weight_bytes_ + input_bytes_.value_or(0) + device_pool_->taken_bytes();
    for (const auto& state : states_)
      held += !state ? 0 : state->bytes() - (state.get() == replaced ? state->arena_bytes() : 0);
    if (held > memory_limit_ && replaced != nullptr) throw over_the_limit(held - memory_limit_);
    return memory_limit_ - std::min(held, memory_limit_);
  }

  Allocation take(size_t bytes) {
    const size_t left = room(last_), block = MemoryPool::block_size(bytes);
    if (block > left) throw over_the_limit(block - left);
    return device_pool_->take(bytes);
  }

  static size_t device_bytes_of(std::span<const Tensor> tensors) {
    size_t bytes = 0;
    for (const Tensor& tensor : tensors) bytes += tensor.memory() == Memory::kDevice ? tensor.bytes() : 0;
    return bytes;
  }

  // Through pinned memory, from which the device copies while the host goes on. That memory is scarce, so
  // beyond a limit the queue is left to wait instead. It has a buffer of its own for small copies.
  void upload(DeviceSpan to, const std::byte* from) {
    constexpr size_t kMostStagedBytes = 256 << 20, kMostBlocks = 256, kSmallBytes = 1024,
                     kPieceBytes = 2 << 20;
    if (to.bytes == 0) return;
    if (to.bytes <= kSmallBytes || staged_bytes_ + to.bytes > kMostStagedBytes ||
        staging_.size() == kMostBlocks)
      return queue_->upload(to, from);
    const Allocation& staged = staging_.emplace_back(pinned_pool_->take(to.bytes));
    staged_bytes_ += to.bytes;
    // The device takes one piece while the host writes the next. Each copy costs the host microseconds.
    for (size_t done = 0; done < to.bytes; done += kPieceBytes) {
      const size_t bytes = std::min(kPieceBytes, to.bytes - done);
      write_for_device(staged.host + done, from + done, bytes);
      queue_->copy({to.address + done, bytes}, {staged.span.address + done, bytes});
    }
  }

  void forget_inputs() {
    input_copies_.clear();
    wishes_ = {};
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
  size_t memory_limit_;
  std::unique_ptr<Queue> queue_;
  std::optional<void*> stream_;
  std::shared_ptr<MemoryPool> device_pool_;
  std::shared_ptr<MemoryPool> pinned_pool_;
  std::vector<std::unique_ptr<StageState>> states_;

  Observer observer_;
  std::map<size_t, Tensor> buffers_;  // the caller's, for the last stage
  std::vector<StageState*> started_;  // since the last wait
  StageState* last_ = nullptr;
  // With which the last stage can run again.
  std::vector<uint64_t> input_ports_;
  std::vector<Allocation> input_copies_;
  OutputPlaces::Wishes wishes_;
  bool may_tighten_ = false;
  OutputPlaces outputs_;
  std::vector<Allocation> staging_;  // that copies may read until the next wait
  size_t staged_bytes_ = 0;
  Queue::Counters counted_;
  std::optional<size_t> input_bytes_;
};

}  // namespace

std::unique_ptr<StageRunner> make_runner(std::shared_ptr<Device> device,
                                         std::span<const CompiledStage> stages, size_t weight_bytes,
                                         size_t memory_limit) {
  return std::make_unique<Runner>(std::move(device), stages, weight_bytes, memory_limit);
}

Tensor device_tensor(DType dtype, Extents extents, const Allocation& memory) {
  return {dtype, std::move(extents), reinterpret_cast<void*>(memory.span.address), Memory::kDevice,
          memory.owner};
}

DeviceSpan span_of(const Tensor& tensor) {
  return {reinterpret_cast<uint64_t>(tensor.data()), tensor.bytes()};
}

}  // namespace dg::gpu
