#pragma once

#include <cstdint>
#include <functional>

// The only pool of threads, for short jobs. oneDNN is given pieces of work on these, and starts none of its
// own.
namespace dg {

// As many threads as pay for work that mostly moves memory.
int threads_for_memory();

// How many threads work for the calling thread. Within `parallel_for` it is 1.
int thread_count();

// Sets that number while it lives.
class ScopedThreads {
 public:
  explicit ScopedThreads(int threads);
  ScopedThreads(const ScopedThreads&) = delete;
  ScopedThreads& operator=(const ScopedThreads&) = delete;
  ~ScopedThreads();

 private:
  int previous_;
};

// Calls `work` with ranges that together cover [0, count). `cost` is roughly how many elements one item
// touches: little work stays on the calling thread, and much is cut into pieces, with stop checks between.
// A single item keeps the caller's threads. Of several failures, that of the first range is rethrown.
void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t begin, int64_t end)>& work);

}  // namespace dg
