#pragma once

#include <cstdint>
#include <functional>

// Our loops run on oneDNN's OpenMP threads, so that two pools never compete for the cores.
namespace dg::cpu {

// How many threads work for the calling thread.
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
void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t begin, int64_t end)>& work);

}  // namespace dg::cpu
