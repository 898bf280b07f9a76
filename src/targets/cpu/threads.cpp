#include "targets/cpu/threads.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

#include "targets/cpu/onednn.hpp"

namespace dg::cpu {
namespace {

// Waking the other threads takes about as long as one takes over this many elements.
constexpr double kLeastParallelWork = 16384;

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

}  // namespace

int thread_count() { return openmp().max_threads(); }

ScopedThreads::ScopedThreads(int threads) : previous_(thread_count()) { openmp().set_threads(threads); }

ScopedThreads::~ScopedThreads() { openmp().set_threads(previous_); }

void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& work) {
  if (count == 0) return;
  if (count == 1 || static_cast<double>(count) * cost < kLeastParallelWork || thread_count() == 1) {
    work(0, count);
    return;
  }
  std::mutex mutex;
  std::exception_ptr failure;
  on_every_thread([&] {
    const int64_t each = ((count - 1) / openmp().team_size()) + 1;
    const int64_t begin = each * openmp().thread_number();
    try {
      if (begin < count) work(begin, std::min(begin + each, count));
    } catch (...) {
      const std::scoped_lock lock(mutex);
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace dg::cpu
