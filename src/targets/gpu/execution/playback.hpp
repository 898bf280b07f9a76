#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "targets/gpu/execution/bound_steps.hpp"

namespace dg::gpu {

// How many rounds to queue first for a loop that the data ends.
struct Guess {
  int64_t rounds = 0;
  bool is_trusted = false;  // the host then does not ask whether they were enough
};

using Guesses = std::vector<Guess>;

// Whether one recording holds all the rounds that a loop may need, so that the host never asks.
bool is_written_out(const PlannedLoop& loop, int64_t most_rounds);
// Whether the others end with no word from the host. `device` is null for a GPU that is absent.
bool loops_end_on_device(const Device* device, const Architecture& architecture);

// Issues the steps of a stage: as few recordings as its loops allow. It follows `steps` to other sizes by
// amending those, as long as the same steps are idle and the same loops are written out, with the same
// rounds.
class Playback {
 public:
  struct Options {
    bool records = true;
    bool ends_on_device = false;
    // Cuts the recordings, so that the first ones run while the host amends the later ones.
    bool expects_changes = false;
  };

  // The plan and the steps outlive it.
  Playback(const StagePlan& plan, BoundSteps& steps, DeviceSpan table, Options options);

  void run(Queue& queue, const Guesses& guesses);
  // Gives `visit` the steps that are to run, in order, at most so many at a time. It must issue them.
  using Visit = std::function<void(std::span<const size_t> steps, std::span<const Issue>)>;
  void walk(Queue& queue, size_t most, const Visit& visit) const {
    walk(queue, 0, plan_.steps.size(), most, visit);
  }

 private:
  // What a task stands for: a step, or a loop that the device ends.
  struct Source {
    size_t number;
    bool is_loop = false;
    uint64_t version = 0;
  };
  struct Section;
  using Sections = std::vector<Section>;
  // Steps that follow one another, or else a loop.
  struct Section {
    std::vector<Task> tasks;
    std::vector<Source> sources;
    uint64_t epoch = 0;
    std::unique_ptr<Recording> recording;
    bool is_amendable = true;
    std::optional<size_t> loop;
    Sections one_round, many_rounds, other_rounds;
  };
  struct Run;
  class Cutter;

  void refresh(Section& section, Queue& queue);
  Issue repetition(size_t loop, Queue& queue);
  void play(Sections& sections, const Run& run);
  void play_loop(Section& section, size_t number, Run run);
  void play_rounds(Section& section, size_t number, int64_t rounds, const Run& run);
  void walk(Queue& queue, size_t first, size_t end, size_t most, const Visit& visit) const;
  bool wants_more(Queue& queue, size_t loop, const std::function<void()>& last_round) const;
  std::optional<size_t> loop_at(size_t step) const;
  int64_t most_rounds(size_t loop) const { return steps_.evaluate(plan_.loops[loop].most_rounds); }
  DeviceSpan words_of(size_t loop) const;

  const StagePlan& plan_;
  BoundSteps& steps_;
  DeviceSpan table_;
  Options options_;
  Sections sections_;
};

}  // namespace dg::gpu
