#include <chrono>
#include <cstring>

#include "base/error.hpp"
#include "base/stop.hpp"
#include "base/text.hpp"
#include "targets/gpu/device/checks.hpp"
#include "targets/gpu/devices/sim/sim.hpp"
#include "targets/gpu/devices/sim/sim_kernel.hpp"
#include "targets/gpu/devices/sim/sim_memory.hpp"
#include "targets/gpu/kernels/loop_words.hpp"

namespace dg::gpu::sim {
namespace {

// Only reported: solvers assume those of a real GPU.
constexpr int kComputeUnits = 4;

using Command = std::function<void(Shuffler&)>;

// As in a GPU's graph, what the tasks issued is fixed when they are recorded.
struct SimRecording final : Recording {
  std::vector<Task> tasks;
  std::vector<std::vector<Command>> commands;  // by task
  int64_t launches = 0;
};

// Work is done as it is issued, unless it is being recorded.
class SimQueue final : public Queue {
 public:
  explicit SimQueue(std::shared_ptr<Memory> memory, std::vector<Command>* recorded = nullptr)
      : memory_(std::move(memory)), recorded_(recorded) {}

  void launch(const Kernel& kernel, const Grid& grid, std::span<const uint64_t> words) override {
    const auto& simulated = dynamic_cast<const SimKernel&>(kernel);
    simulated.check_launch(grid, words.size());
    ++counters_.launches;
    issue([&simulated, grid, kept = std::vector(words.begin(), words.end())](Shuffler& shuffler) {
      simulated.run(grid, kept, shuffler);
    });
  }

  void upload(DeviceSpan to, const void* from) override {
    check_not_recording(recorded_ != nullptr, "upload");
    if (to.bytes != 0) std::memcpy(memory_->resolve(to), from, to.bytes);
  }

  void download(void* to, DeviceSpan from) override {
    check_not_recording(recorded_ != nullptr, "download");
    if (from.bytes != 0) std::memcpy(to, memory_->resolve(from), from.bytes);
  }

  void copy(DeviceSpan to, DeviceSpan from) override {
    check_copy(to, from);
    if (to.bytes == 0) return;
    issue([memory = memory_, to, from](Shuffler&) {
      std::memmove(memory->resolve(to), memory->resolve(from), to.bytes);
    });
  }

  void fill(DeviceSpan to, uint8_t byte) override {
    if (to.bytes == 0) return;
    issue([memory = memory_, to, byte](Shuffler&) { std::memset(memory->resolve(to), byte, to.bytes); });
  }

  std::unique_ptr<Recording> record(std::vector<Task> tasks) override {
    check_not_recording(recorded_ != nullptr, "record");
    check_order(tasks);
    auto recording = std::make_unique<SimRecording>();
    recording->tasks = std::move(tasks);
    for (const Task& task : recording->tasks) {
      SimQueue recorder(memory_, &recording->commands.emplace_back());
      task.issue(recorder);
      recording->launches += recorder.counters().launches;
    }
    return recording;
  }

  void replay(const Recording& recording) override {
    check_not_recording(recorded_ != nullptr, "replay");
    const auto& recorded = dynamic_cast<const SimRecording&>(recording);
    counters_.launches += recorded.launches;
    for (const size_t task : any_valid_order(recorded.tasks)) {
      for (const Command& command : recorded.commands[task]) command(shuffler_);
    }
  }

  bool amend(Recording& recording, size_t task, const Launch& launch) override {
    auto& recorded = dynamic_cast<SimRecording&>(recording);
    const auto* before = recorded.tasks[task].issue.target<Launch>();
    if (before == nullptr || before->kernel != launch.kernel) return false;
    recorded.commands[task].clear();
    SimQueue recorder(memory_, &recorded.commands[task]);
    launch(recorder);
    return true;
  }

  void repeat(DeviceSpan words, const std::vector<Task>& body) override {
    const std::shared_ptr<const Recording> round = SimQueue(memory_).record(body);
    issue([memory = memory_, words, round](Shuffler&) {
      auto& state = *reinterpret_cast<dgk::LoopWords*>(memory->resolve(words));
      SimQueue queue(memory);
      for (state.wish = 1; std::exchange(state.wish, 0) != 0; check_stop()) queue.replay(*round);
      state.launches += queue.counters().launches;
    });
  }

  bool is_idle() const override { return true; }

