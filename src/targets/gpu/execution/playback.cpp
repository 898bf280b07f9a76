#include "targets/gpu/execution/playback.hpp"

#include <algorithm>
#include <utility>

#include "base/stop.hpp"
#include "base/switches.hpp"
#include "targets/gpu/kernels/loop_words.hpp"

namespace dg::gpu {
namespace {

// A recording takes several microseconds to start, which this many steps make up for.
constexpr int64_t kStepsOfRecording = 64;
constexpr int64_t kFirstBatch = 4;
// Of recordings that expect changes. The host amends one while the device runs the one before. It is a little
// faster, so each can be half as long as all before it.
constexpr size_t kFirstCut = 12;

int64_t rounds_of_recording(const PlannedLoop& loop) {
  return std::max<int64_t>(kStepsOfRecording / static_cast<int64_t>(loop.end_step - loop.first_step), 1);
}

}  // namespace

bool is_written_out(const PlannedLoop& loop, int64_t most_rounds) {
  return most_rounds <= rounds_of_recording(loop);
}

bool loops_end_on_device(const Device* device, const Architecture& architecture) {
  return (device != nullptr ? device->info().repeats : architecture.vendor == Vendor::kNvidia) &&
         !switch_on("GPU_HOST_LOOPS") && !switch_on("GPU_DEBUG");
}

struct Playback::Run {
  Queue& queue;
  const Guesses& guesses;
  bool is_repeated = false;
};

// Lists steps in sections. An edge to an earlier section is dropped, since the queue keeps those in order.
class Playback::Cutter {
 public:
  // What the device repeats is one section, with a task for each loop in it.
  explicit Cutter(const Playback& playback, bool is_for_device = false)
      : playback_(playback), plan_(playback.plan_), is_for_device_(is_for_device) {}

  void add_steps(size_t first, size_t end) {
    for (size_t step = first; step < end; ++step) {
      add_step(step);
      const std::optional<size_t> number = playback_.loop_at(step + 1);
      if (!number) continue;
      const PlannedLoop& loop = plan_.loops[*number];
      const int64_t rounds = playback_.most_rounds(*number);
      if (is_written_out(loop, rounds)) {
        // Even with no trip, its steps pass on the order among the others.
        add_rounds(loop, std::max<int64_t>(rounds, 1));
      } else {
        is_for_device_ ? add_repetition(*number) : add_loop(*number);
      }
      step = loop.end_step - 1;
    }
  }

  void add_rounds(const PlannedLoop& loop, int64_t rounds) {
    for (int64_t round = 0; round < rounds; ++round) {
      if (const auto last = places_.find(loop.end_step - 1); round > 0 && last != places_.end())
        barrier_ = last->second;
      add_steps(loop.first_step, loop.end_step);
    }
  }

  Sections sections;
  size_t next_cut = SIZE_MAX;  // after so many steps that are not idle

 private:
  void start_section() {
    sections.emplace_back();
    places_.clear();
    barrier_.reset();
  }

  void add_step(size_t step) {
    const bool is_cut = playback_.steps_.evaluate(plan_.steps[step].when) != 0 && busy_steps_++ == next_cut;
    if (is_cut) next_cut += next_cut / 2;
    if (is_cut || sections.empty() || sections.back().loop) start_section();
    Task task;
    for (const size_t earlier : plan_.steps[step].after) {
      if (const auto found = places_.find(earlier); found != places_.end())
        task.after.push_back(found->second);
    }
    if (barrier_) task.after.push_back(*barrier_);
    places_[step] = sections.back().tasks.size();
    sections.back().tasks.push_back(std::move(task));
    sections.back().sources.push_back({step});
  }

  void add_repetition(size_t number) {
    if (sections.empty()) start_section();
    Section& section = sections.back();
    barrier_ = section.tasks.size();
    Task& task = section.tasks.emplace_back();
    while (task.after.size() < barrier_) task.after.push_back(task.after.size());
    section.sources.push_back({number, true});
  }

  void add_loop(size_t number) {
    const auto cut = [&](int64_t rounds) {
      Cutter cutter(playback_);
      cutter.add_rounds(plan_.loops[number], rounds);
      return std::move(cutter.sections);
    };
    const int64_t many = rounds_of_recording(plan_.loops[number]);
    Cutter others(playback_, true);
    others.add_repetition(number);
    sections.push_back({.loop = number,
                        .one_round = cut(1),
                        .many_rounds = cut(many > 1 ? many : 0),
                        .other_rounds = std::move(others.sections)});
  }

