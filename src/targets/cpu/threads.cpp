#include "targets/cpu/threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

#include "base/log.hpp"
#include "base/stop.hpp"
#include "targets/cpu/onednn.hpp"

namespace dg::cpu {
namespace {

// Waking the other threads takes about as long as one takes over this many elements.
constexpr double kLeastParallelWork = 16384;
// So many take a small part of a second.
constexpr int64_t kWorkBetweenStopChecks = 1 << 22;
constexpr int kSoftPause = 1;  // omp_pause_soft

// Whether the calling thread's team stayed behind in the parent of this process.
thread_local bool team_is_lost = false;

// Linking OpenMP would keep the driver from starting on a machine without it.
struct OpenMp {
  OpenMp() {
    const bool shared = onednn().find("GOMP_parallel") != nullptr;
    const SharedLibrary library = shared ? onednn() : SharedLibrary({"libgomp.so.1"});
    library.bind(parallel, "GOMP_parallel");
    library.bind(set_threads, "omp_set_num_threads");
    library.bind(max_threads, "omp_get_max_threads");
    library.bind(team_size, "omp_get_num_threads");
    library.bind(thread_number, "omp_get_thread_num");
    // GNU OpenMP would wait for the parent's threads in a forked child. So they end before a fork, and each
    // side starts new ones. The copy in PyTorch's wheels, which may be the one loaded, is too old for that.
    static const auto pause = reinterpret_cast<int (*)(int)>(library.find("omp_pause_resource_all"));
    if (pause != nullptr) {
      pthread_atfork([] { pause(kSoftPause); }, nullptr, nullptr);
    } else {
      pthread_atfork(nullptr, nullptr, [] { team_is_lost = true; });
    }
  }

  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  void (*set_threads)(int);
  int (*max_threads)();
  int (*team_size)();
  int (*thread_number)();
};

const OpenMp& openmp() {
  static const OpenMp instance;
  return instance;
}

// Always the whole team: OpenMP ends the threads that a smaller one leaves out.
template <class Body>
void on_every_thread(const Body& body) {
  // OpenMP orders the start and the end itself, but ThreadSanitizer sees that only through these.
  struct Job {
    std::atomic<const Body*> body;
    std::atomic<int> ended = 0;
  } job;
  job.body.store(&body, std::memory_order_release);
  const auto take_part = [](void* data) {
    Job& shared = *static_cast<Job*>(data);
    (*shared.body.load(std::memory_order_acquire))();
    shared.ended.fetch_add(1, std::memory_order_release);
  };
  openmp().parallel(take_part, &job, 0, 0);
  job.ended.load(std::memory_order_acquire);
}

void in_pieces(int64_t begin, int64_t end, int64_t cost, const std::function<void(int64_t, int64_t)>& work) {
  const int64_t most = std::max<int64_t>(kWorkBetweenStopChecks / std::max<int64_t>(cost, 1), 1);
  const int64_t pieces = ((end - begin - 1) / most) + 1;
  const int64_t each = ((end - begin - 1) / pieces) + 1;
  for (int64_t at = begin; at < end; at += each) {
    if (at > begin) check_stop();
    work(at, std::min(at + each, end));
  }
}

}  // namespace

int thread_count() { return openmp().max_threads(); }

ScopedThreads::ScopedThreads(int threads) : previous_(thread_count()) {
  if (team_is_lost && threads > 1) {
    static std::once_flag said;
    std::call_once(
        said, log, LogLevel::kWarn,
        "the cpu target uses one thread: the OpenMP library that is loaded cannot start more after a fork");
  }
  openmp().set_threads(team_is_lost ? 1 : threads);
}

ScopedThreads::~ScopedThreads() { openmp().set_threads(previous_); }

void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& work) {
  if (count == 0) return;
  if (count == 1 || static_cast<double>(count) * cost < kLeastParallelWork || thread_count() == 1) {
    in_pieces(0, count, cost, work);
    return;
  }
  std::mutex mutex;
  std::exception_ptr failure;
  StopScope* const scope = StopScope::current();
  on_every_thread([&] {
    const StopScope::Worker worker(scope);
    const int64_t each = ((count - 1) / openmp().team_size()) + 1;
    const int64_t begin = each * openmp().thread_number();
    try {
      if (begin < count) in_pieces(begin, std::min(begin + each, count), cost, work);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace dg::cpu
