#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "targets/gpu/device/compiler.hpp"

// The one interface to CUDA, HIP and the simulator. Failures are DeviceErrors that name the vendor's call.
namespace dg::gpu {

class OutOfMemory : public DeviceError {};

struct DeviceInfo {
  std::string backend;   // cuda, hip or sim
  std::string name;      // the product's
  std::string versions;  // of the driver and the libraries
  int ordinal = 0;
  int compute_units = 1;
  size_t memory_bytes = 0;
  bool repeats = false;  // its queues have `repeat`
};

// An address that kernels can use; it never travels without its length.
struct DeviceSpan {
  uint64_t address = 0;
  size_t bytes = 0;
};

// Aligned to 256 bytes and not initialised. It is freed when its last copy dies, after the work that uses it.
struct Allocation {
  DeviceSpan span;
  std::byte* host = nullptr;  // the same memory, if it is pinned
  std::shared_ptr<void> owner;
};

// A loaded code object.
class Kernel {
 public:
  virtual ~Kernel() = default;
};

struct Grid {
  std::array<uint32_t, 3> blocks = {1, 1, 1};  // at least 1; y and z at most 65535; x * threads below 2^32
  uint32_t threads = 1;                        // as declared by the kernel
  uint32_t shared_bytes = 0;                   // dynamic shared memory
  // It calls await_earlier_kernels(), so it may start while those are still running.
  bool starts_early = false;
  uint32_t cluster = 1;  // each block is a cluster of so many, which share its threads equally
};

// How the bulk copy engine reads boxes of a tensor, with zeros beyond its extents. Axes go from the
// innermost, which is contiguous and whose box is 32, 64 or 128 bytes; all but that one have a step, in
// elements.
struct TileMap {
  using Words = std::array<uint64_t, 16>;
  // From `lower` to the last position plus `upper`.
  struct Walk {
    int lower = 0, upper = 0, stride = 1;
  };

  uint64_t address = 0;
  int64_t element_bytes = 2;
  std::vector<int64_t> extents;
  std::vector<int64_t> steps;
  std::vector<int64_t> box;
  // For the two middle axes of images. The box is then of channels and pixels, which it takes in the order of
  // these walks, from line to line and from image to image.
  std::vector<Walk> walks;
};

class Queue;

// Launches, copies, fills or calls a library, and neither waits nor allocates.
using Issue = std::function<void(Queue&)>;

// The Issue of one kernel.
struct Launch {
  std::shared_ptr<const Kernel> kernel;
  Grid grid;
  std::vector<uint64_t> words;

  void operator()(Queue& queue) const;
};

// A node of a recording.
struct Task {
  Issue issue;
  std::vector<size_t> after;  // earlier tasks that must end first; all others may run beside it
};

class Recording {
 public:
  virtual ~Recording() = default;
};

// Runs work in order, for one thread at a time. Memory and kernels must outlive the work that uses them.
class Queue {
 public:
  struct Counters {
    int64_t launches = 0;  // kernels that were queued to run, those in a replay included
    int64_t waits = 0;
  };

  virtual ~Queue() = default;

  // `words` is the kernel's one argument.
  virtual void launch(const Kernel& kernel, const Grid& grid, std::span<const uint64_t> words) = 0;
  // `from` may be changed as soon as this returns. It may wait, and counts that: always above 64 KiB, and
  // when 256 KiB have been uploaded since the last wait.
  virtual void upload(DeviceSpan to, const void* from) = 0;
  // `to` holds the bytes after the next wait.
  virtual void download(void* to, DeviceSpan from) = 0;
  virtual void copy(DeviceSpan to, DeviceSpan from) = 0;
  virtual void fill(DeviceSpan to, uint8_t byte) = 0;

  // Runs nothing. The recording keeps the tasks, and may be replayed on any queue of the device.
  [[nodiscard]] virtual std::unique_ptr<Recording> record(std::vector<Task> tasks) = 0;
  virtual void replay(const Recording& recording) = 0;
  // Gives a task that is a Launch another grid and other words, for later replays. False if it cannot; the
  // recording is then of no further use.
  [[nodiscard]] virtual bool amend(Recording& recording, size_t task, const Launch& launch) = 0;
  // Runs the body once, and again whenever it has set the wish of `words`, which are a dgk::LoopWords. That
  // takes no wait if it is part of a recording.
  virtual void repeat(DeviceSpan words, const std::vector<Task>& body) = 0;

  virtual void wait() = 0;
  // Whether `wait` would return at once.
  virtual bool is_idle() const = 0;
  // Queues `work`, waits, and returns the milliseconds that the device spent on it.
  virtual double time(const std::function<void()>& work) = 0;
  // The same for each of these, which run one after another with no wait between them.
  virtual std::vector<double> time_each(std::span<const Issue> work) = 0;

  // The vendor's stream on which work is being issued, for its libraries.
  virtual void* native_stream() const = 0;
  // Such a call counts as one launch, unless it is in a graph, whose kernels can be counted.
  void count_library_call() { ++counters_.launches; }
  const Counters& counters() const { return counters_; }

 protected:
  Counters counters_;
};

inline void Launch::operator()(Queue& queue) const { queue.launch(*kernel, grid, words); }

// Thread-safe. What it hands out keeps it alive.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual std::shared_ptr<const Compiler> compiler() const = 0;

  [[nodiscard]] virtual Allocation allocate(size_t bytes) = 0;
  // Host memory that kernels can write; the host sees their writes after a wait.
  [[nodiscard]] virtual Allocation allocate_pinned(size_t bytes) = 0;
  // Whether it points into a GPU's memory, whoever allocated it. Pinned memory is the host's.
  virtual bool holds(const void* pointer) const = 0;
  [[nodiscard]] virtual std::shared_ptr<const Kernel> load(const std::string& code,
                                                           const std::string& name) = 0;
  // The form in which a kernel takes it. Only architectures with `warpgroup_mma` have one.
  virtual TileMap::Words encode(const TileMap& map) const = 0;
  // On a new stream, or on the caller's.
  [[nodiscard]] virtual std::unique_ptr<Queue> make_queue(std::optional<void*> stream = std::nullopt) = 0;
  // Returns once all work on it has ended, on any stream and whoever queued it.
  virtual void synchronize() const {}
  // Makes this the calling thread's device, as a vendor library needs before it is called.
  virtual void make_current() const {}
};

}  // namespace dg::gpu