  void wait() override {
    check_not_recording(recorded_ != nullptr, "wait");
    ++counters_.waits;
  }

  double time(const std::function<void()>& work) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    wait();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

  std::vector<double> time_each(std::span<const Issue> work) override {
    std::vector<double> times;
    for (const Issue& one : work) times.push_back(time([&] { one(*this); }));
    return times;
  }

  void* native_stream() const override { return nullptr; }

 private:
  void issue(Command command) {
    if (recorded_ != nullptr) {
      recorded_->push_back(std::move(command));
    } else {
      command(shuffler_);
    }
  }

  // A different one each time, so that a missing edge shows.
  std::vector<size_t> any_valid_order(const std::vector<Task>& tasks) {
    std::vector<size_t> unmet;
    std::vector<std::vector<size_t>> followers(tasks.size());
    std::vector<size_t> order;
    for (size_t task = 0; task < tasks.size(); ++task) {
      unmet.push_back(tasks[task].after.size());
      for (const size_t earlier : tasks[task].after) followers[earlier].push_back(task);
      if (unmet.back() == 0) order.push_back(task);
    }
    for (size_t placed = 0; placed < order.size(); ++placed) {
      std::swap(order[placed], order[placed + shuffler_.below(order.size() - placed)]);
      for (const size_t follower : followers[order[placed]]) {
        if (--unmet[follower] == 0) order.push_back(follower);
      }
    }
    return order;
  }

  std::shared_ptr<Memory> memory_;
  std::vector<Command>* recorded_;
  Shuffler shuffler_;
};

class SimDevice final : public Device {
 public:
  explicit SimDevice(const Architecture& architecture)
      : compiler_(make_compiler(architecture)),
        info_{.backend = "sim",
              .name = cat("simulated ", architecture.name),
              .versions = cat("wave ", architecture.wave_size, ", ", compiler_->version()),
              .compute_units = kComputeUnits,
              .memory_bytes = Memory::capacity(),
              .repeats = architecture.vendor == Vendor::kNvidia} {}

  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<const Compiler> compiler() const override { return compiler_; }

  Allocation allocate(size_t bytes) override { return memory_->allocate(bytes, false); }
  Allocation allocate_pinned(size_t bytes) override { return memory_->allocate(bytes, true); }
  bool holds(const void* pointer) const override { return memory_->holds(pointer); }

  std::shared_ptr<const Kernel> load(const std::string& code, const std::string& name) override {
    return std::make_shared<SimKernel>(code, name, compiler_->architecture());
  }

  TileMap::Words encode(const TileMap& map) const override {
    constexpr int64_t kAlignment = 16, kMostBox = 256, kMostPixels = 1024;
    dgk::platform::TileMapFields fields = {reinterpret_cast<const unsigned char*>(map.address),
                                           static_cast<int>(map.extents.size()),
                                           static_cast<int>(map.element_bytes)};
    for (int axis = 0; axis < fields.axes; ++axis) {
      fields.extents[axis] = map.extents[axis];
      fields.steps[axis] = (axis == 0 ? 1 : map.steps[axis - 1]) * map.element_bytes;
      if ((axis == 0 ? map.address : fields.steps[axis]) % kAlignment != 0)
        throw DeviceError() << "a tile map is misaligned";
    }
    if (std::ranges::max(map.box) > (map.walks.empty() ? kMostBox : kMostPixels))
      throw DeviceError() << "a tile map's box is too large";
    std::ranges::copy(map.box, fields.box);
    for (size_t i = 0; i < map.walks.size(); ++i) {
      fields.lower[i] = static_cast<signed char>(map.walks[i].lower);
      fields.upper[i] = static_cast<signed char>(map.walks[i].upper);
      fields.strides[i] = static_cast<signed char>(map.walks[i].stride);
    }
    TileMap::Words words{};
    static_assert(sizeof fields <= sizeof words);
    std::memcpy(words.data(), &fields, sizeof fields);
    return words;
  }

  std::unique_ptr<Queue> make_queue(std::optional<void*>) override {
    return std::make_unique<SimQueue>(memory_);
  }

 private:
  std::shared_ptr<const Compiler> compiler_;
  DeviceInfo info_;
  std::shared_ptr<Memory> memory_ = std::make_shared<Memory>();
};

}  // namespace

std::shared_ptr<Device> make_device(const Architecture& architecture) {
  return std::make_shared<SimDevice>(architecture);
}

}  // namespace dg::gpu::sim
