#include "targets/gpu/devices/sim/block_runner.hpp"

#include <absl/cleanup/cleanup.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <boost/context/detail/fcontext.hpp>
#include <cerrno>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "base/stop.hpp"
#include "targets/gpu/device/checks.hpp"

// A wave runs alone until each of its lanes has ended or reached a barrier, so it gets as far ahead of the
// others as hardware could let it. Its lanes take turns, each running to its next wave operation.
namespace dg::gpu::sim {
namespace {

namespace fibers = boost::context::detail;
using dgk::platform::Entry;
using dgk::platform::Exchange;

constexpr unsigned kMostThreads = 8 * 1024;  // a cluster runs as one block

// Kept by each host thread for the life of that thread. Only the pages that are touched take memory.
class Stacks {
 public:
  Stacks() = default;
  Stacks(const Stacks&) = delete;
  Stacks& operator=(const Stacks&) = delete;
  ~Stacks() {
    for (char* stack : stacks_) munmap(stack, kBytes);
  }

  fibers::fcontext_t start(unsigned thread, void (*function)(fibers::transfer_t)) {
    while (stacks_.size() <= thread) add();
    // Tops at the same offset in their pages would share one set of the cache.
    const size_t bytes = kBytes - thread % 64 * 320;
    return fibers::make_fcontext(stacks_[thread] + bytes, bytes, function);
  }

 private:
  static constexpr size_t kBytes = 65 * 4096;  // an odd number of pages spreads them over the TLB's sets

  void add() {
    void* stack = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
      throw DeviceError() << "the simulator cannot map a stack: " << std::strerror(errno);
    mprotect(stack, getpagesize(), PROT_NONE);
    stacks_.push_back(static_cast<char*>(stack));
  }

  std::vector<char*> stacks_;
};

// Whoever is resumed stores where the one that left will go on.
void note_departure(fibers::transfer_t from) { *static_cast<fibers::fcontext_t*>(from.data) = from.fctx; }
void switch_fibers(fibers::fcontext_t& from, fibers::fcontext_t to) {
  note_departure(fibers::jump_fcontext(to, static_cast<void*>(&from)));
}

class Block;
thread_local Block* running = nullptr;

class Block {
 public:
  Block(const Entry& entry, int wave_size, Shuffler& shuffler)
      : entry_(entry), machine_(*entry.machine), wave_size_(wave_size), shuffler_(shuffler) {
    machine_.next_exchange = exchanges_.data();
    machine_.meet_wave = [](int line, bool vote) { return running->meet_wave(line, vote); };
    machine_.meet_block = [](int line, bool vote) { return running->meet_block(line, vote); };
    machine_.give_way = [](int line, bool again) { running->give_way(line, again); };
    machine_.fail = [](const char* why, bool is_access, long long offset, long long count, long long size) {
      running->fail(why, {1, is_access, offset, count, size});
    };
  }

  std::optional<std::string> run(Stacks& stacks) && {
    if (entry_.flat) {
      descending_ = shuffler_.below(2) != 0;
      for (first_thread_ = 0; first_thread_ < entry_.threads && !failure_; first_thread_ += wave_size_) {
        check_stop();
        switch_fibers(scheduler_, stacks.start(0, [](fibers::transfer_t from) { running->run_flat(from); }));
      }
      return std::move(failure_);
    }
    for (unsigned thread = 0; thread < entry_.threads; ++thread) {
      fibers_[thread] = stacks.start(thread, [](fibers::transfer_t from) { running->run_thread(from); });
    }
    do {
      shuffler_.in_any_order((entry_.threads + wave_size_ - 1) / wave_size_, [&](uint64_t wave) {
        if (!failure_) run_wave(wave * wave_size_);
      });
      run_waiting_waves();
    } while (!failure_ && release_barrier());
    return std::move(failure_);
  }

 private:
  enum class Stop : uint8_t { kWaveOperation, kWaiting, kBarrier, kEnd };
  struct Place {
    Stop stop;
    int line;
    bool operator==(const Place&) const = default;
  };

  // On the scheduler's stack.

  void run_wave(unsigned first_thread) {
    first_thread_ = first_thread;
    descending_ = shuffler_.below(2) != 0;
    const unsigned lanes = std::min(wave_size_, entry_.threads - first_thread);
    ready_ = ~0ULL >> (64 - lanes);
    // Lanes read the last exchange while others already fill the next.
    for (unsigned turn = 0; ready_ != 0; ++turn) {
      check_stop();
      Exchange& exchange = exchanges_[turn % 2];
      exchange.lanes = exchange.votes = 0;
      machine_.next_exchange = &exchange;
      switch_fibers(scheduler_, next_fiber());
      if (failure_ || exchange.lanes == 0) return;
      check_wave(exchange.lanes, lanes);
      if (!failure_) ready_ = exchange.lanes;
    }
  }

