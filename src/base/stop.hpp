#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

// Cooperative cancellation: a caller opens a StopScope, and whatever may take long calls `check_stop`.
namespace dg {

// Not an Error, so that no handler takes it for a failure and tries another way.
class Stopped : public std::exception {
 public:
  const char* what() const noexcept override { return "stopped on request"; }
};

// Covers the work of the thread that makes it, in place of any scope that is already open there.
class StopScope {
 public:
  static constexpr std::chrono::milliseconds kInterval{50};

  // `requested` is called on this thread alone, once in each interval, until it returns true.
  explicit StopScope(std::function<bool()> requested);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

  // Null if none is open on this thread.
  static StopScope* current();

  // Extends a scope, which may be null, to a thread that works for its owner.
  class Worker {
   public:
    explicit Worker(StopScope* scope);
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;
    ~Worker();

   private:
    StopScope* outer_;
  };

  // Whether the work is to stop. Workers learn it only once the owner has.
  bool poll();

 private:
  friend std::string run_detachable(std::function<std::string()> job);

  std::function<bool()> requested_;
  std::thread::id owner_ = std::this_thread::get_id();
  std::chrono::nanoseconds next_poll_;
  std::atomic<bool> stopped_ = false;
  StopScope* outer_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> detached_;  // each waits for its job when it dies
};

// Throws Stopped if the current scope says so. It takes a few nanoseconds.
void check_stop();

// For a loop whose iterations are no longer than that.
inline void check_stop(int64_t iteration) {
  if (iteration % 1024 == 0) check_stop();
}

// For a long call that cannot check, such as a vendor's compiler. On a stop, `job` is left to end on a thread
// of its own, so it must own all that it uses; the scope's thread waits for it before it exits.
std::string run_detachable(std::function<std::string()> job);

}  // namespace dg