  const Playback& playback_;
  const StagePlan& plan_;
  bool is_for_device_;
  size_t busy_steps_ = 0;
  std::unordered_map<size_t, size_t> places_;  // of each step's last task in the last section
  std::optional<size_t> barrier_;              // the task that ended the last round
};

Playback::Playback(const StagePlan& plan, BoundSteps& steps, DeviceSpan table, Options options)
    : plan_(plan), steps_(steps), table_(table), options_(options) {
  Cutter cutter(*this);
  if (options.expects_changes) cutter.next_cut = kFirstCut;
  cutter.add_steps(0, plan.steps.size());
  sections_ = std::move(cutter.sections);
}

std::optional<size_t> Playback::loop_at(size_t step) const {
  const auto found = std::ranges::lower_bound(plan_.loops, step, {}, &PlannedLoop::first_step);
  if (found == plan_.loops.end() || found->first_step != step) return std::nullopt;
  return found - plan_.loops.begin();
}

DeviceSpan Playback::words_of(size_t loop) const {
  return {table_.address + (plan_.loops[loop].wish_slot * sizeof(int64_t)), sizeof(dgk::LoopWords)};
}

Issue Playback::repetition(size_t loop, Queue& queue) {
  Cutter cutter(*this, true);
  cutter.add_rounds(plan_.loops[loop], 1);
  refresh(cutter.sections[0], queue);
  return [words = words_of(loop), body = std::move(cutter.sections[0].tasks)](Queue& to) {
    to.repeat(words, body);
  };
}

void Playback::refresh(Section& section, Queue& queue) {
  if (section.epoch == steps_.epoch()) return;
  for (size_t task = 0; task < section.tasks.size(); ++task) {
    Source& source = section.sources[task];
    const uint64_t version = source.is_loop ? steps_.epoch() : steps_[source.number].version;
    if (version == source.version) continue;
    Issue& issue = section.tasks[task].issue =
        source.is_loop ? repetition(source.number, queue) : steps_[source.number].issue;
    // An idle task still passes on the order among the others.
    if (!issue) issue = [](Queue&) {};
    const auto* launch = issue.target<Launch>();
    if (section.recording && (launch == nullptr || !queue.amend(*section.recording, task, *launch))) {
      section.recording.reset();
      section.is_amendable = false;
    }
    source.version = version;
  }
  section.epoch = steps_.epoch();
}

void Playback::run(Queue& queue, const Guesses& guesses) { play(sections_, {queue, guesses}); }

void Playback::play(Sections& sections, const Run& run) {
  for (Section& section : sections) {
    if (section.loop) {
      play_loop(section, *section.loop, run);
      continue;
    }
    refresh(section, run.queue);
    // Recording costs more than launching once.
    const bool pays =
        (section.tasks.size() > 1 && (section.is_amendable || run.is_repeated)) || section.sources[0].is_loop;
    if (!section.recording && options_.records && pays) section.recording = run.queue.record(section.tasks);
    if (section.recording) {
      run.queue.replay(*section.recording);
    } else {
      for (const Task& task : section.tasks) task.issue(run.queue);
    }
  }
}

void Playback::play_rounds(Section& section, size_t number, int64_t rounds, const Run& run) {
  const int64_t many = rounds_of_recording(plan_.loops[number]);
  while (rounds > 0) {
    check_stop();
    const bool takes_many = many > 1 && rounds >= many;
    play(takes_many ? section.many_rounds : section.one_round, run);
    rounds -= takes_many ? many : 1;
  }
}

void Playback::play_loop(Section& section, size_t number, Run run) {
  const int64_t most = most_rounds(number);
  run.is_repeated = true;
  const auto play_some = [&](int64_t rounds) { play_rounds(section, number, rounds, run); };
  const Guess& guess = run.guesses[number];
  if (plan_.loops[number].is_counted) return play_some(most);
  if (options_.ends_on_device) {
    // A round that the device repeats takes some microseconds more than one that is queued.
    if (guess.is_trusted) play_some(std::min(most, guess.rounds) - 1);
    return play(section.other_rounds, run);
  }
  if (guess.is_trusted) return play_some(std::min(most, guess.rounds));
  // Each batch doubles the rounds, so the waits grow with their logarithm.
  for (int64_t done = 0, batch = std::max(guess.rounds, kFirstBatch);; batch = done += batch) {
    if (done + batch >= most) return play_some(most - done);
    play_some(batch - 1);
    if (!wants_more(run.queue, number, [&] { play_some(1); })) return;
  }
}

bool Playback::wants_more(Queue& queue, size_t loop, const std::function<void()>& last_round) const {
  int64_t wish = 0;
  const DeviceSpan word = {words_of(loop).address, sizeof wish};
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
    if (const Issue& issue = steps_[step].issue) {
      steps.push_back(step);
      issues.push_back(issue);
    }
    const std::optional<size_t> number = loop_at(step + 1);
    if (!steps.empty() && (number || steps.size() == most || step + 1 == end))
      visit(std::exchange(steps, {}), std::exchange(issues, {}));
    if (!number) continue;
    const PlannedLoop& loop = plan_.loops[*number];
    const auto round = [&] { walk(queue, loop.first_step, loop.end_step, most, visit); };
    for (int64_t done = 0; done < most_rounds(*number); ++done) {
      if (!wants_more(queue, *number, round) && !loop.is_counted) break;
    }
    step = loop.end_step - 1;
  }
}

}  // namespace dg::gpu
