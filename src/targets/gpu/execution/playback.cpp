#include "targets/gpu/execution/playback.hpp"

#include <algorithm>
#include <utility>

#include "base/stop.hpp"

namespace dg::gpu {
namespace {

// A recording takes several microseconds to start, which this many steps make up for.
constexpr int64_t kStepsOfRecording = 64;
constexpr int64_t kFirstBatch = 4;

int64_t rounds_of_recording(const PlannedLoop& loop) {
  return std::max<int64_t>(kStepsOfRecording / static_cast<int64_t>(loop.end_step - loop.first_step), 1);
}

}  // namespace

bool is_written_out(const PlannedLoop& loop, int64_t most_rounds) {
  return most_rounds <= rounds_of_recording(loop);
}

struct Playback::Run {
  Queue& queue;
  const Guesses& guesses;
  bool records, may_record;
};

// Lists steps in sections. An edge to an earlier section is dropped, since the queue keeps those in order.
class Playback::Cutter {
 public:
  explicit Cutter(const Playback& playback) : playback_(playback), plan_(playback.plan_) {}

  void add_steps(size_t first, size_t end) {
    for (size_t step = first; step < end; ++step) {
      add_step(step);
      const std::optional<size_t> number = playback_.loop_at(step + 1);
      if (!number) continue;
      const PlannedLoop& loop = plan_.loops[*number];
      const int64_t rounds = playback_.most_rounds_[*number];
      // Even with no trip, its steps pass on the order among the others.
      is_written_out(loop, rounds) ? add_rounds(loop, std::max<int64_t>(rounds, 1)) : add_loop(*number);
      step = loop.end_step - 1;
    }
  }

  Sections sections;

 private:
  void add_step(size_t step) {
    if (sections.empty() || sections.back().loop) sections.emplace_back();
    // An idle task still passes on the order among the others.
    Task task = {playback_.issues_[step] ? playback_.issues_[step] : [](Queue&) {}};
    for (const size_t earlier : plan_.steps[step].after) {
      if (const auto found = places_.find(earlier); found != places_.end())
        task.after.push_back(found->second);
    }
    if (barrier_) task.after.push_back(*barrier_);
    places_[step] = sections.back().tasks.size();
    sections.back().tasks.push_back(std::move(task));
  }

  void add_rounds(const PlannedLoop& loop, int64_t rounds) {
    for (int64_t round = 0; round < rounds; ++round) {
      if (round > 0) barrier_ = places_.at(loop.end_step - 1);
      add_steps(loop.first_step, loop.end_step);
    }
  }

  void add_loop(size_t number) {
    const auto cut = [&](int64_t rounds) {
      Cutter cutter(playback_);
      cutter.add_rounds(plan_.loops[number], rounds);
      return std::move(cutter.sections);
    };
    const int64_t many = rounds_of_recording(plan_.loops[number]);
    sections.push_back({.loop = number, .one_round = cut(1), .many_rounds = cut(many > 1 ? many : 0)});
    places_.clear();
    barrier_.reset();
  }

  const Playback& playback_;
  const StagePlan& plan_;
  std::unordered_map<size_t, size_t> places_;  // of each step's last task in the last section
  std::optional<size_t> barrier_;              // the task that ended the last round
};

Playback::Playback(const StagePlan& plan, std::vector<Issue> issues, const SizeValues& sizes,
                   DeviceSpan table)
    : plan_(plan), issues_(std::move(issues)), table_(table) {
  for (const PlannedLoop& loop : plan.loops) most_rounds_.push_back(sizes.evaluate(loop.most_rounds));
  Cutter cutter(*this);
  cutter.add_steps(0, plan.steps.size());
  sections_ = std::move(cutter.sections);
}

std::optional<size_t> Playback::loop_at(size_t step) const {
  const auto found = std::ranges::lower_bound(plan_.loops, step, {}, &PlannedLoop::first_step);
  if (found == plan_.loops.end() || found->first_step != step) return std::nullopt;
  return found - plan_.loops.begin();
}

void Playback::run(Queue& queue, const Guesses& guesses, bool records, bool may_record) {
  play(sections_, {queue, guesses, records, may_record});
}

void Playback::play(Sections& sections, const Run& run) {
  for (Section& section : sections) {
    if (section.loop) {
      play_loop(section, run);
      continue;
    }
    if (!section.recording && run.records && run.may_record && section.tasks.size() > 1)
      section.recording = run.queue.record(section.tasks);
    if (section.recording) {
      run.queue.replay(*section.recording);
    } else {
      for (const Task& task : section.tasks) task.issue(run.queue);
    }
  }
}

void Playback::play_rounds(Section& section, int64_t rounds, const Run& run) {
  const int64_t many = rounds_of_recording(plan_.loops[*section.loop]);
  while (rounds > 0) {
    check_stop();
    const bool takes_many = many > 1 && rounds >= many;
    play(takes_many ? section.many_rounds : section.one_round, run);
    rounds -= takes_many ? many : 1;
  }
}

// Each batch doubles the rounds, so the waits grow with their logarithm.
void Playback::play_loop(Section& section, Run run) {
  const size_t number = *section.loop;
  const int64_t most = most_rounds_[number];
  run.records = true;
  const Guess& guess = run.guesses[number];
  if (plan_.loops[number].is_counted) return play_rounds(section, most, run);
  if (guess.is_trusted) return play_rounds(section, std::min(most, guess.rounds), run);
  for (int64_t done = 0, batch = std::max(guess.rounds, kFirstBatch);; batch = done += batch) {
    if (done + batch >= most) return play_rounds(section, most - done, run);
    play_rounds(section, batch - 1, run);
    if (!wants_more(run.queue, number, [&] { play_rounds(section, 1, run); })) return;
  }
}

bool Playback::wants_more(Queue& queue, size_t loop, const std::function<void()>& last_round) const {
  int64_t wish = 0;
  const DeviceSpan word = {table_.address + (plan_.loops[loop].wish_slot * sizeof wish), sizeof wish};
  queue.fill(word, 0);
  last_round();
  queue.download(&wish, word);
  queue.wait();
  return wish != 0;
}

void Playback::walk(Queue& queue, size_t first, size_t end, size_t most, const Visit& visit) const {
  std::vector<size_t> steps;
  std::vector<Issue> issues;
  for (size_t step = first; step < end; ++step) {
    check_stop();
    if (issues_[step]) {
      steps.push_back(step);
      issues.push_back(issues_[step]);
    }
    const std::optional<size_t> number = loop_at(step + 1);
    if (!steps.empty() && (number || steps.size() == most || step + 1 == end))
      visit(std::exchange(steps, {}), std::exchange(issues, {}));
    if (!number) continue;
    const PlannedLoop& loop = plan_.loops[*number];
    const auto round = [&] { walk(queue, loop.first_step, loop.end_step, most, visit); };
    for (int64_t done = 0; done < most_rounds_[*number]; ++done) {
      if (!wants_more(queue, *number, round) && !loop.is_counted) break;
    }
    step = loop.end_step - 1;
  }
}

}  // namespace dg::gpu
