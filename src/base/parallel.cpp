#include "base/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <future>
#include <system_error>
#include <thread>
#include <vector>

#include "base/stop.hpp"
#include "base/switches.hpp"

namespace dg {

size_t available_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1U, std::thread::hardware_concurrency());
}

void run_in_parallel(size_t count, size_t threads, const std::function<void(size_t)>& job) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> failures(count);
  StopScope* const scope = StopScope::current();
  const Switches switches = current_switches();
  const auto work = [&] {
    const SwitchScope same_switches(switches);
    const StopScope::Worker worker(scope);
    for (size_t number = next++; number < count; number = next++) {
      try {
        check_stop();
        job(number);
      } catch (...) {
        failures[number] = std::current_exception();
        next = count;
      }
    }
  };
  {
    std::vector<std::future<void>> helpers;
    try {
      for (size_t i = 1; i < std::min(threads, count); ++i)
        helpers.push_back(std::async(std::launch::async, work));
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work
    }
    work();
    for (const std::future<void>& helper : helpers) {
      while (scope != nullptr && helper.wait_for(StopScope::kInterval) != std::future_status::ready)
        scope->poll();
    }
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  check_stop();
}

}  // namespace dg
