// Threads claim pieces of work as they come free, and the caller waits only for pieces that have been begun.
// So a thread that has lost its core to another program holds up nobody, as it would at a barrier of OpenMP.

#include "base/threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/stop.hpp"
#include "base/text.hpp"

namespace dg {
namespace {

// Handing a piece to another thread takes about as long as one takes over this many elements.
constexpr double kLeastPiece = 8192;
// So many take a small part of a second.
constexpr double kWorkBetweenStopChecks = 1 << 22;
// With so many pieces for each thread, the others make up for one that is slow.
constexpr double kPiecesForEachThread = 4;
// But each piece sets up its own readers, so a thread has several only if they are this large.
constexpr double kLeastFurtherPiece = 16 * kLeastPiece;

thread_local int current_threads = 1;

// Steps follow each other faster than a thread wakes from sleep, so it spins for a moment first.
template <class Pause>
void await_change(const std::atomic<int>& word, int old, const Pause& pause) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds kSpin{300};
  for (const auto end = Clock::now() + kSpin; word == old && Clock::now() < end;) pause();
  word.wait(old);
}

class Job {
 public:
  Job(int64_t count, int pieces, const std::function<void(int64_t, int64_t)>& work)
      : count_(count), pieces_(pieces), work_(work), failed_piece_(pieces) {}

  int pieces() const { return pieces_; }

  void run(int piece) {
    if (piece > failed_piece_) return;
    const StopScope::Worker worker(scope_);
    try {
      check_stop();
      work_(start_of(piece), start_of(piece + 1));
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (piece > failed_piece_) return;
      failed_piece_ = piece;
      failure_ = std::current_exception();
    }
  }

  void throw_if_failed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  int64_t start_of(int64_t piece) const {
    return (count_ / pieces_ * piece) + (count_ % pieces_ * piece / pieces_);
  }

  int64_t count_;
  int pieces_;
  const std::function<void(int64_t, int64_t)>& work_;
  StopScope* scope_ = StopScope::current();
  std::mutex mutex_;
  std::atomic<int> failed_piece_;
  std::exception_ptr failure_;
};

// The helpers of one caller at a time. They never end, so it is never destroyed.
class Team {
 public:
  explicit Team(int helpers) : shares_(helpers + 1) {
    try {
      for (int i = 1; i <= helpers; ++i) std::thread([this, i] { help(i); }).detach();
    } catch (const std::system_error& error) {
      log(LogLevel::kWarn, cat("there are fewer threads than were asked for: ", error.what()));
    }
  }

  void run(Job& job) {
    job_ = &job;
    unfinished_ = job.pieces();
    for (size_t i = 0; i < shares_.size(); ++i)
      shares_[i].unclaimed = start_of(i + 1, job) - start_of(i, job);
    ++jobs_;
    jobs_.notify_all();
    take_pieces(0);
    // To yield here would give the rest of our time slice to a neighbour.
    for (int left = unfinished_; left > 0; left = unfinished_) await_change(unfinished_, left, [] {});
  }

 private:
  // A thread starts with the same share of every job, so it finds in its own cache what it wrote in the last
  // step, or the weights that it read in the last trip.
  struct alignas(64) Share {
    std::atomic<int> unclaimed = 0;
  };

  int start_of(size_t share, const Job& job) const {
    return static_cast<int>(((job.pieces() * share) + shares_.size() - 1) / shares_.size());
  }

  [[noreturn]] void help(size_t own) {
    while (true) {
      const int seen = jobs_;
      take_pieces(own);
      await_change(jobs_, seen, std::this_thread::yield);
    }
  }

  // A claim keeps the job alive, since its caller waits for that piece.
  void take_pieces(size_t own) {
    for (size_t i = 0; i < shares_.size(); ++i) {
      const size_t share = (own + i) % shares_.size();
      std::atomic<int>& unclaimed = shares_[share].unclaimed;
      if (unclaimed <= 0) continue;
      for (int left = unclaimed--; left > 0; left = unclaimed--) {
        job_->run(start_of(share + 1, *job_) - left);
        if (--unfinished_ == 0) unfinished_.notify_one();
      }
    }
  }

  std::vector<Share> shares_;
  Job* job_ = nullptr;
  alignas(64) std::atomic<int> jobs_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
};

// There are as many teams of a size as there have been jobs at one time.
class Teams {
 public:
  static Teams& of_this_process() {
    // A forked child has none of its parent's threads.
    static Teams* teams = [] {
      pthread_atfork(nullptr, nullptr, [] { teams = new Teams; });
      return new Teams;
    }();
    return *teams;
  }

  void run(Job& job, int helpers) {
    std::unique_lock lock(mutex_);
    std::vector<Team*>& idle = idle_[helpers];
    if (idle.empty()) idle.push_back(new Team(helpers));
    Team* team = idle.back();
    idle.pop_back();
    lock.unlock();
    team->run(job);
    lock.lock();
    idle.push_back(team);
  }

 private:
  std::mutex mutex_;
  std::map<int, std::vector<Team*>> idle_;
};

}  // namespace

int threads_for_memory() {
  static const auto threads = static_cast<int>(std::min<size_t>(available_cores(), 8));
  return threads;
}

int thread_count() { return current_threads; }

ScopedThreads::ScopedThreads(int threads) : previous_(std::exchange(current_threads, threads)) {}

ScopedThreads::~ScopedThreads() { current_threads = previous_; }

void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& work) {
  constexpr double kMostPieces = 1 << 24;
  if (count == 0) return;
  const int threads = thread_count();
  const double total = static_cast<double>(count) * static_cast<double>(cost);
  const double each = std::clamp(total / kLeastFurtherPiece / threads, 1.0, kPiecesForEachThread);
  const double shared = threads > 1 ? std::min(total / kLeastPiece, threads * each) : 1;
  auto pieces = static_cast<int>(
      std::min({std::max(shared, total / kWorkBetweenStopChecks), static_cast<double>(count), kMostPieces}));
  if (pieces <= 1) return work(0, count);
  if (pieces > threads && pieces < count) pieces -= pieces % threads;
  Job job(count, pieces, work);
  const ScopedThreads alone(1);
  if (threads > 1) Teams::of_this_process().run(job, threads - 1);
  for (int piece = 0; threads == 1 && piece < pieces; ++piece) job.run(piece);
  job.throw_if_failed();
}

}  // namespace dg
