#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <string>

namespace dg {

// One line on stderr, if that is a terminal, with the share of some jobs that is done and the time left. It
// is erased at the end.
class Progress {
 public:
  // `workers` is the number of jobs that run at once.
  Progress(std::string activity, size_t jobs, size_t workers = 1);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // A job has ended. Any thread may call it.
  void advance();

 private:
  void show() const;

  std::string activity_;
  size_t jobs_;
  size_t workers_;
  bool is_shown_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  size_t done_ = 0;
};

// As "12 of 177, about 1 min 20 s left". There is no estimate until each worker has had time for a job.
std::string progress_text(size_t done, size_t jobs, size_t workers, std::chrono::duration<double> elapsed);

// Clears the way for another line. The next `advance` draws the progress again.
void erase_progress();

}  // namespace dg
