#include "targets/gpu/execution/stage_state.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "base/switches.hpp"
#include "targets/gpu/execution/footprint.hpp"

namespace dg::gpu {
namespace {

constexpr size_t kMostInstances = 512;
constexpr size_t kWord = sizeof(int64_t);

}  // namespace

OutOfMemory over_the_limit(size_t excess) {
  return OutOfMemory() << "the memory limit is exceeded by " << excess << " bytes";
}

StageState::StageState(const CompiledStage& stage, Device& device, Queue& queue)
    : capacities(stage),
      stage_(stage),
      device_(device),
      separates_buffers_(switch_on("GPU_SEPARATE_BUFFERS")),
      records_(!switch_on("GPU_DEBUG")),
      table_(device.allocate(std::max<size_t>(plan().table_words, 1) * kWord)),
      host_symbols_(stage.host_sizes),
      last_rounds_(plan().loops.size()),
      guesses_(plan().loops.size()) {
  for (const Capacity& capacity : plan().capacities) host_symbols_.push_back(capacity.symbol);
  for (const Update& update : plan().updates) host_symbols_.push_back(update.is_in_place);
  if (plan().report) report_ = device.allocate_pinned((plan().table_words - plan().address_words()) * kWord);
  reset(queue);
}

void StageState::reset(Queue& queue) {
  queue.fill(table_.span, 0);
  ports_.clear();
  std::fill_n(report_.host, report_.span.bytes, std::byte{0});
}

size_t StageState::bytes() const {
  size_t bytes = table_.span.bytes + arena_.span.bytes;
  for (const auto& [sizes, instance] : instances_) bytes += instance.separate_bytes;
  return bytes;
}

void StageState::place_buffers(Instance& instance, const SizeValues& sizes, size_t room) {
  const MemoryPlan::Layout layout = stage_.memory.lay_out(sizes);
  if (layout.bytes > room) throw over_the_limit(layout.bytes - room);
  const bool must_grow = !separates_buffers_ && layout.bytes > arena_.span.bytes;
  if (must_grow || separates_buffers_ || instances_.size() >= kMostInstances) instances_.clear();
  if (must_grow) {
    // One that has to grow will probably grow again.
    const bool spares = arena_.span.bytes > 0 && plan().capacities.empty();
    const size_t bytes = std::min(layout.bytes + (spares ? layout.bytes / 4 : 0), room);
    arena_ = {};
    arena_ = device_.allocate(bytes);
  }
  for (const Allocation& weights : stage_.weights) instance.spans.push_back(weights.span);
  if (plan().report) instance.spans[*plan().report] = report_.span;
  for (size_t i = 0; i < stage_.arena_buffers.size(); ++i) {
    DeviceSpan span = {arena_.span.address + layout.offsets[i], layout.sizes[i]};
    if (separates_buffers_) {
      span.address =
          instance.separate.emplace_back(device_.allocate(std::max<size_t>(span.bytes, 1))).span.address;
      instance.separate_bytes += span.bytes;
    }
    instance.spans[stage_.arena_buffers[i]] = span;
  }
}

// Null if the next step is idle at these sizes: its library refused, or it stands in for one that did not.
Issue StageState::bind_unless_idle(const Instance& instance, const std::vector<Issue>& earlier,
                                   const SizeValues& sizes) const {
  const size_t number = earlier.size();
  const std::vector<Step>& steps = plan().steps;
  const Step& step = steps[number];
  if (sizes.evaluate(step.when) == 0) return nullptr;
  if (step.stands_in_for && earlier[*step.stands_in_for]) return nullptr;
  try {
    return bind_step(step, stage_.kernels[number], device_, table_.span, instance.spans, sizes);
  } catch (const DeviceError& refusal) {
    if (number + 1 == steps.size() || steps[number + 1].stands_in_for != number) throw;
    log(LogLevel::kInfo, cat("our own kernel takes over: ", refusal.what()));
    return nullptr;
  }
}

StageState::Instance StageState::make_instance(const SizeValues& sizes, size_t room) {
  // No kernel tests these, so no instance exists for sizes that fail them.
  for (const SizeCheck& check : plan().host_checks) {
    if (sizes.evaluate(check.requirement.condition) == 0) throw failure_of(check, sizes);
  }
  Instance instance;
  place_buffers(instance, sizes, room);
  std::vector<Issue> issues;
  while (issues.size() < plan().steps.size()) issues.push_back(bind_unless_idle(instance, issues, sizes));
  instance.playback = std::make_unique<Playback>(plan(), std::move(issues), sizes, table_.span);
  return instance;
}

void StageState::prepare(const SizeValues& sizes, size_t room) {
  if (arena_.span.bytes > room) {
    instances_.clear();
    arena_ = {};
  }
  host_sizes_ = sizes.evaluate(host_symbols_);
  auto found = instances_.find(host_sizes_);
  // Recording costs more than launching once, so sizes that keep changing are recorded only when they recur.
  const bool is_worth_recording = found != instances_.end() || instances_.empty();
  if (found == instances_.end()) {
    Instance made = make_instance(sizes, room);
    found = instances_.emplace(host_sizes_, std::move(made)).first;
  }
  prepared_ = &found->second;
  prepared_->is_worth_recording = is_worth_recording;
}

void StageState::start(Queue& queue, const std::vector<uint64_t>& ports, const SizeValues& sizes,
                       const Observer& observer) {
  Instance& instance = *prepared_;
  if (ports != ports_) {
    queue.upload({table_.span.address, ports.size() * kWord}, ports.data());
    ports_ = ports;
  }
  if (!observer.hear) return instance.playback->run(queue, guesses_, instance.is_worth_recording, records_);
  if (observer.times_only) return time_steps(queue, sizes, observer);
  instance.playback->walk(queue, 1, [&](std::span<const size_t> steps, std::span<const Issue> issues) {
    const Step& step = plan().steps[steps[0]];
    observer.hear(
        {step.info, queue.time([&] { issues[0](queue); }), [&] { return results_of(step, queue, sizes); }});
  });
}

// They are reported at the end, when their sizes are known.
void StageState::time_steps(Queue& queue, SizeValues sizes, const Observer& observer) const {
  std::vector<std::pair<size_t, double>> timed;
  prepared_->playback->walk(queue, SIZE_MAX,
                            [&](std::span<const size_t> steps, std::span<const Issue> issues) {
                              const std::vector<double> times = queue.time_each(issues);
                              for (size_t i = 0; i < steps.size(); ++i)
                                timed.emplace_back(steps[i], times[i]);
                            });
  const Outcome outcome(plan(), reinterpret_cast<const int64_t*>(report_.host), sizes);
  for (const auto& [number, milliseconds] : timed) {
    const Step& step = plan().steps[number];
    observer.hear(
        {step.info, milliseconds, nullptr, operations_of(step, sizes), bytes_of(plan(), step, sizes)});
  }
}

// The sizes of a map's trips are in tables of their own, so what those write is left out.
std::vector<Tensor> StageState::results_of(const Step& step, Queue& queue, SizeValues sizes) const {
  if (step.is_in_layers) return {};
  std::vector<int64_t> table(table_.span.bytes / kWord);
  queue.download(table.data(), table_.span);
  queue.wait();
  const Outcome so_far(plan(), table.data() + plan().address_words(), sizes);
  std::vector<Tensor> tensors;
  for (const BufferId id : step.writes) {
    const Buffer& buffer = plan().buffers[id];
    if (buffer.scratch || sizes.evaluate(buffer.type.count()) > sizes.evaluate(buffer.capacity)) continue;
    const Tensor& tensor = tensors.emplace_back(buffer.type.dtype, sizes.evaluate(buffer.type.shape));
    const uint64_t start =
        buffer.is_port() ? ports_[buffer.slot] : prepared_->spans[plan().memory_of(id)].address;
    queue.download(tensor.data(),
                   {start + (sizes.evaluate(buffer.offset) * size_of(tensor.dtype())), tensor.bytes()});
  }
  queue.wait();
  return tensors;
}

bool StageState::guesses_rounds() const { return std::ranges::any_of(guesses_, &Guess::is_trusted); }

// A loop is taken to be steady until two runs differ, and again once two agree.
void StageState::learn_rounds(const Outcome& outcome, const SizeValues& sizes) {
  for (size_t i = 0; i < guesses_.size(); ++i) {
    const PlannedLoop& loop = plan().loops[i];
    if (loop.is_counted || is_written_out(loop, sizes.evaluate(loop.most_rounds))) continue;
    const int64_t rounds = outcome.rounds_of(loop), last = std::exchange(last_rounds_[i], rounds);
    guesses_[i] = last == 0 || last == rounds ? Guess{rounds, true} : Guess();
  }
}

bool StageState::collect(SizeValues& sizes) {
  const Outcome outcome(plan(), reinterpret_cast<const int64_t*>(report_.host), sizes);
  outcome.throw_failure();
  const std::optional<size_t> interruption = outcome.interruption();
  if (interruption) {
    capacities.grow(sizes, *interruption);
    for (size_t i = 0; i < guesses_.size(); ++i) guesses_[i] = {2 * outcome.rounds_of(plan().loops[i])};
  } else {
    learn_rounds(outcome, sizes);
    found_sizes_.clear();
    for (const DataSize& size : plan().sizes) found_sizes_.push_back(sizes.evaluate(size.symbol));
  }
  std::fill_n(report_.host, report_.span.bytes, std::byte{0});
  return !interruption;
}

std::vector<SizeReport> StageState::found_sizes() const {
  SizeValues host;
  for (size_t i = 0; i < host_sizes_.size(); ++i) host.bind(host_symbols_[i], host_sizes_[i]);
  std::vector<SizeReport> reports;
  for (size_t i = 0; i < found_sizes_.size(); ++i) {
    const DataSize& size = plan().sizes[i];
    if (!size.place.empty()) reports.push_back({size.place, found_sizes_[i], host.evaluate(size.bound)});
  }
  return reports;
}

}  // namespace dg::gpu