  // Until none waits for a barrier in shared memory any more.
  void run_waiting_waves() {
    for (bool waits = true; waits && !failure_;) {
      waits = has_progressed_ = false;
      shuffler_.in_any_order((entry_.threads + wave_size_ - 1) / wave_size_, [&](uint64_t wave) {
        const Place& place = places_[wave * wave_size_];
        if (failure_ || place.stop != Stop::kWaiting) return;
        waits = true;
        run_wave(wave * wave_size_);
        has_progressed_ |= place.stop != Stop::kWaiting;
      });
      if (waits && !has_progressed_ && !failure_) failure_ = "its waves wait for each other for ever";
    }
  }

  void check_wave(uint64_t waiting, unsigned lanes) {
    const unsigned leader = first_thread_ + std::countr_zero(waiting);
    const bool whole_wave = places_[leader].line != dgk::platform::kAnyLine;
    for (unsigned lane = 0; lane < lanes; ++lane) {
      if (places_[first_thread_ + lane] != places_[leader] && (whole_wave || (waiting >> lane & 1) != 0)) {
        return report_divergence("wave operation", leader, first_thread_ + lane);
      }
    }
  }

  // False if the block has ended.
  bool release_barrier() {
    for (unsigned thread = 1; thread < entry_.threads && !failure_; ++thread) {
      if (places_[thread] != places_[0]) report_divergence("barrier", 0, thread);
    }
    released_vote_ = std::exchange(barrier_vote_, false);
    return !failure_ && places_[0].stop == Stop::kBarrier;
  }

  void report_divergence(const char* what, unsigned one, unsigned other) {
    const auto where = [&](unsigned thread) {
      const auto [stop, line] = places_[thread];
      if (stop == Stop::kEnd) return cat("thread ", thread, " has ended");
      return cat("thread ", thread, " is at the ",
                 stop != Stop::kWaveOperation ? "barrier" : "wave operation", " on line ", line);
    };
    failure_ = cat("divergent ", what, ": ", where(one), ", but ", where(other));
  }

  fibers::fcontext_t next_fiber() {
    if (ready_ == 0) return scheduler_;
    const int lane = descending_ ? 63 - std::countl_zero(ready_) : std::countr_zero(ready_);
    ready_ ^= 1ULL << lane;
    machine_.thread = first_thread_ + lane;
    return fibers_[machine_.thread];
  }

  // On a fiber's stack, which is abandoned and never unwound.

  void run_flat(fibers::transfer_t from) {
    note_departure(from);
    for (unsigned done = first_thread_; done < std::min(first_thread_ + wave_size_, entry_.threads); ++done) {
      machine_.thread = descending_ ? entry_.threads - 1 - done : done;
      entry_.run_thread();
    }
    switch_fibers(fibers_[0], scheduler_);
  }

  void run_thread(fibers::transfer_t from) {
    note_departure(from);
    entry_.run_thread();
    park({Stop::kEnd, 0});
  }

  void park(Place place) {
    if (entry_.flat) fail("a flat kernel reached a barrier or wave operation", {});
    const unsigned thread = machine_.thread;
    places_[thread] = place;
    switch_fibers(fibers_[thread], next_fiber());
  }

  const Exchange* meet_wave(int line, bool vote) {
    Exchange* exchange = machine_.next_exchange;
    const unsigned lane = machine_.thread & (wave_size_ - 1);
    exchange->lanes |= 1ULL << lane;
    exchange->votes |= static_cast<uint64_t>(vote) << lane;
    park({Stop::kWaveOperation, line});
    return exchange;
  }

  void give_way(int line, bool again) {
    has_progressed_ |= !again;
    park({Stop::kWaiting, line});
  }

  bool meet_block(int line, bool vote) {
    barrier_vote_ |= vote;
    park({Stop::kBarrier, line});
    return released_vote_;
  }

  void fail(const char* why, dgk::platform::Fault fault) {
    std::strncpy(fault.why, why, sizeof fault.why - 1);
    failure_ = cat("thread ", machine_.thread, ": ", describe(fault));
    switch_fibers(fibers_[0], scheduler_);
  }

  const Entry& entry_;
  dgk::platform::Machine& machine_;
  unsigned wave_size_;
  Shuffler& shuffler_;
  std::optional<std::string> failure_;
  fibers::fcontext_t scheduler_ = nullptr;

  unsigned first_thread_ = 0;  // of the running wave
  uint64_t ready_ = 0;         // its lanes that have yet to take this turn
  bool descending_ = false;
  bool has_progressed_ = false;
  bool barrier_vote_ = false;
  bool released_vote_ = false;
  std::array<Exchange, 2> exchanges_;
  std::array<fibers::fcontext_t, kMostThreads> fibers_;
  std::array<Place, kMostThreads> places_;
};

}  // namespace

uint64_t Shuffler::below(uint64_t count) {
  state_ = state_ * 6364136223846793005ULL + 1442695040888963407ULL;
  return (state_ >> 24) % count;
}

uint64_t Shuffler::coprime_step(uint64_t count) {
  uint64_t step = below(count);
  while (std::gcd(step, count) != 1) ++step;
  return step;
}

std::optional<std::string> run_block(const Entry& entry, int wave_size, Shuffler& shuffler) {
  thread_local Stacks stacks;
  Block block(entry, wave_size, shuffler);
  running = &block;
  const absl::Cleanup forget = [] { running = nullptr; };
  return std::move(block).run(stacks);
}

}  // namespace dg::gpu::sim
