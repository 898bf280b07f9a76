#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "targets/gpu/plan/stage_plan.hpp"

namespace dg::gpu {

// How many rounds to queue first for a loop that the data ends.
struct Guess {
  int64_t rounds = 0;
  bool is_trusted = false;  // the device is then not asked whether they were enough
};

using Guesses = std::vector<Guess>;

// Whether one recording holds all the rounds that a loop may need, so that the host never asks.
bool is_written_out(const PlannedLoop& loop, int64_t most_rounds);

// Issues the steps of a stage at one set of host sizes: as few recordings as its loops allow.
class Playback {
 public:
  // `issues` is by step, and null for one that is idle. The plan outlives it.
  Playback(const StagePlan& plan, std::vector<Issue> issues, const SizeValues& sizes, DeviceSpan table);

  // With `records` off, only what repeats often is recorded.
  void run(Queue& queue, const Guesses& guesses, bool records, bool may_record);
  // Gives `visit` the steps that are to run, in order, at most so many at a time. It must issue them.
  using Visit = std::function<void(std::span<const size_t> steps, std::span<const Issue>)>;
  void walk(Queue& queue, size_t most, const Visit& visit) const {
    walk(queue, 0, issues_.size(), most, visit);
  }

 private:
  struct Section;
  using Sections = std::vector<Section>;
  // Steps that follow one another, or else a loop.
  struct Section {
    std::vector<Task> tasks;
    std::unique_ptr<Recording> recording;
    std::optional<size_t> loop;
    Sections one_round, many_rounds;
  };
  struct Run;
  class Cutter;

  void play(Sections& sections, const Run& run);
  void play_loop(Section& section, Run run);
  void play_rounds(Section& section, int64_t rounds, const Run& run);
  void walk(Queue& queue, size_t first, size_t end, size_t most, const Visit& visit) const;
  bool wants_more(Queue& queue, size_t loop, const std::function<void()>& last_round) const;
  std::optional<size_t> loop_at(size_t step) const;

  const StagePlan& plan_;
  std::vector<Issue> issues_;
  Extents most_rounds_;  // by loop
  DeviceSpan table_;
  Sections sections_;
};

}  // namespace dg::gpu
