#include "targets/gpu/execution/stage_state.hpp"

#include <algorithm>
#include <utility>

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
      options_{!switch_on("GPU_DEBUG"), loops_end_on_device(&device, device.compiler()->architecture())},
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
  for (const auto& [sizes, instance] : own_instances_) bytes += instance->separate_bytes;
  return bytes;
}

void StageState::forget_instances() {
  own_instances_.clear();
  shared_instances_.clear();
  uses_.clear();
}

// Amending a recording costs far less than making one, so sizes get their own only if they keep recurring.
bool StageState::deserves_own_instance() {
  constexpr int kUsesInARow = 3, kUses = 32;
  constexpr size_t kMostCounted = 64;  // a recording holds memory of the driver's
  if (uses_.size() > kMostCounted) uses_.clear();
  return (own_instances_.empty() && shared_instances_.empty()) || separates_buffers_ ||
         uses_in_a_row_ >= kUsesInARow ||
         (own_instances_.size() < kMostCounted && ++uses_[host_sizes_] >= kUses);
}

// What must agree for one Playback to serve several sizes.
Extents StageState::form_at(const SizeValues& sizes) const {
  SizeEvaluator evaluate(sizes);
  Extents form;
  for (const Step& step : plan().steps) form.push_back(evaluate(step.when));
  for (const PlannedLoop& loop : plan().loops) {
    const int64_t rounds = evaluate(loop.most_rounds);
    form.push_back(is_written_out(loop, rounds) ? rounds : -1);
  }
  return form;
}

// Buffers that have outgrown their places will probably grow again, and each move changes their steps.
MemoryPlan::Layout StageState::layout_with_room(const std::vector<size_t>& needs,
                                                std::vector<size_t> before) const {
  if (before.empty()) return stage_.memory.lay_out(needs);
  for (size_t i = 0; i < needs.size(); ++i) {
    if (needs[i] > before[i]) before[i] = needs[i] + (needs[i] / 4);
  }
  return stage_.memory.lay_out(std::move(before));
}

void StageState::place(Instance& instance, const SizeValues& sizes, size_t room, bool is_shared) {
  const std::vector<size_t> needs = stage_.memory.needs(sizes);
  MemoryPlan::Layout& layout = instance.layout;
  if (!std::ranges::equal(needs, layout.sizes, std::less_equal())) {
    layout = layout_with_room(needs, layout.sizes);
    // A capacity has room to spare already.
    const size_t most = plan().capacities.empty() ? room : arena_.span.bytes;
    if (layout.bytes > most && layout.sizes != needs) layout = stage_.memory.lay_out(needs);
  }
  if (layout.bytes > room) throw over_the_limit(layout.bytes - room);
  const bool must_grow = !separates_buffers_ && layout.bytes > arena_.span.bytes;
  if (must_grow || separates_buffers_ || own_instances_.size() + shared_instances_.size() >= kMostInstances)
    forget_instances();
  if (must_grow) {
    const bool spares = is_shared && layout.sizes == needs && plan().capacities.empty();
    const size_t bytes = std::min(layout.bytes + (spares ? layout.bytes / 4 : 0), room);
    arena_ = {};
    arena_ = device_.allocate(bytes);
  }
  std::vector<DeviceSpan> spans;
  for (const Allocation& weights : stage_.weights) spans.push_back(weights.span);
  if (plan().report) spans[*plan().report] = report_.span;
  for (size_t i = 0; i < stage_.arena_buffers.size(); ++i) {
    DeviceSpan span = {arena_.span.address + layout.offsets[i], layout.sizes[i]};
    if (separates_buffers_) {
      span.address =
          instance.separate.emplace_back(device_.allocate(std::max<size_t>(span.bytes, 1))).span.address;
      instance.separate_bytes += span.bytes;
    }
    spans[stage_.arena_buffers[i]] = span;
  }
  instance.steps.aim(sizes, std::move(spans));
  instance.host_sizes = host_sizes_;
}

void StageState::prepare(const SizeValues& sizes, size_t room) {
  if (arena_.span.bytes > room) {
    forget_instances();
    arena_ = {};
  }
  SizeEvaluator evaluate(sizes);
  const Extents before = std::exchange(host_sizes_, evaluate(host_symbols_));
  uses_in_a_row_ = before == host_sizes_ ? uses_in_a_row_ + 1 : 1;
  if (const auto found = own_instances_.find(host_sizes_); found != own_instances_.end()) {
    prepared_ = found->second.get();
    return;
  }
  // No kernel tests these.
  for (const SizeCheck& check : plan().host_checks) {
    if (evaluate(check.requirement.condition) == 0) throw failure_of(check, sizes);
  }
  const bool is_shared = !deserves_own_instance();
  Instances& instances = is_shared ? shared_instances_ : own_instances_;
  const Extents key = is_shared ? form_at(sizes) : host_sizes_;
  // Placing it may make the others be forgotten.
  auto known = instances.extract(key);
  auto instance =
      known ? std::move(known.mapped()) : std::make_unique<Instance>(stage_, device_, table_.span);
  if (!known || instance->host_sizes != host_sizes_) place(*instance, sizes, room, is_shared);
  if (!known) {
    Playback::Options options = options_;
    options.expects_changes = is_shared;
    instance->playback = std::make_unique<Playback>(plan(), instance->steps, table_.span, options);
  }
  prepared_ = (instances[key] = std::move(instance)).get();
}

void StageState::stop_loops(Queue& other_queue) const {
  for (const PlannedLoop& loop : plan().loops)
    other_queue.fill({table_.span.address + (loop.wish_slot * kWord) + offsetof(dgk::LoopWords, stop), kWord},
                     1);
  other_queue.wait();
}

void StageState::start(Queue& queue, const std::vector<uint64_t>& ports, const SizeValues& sizes,
                       const Observer& observer) {
  Instance& instance = *prepared_;
  if (ports != ports_) {
    queue.upload({table_.span.address, ports.size() * kWord}, ports.data());
    ports_ = ports;
  }
  if (!observer.hear) return instance.playback->run(queue, guesses_);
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
        buffer.is_port() ? ports_[buffer.slot] : prepared_->steps.spans()[plan().memory_of(id)].address;
    queue.download(tensor.data(),
                   {start + (sizes.evaluate(buffer.offset) * size_of(tensor.dtype())), tensor.bytes()});
  }
  queue.wait();
  return tensors;
}

bool StageState::guesses_rounds() const {
  return !options_.ends_on_device && std::ranges::any_of(guesses_, &Guess::is_trusted);
}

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
  for (const PlannedLoop& loop : plan().loops) repeated_launches_ += outcome.words_of(loop).launches;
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
