#include "base/stop.hpp"

#include <pthread.h>

#include <algorithm>
#include <ctime>
#include <future>
#include <iterator>
#include <utility>

#include "base/switches.hpp"

namespace dg {
namespace {

thread_local StopScope* current_scope = nullptr;

// Several times cheaper to read than steady_clock.
std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

// At exit this dies before any static object, which a job may still be using.
std::vector<std::shared_ptr<void>>& detached_jobs() {
  thread_local std::vector<std::shared_ptr<void>> jobs;
  return jobs;
}

}  // namespace

StopScope::StopScope(std::function<bool()> requested)
    : requested_(std::move(requested)),
      next_poll_(coarse_time() + kInterval),
      outer_(std::exchange(current_scope, this)) {}

StopScope::~StopScope() {
  current_scope = outer_;
  if (detached_.empty()) return;
  // A forked child could not wait for them.
  static std::once_flag registered;
  std::call_once(registered, [] { pthread_atfork([] { detached_jobs().clear(); }, nullptr, nullptr); });
  std::ranges::move(detached_, std::back_inserter(detached_jobs()));
}

StopScope* StopScope::current() { return current_scope; }

bool StopScope::poll() {
  if (!stopped_ && std::this_thread::get_id() == owner_ && coarse_time() >= next_poll_) {
    stopped_ = requested_();
    next_poll_ = coarse_time() + kInterval;
  }
  return stopped_;
}

StopScope::Worker::Worker(StopScope* scope) : outer_(std::exchange(current_scope, scope)) {}

StopScope::Worker::~Worker() { current_scope = outer_; }

void check_stop() {
  if (current_scope != nullptr && current_scope->poll()) throw Stopped();
}

std::string run_detachable(std::function<std::string()> job) {
  StopScope* const scope = current_scope;
  if (scope == nullptr) return job();
  check_stop();
  auto with_switches = [job = std::move(job), switches = current_switches()] {
    const SwitchScope same_switches(switches);
    return job();
  };
  const auto result =
      std::make_shared<std::future<std::string>>(std::async(std::launch::async, std::move(with_switches)));
  while (result->wait_for(StopScope::kInterval) != std::future_status::ready) {
    if (!scope->poll()) continue;
    const std::scoped_lock lock(scope->mutex_);
    scope->detached_.push_back(result);
    throw Stopped();
  }
  return result->get();
}

}  // namespace dg
