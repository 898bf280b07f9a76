#include "targets/gpu/execution/stage_state.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/switches.hpp"
#include "ir/faults.hpp"

namespace dg::gpu {
namespace {

constexpr size_t kMostInstances = 512;
constexpr size_t kNever = SIZE_MAX;
constexpr size_t kWord = sizeof(int64_t);

RunError failure_of(const SizeCheck& check, const SizeValues& sizes) {
  return RunError() << check.place << ": " << describe(check.requirement, &sizes);
}

RunError failure_of(const FaultSite& site, int64_t distance, const SizeValues& sizes) {
  if (site.kind == FaultSite::Kind::kDivision) return division_fault(site.place);
  const auto index =
      static_cast<int64_t>(static_cast<uint64_t>(kUnbounded) - static_cast<uint64_t>(distance));
  return index_fault(site.place, index, sizes.evaluate(site.size), site.kind == FaultSite::Kind::kIndex);
}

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
      host_symbols_(stage.host_sizes) {
  for (const Capacity& capacity : plan().capacities) host_symbols_.push_back(capacity.symbol);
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

// Null if the step is idle at these sizes.
Issue StageState::bind_unless_idle(size_t number, const Instance& instance, const SizeValues& sizes) const {
  const std::vector<Step>& steps = plan().steps;
  const Step& step = steps[number];
  if (sizes.evaluate(step.when) == 0) return nullptr;
  if (step.stands_in_for && !instance.is_idle[*step.stands_in_for]) return nullptr;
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
  for (size_t step = 0; step < plan().steps.size(); ++step) {
    Issue issue = bind_unless_idle(step, instance, sizes);
    instance.is_idle.push_back(!issue);
    // An idle task still passes on the order among the others.
    if (!issue) issue = [](Queue&) {};
    instance.tasks.push_back({std::move(issue), plan().steps[step].after});
  }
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
  prepared_->is_worth_recording = is_worth_recording && records_ && prepared_->tasks.size() > 1;
}

void StageState::start(Queue& queue, const std::vector<uint64_t>& ports, const SizeValues& sizes,
                       const std::function<void(const StepReport&)>& observer) {
  Instance& instance = *prepared_;
  if (ports != ports_) {
    queue.upload({table_.span.address, ports.size() * kWord}, ports.data());
    ports_ = ports;
  }
  if (observer) return run_observed(queue, instance, sizes, observer);
  if (!instance.recording && instance.is_worth_recording) instance.recording = queue.record(instance.tasks);
  if (instance.recording) return queue.replay(*instance.recording);
  for (const Task& task : instance.tasks) task.issue(queue);
}

void StageState::run_observed(Queue& queue, const Instance& instance, SizeValues sizes,
                              const std::function<void(const StepReport&)>& observer) const {
  for (size_t number = 0; number < instance.tasks.size(); ++number) {
    if (instance.is_idle[number]) continue;
    const Step& step = plan().steps[number];
    const auto results = [&] {
      std::vector<int64_t> table(table_.span.bytes / kWord);
      queue.download(table.data(), table_.span);
      queue.wait();
      bind_sizes(table.data() + plan().address_words(), sizes);
      std::vector<Tensor> tensors;
      for (const BufferId id : step.writes) {
        const Buffer& buffer = plan().buffers[id];
        if (buffer.scratch) continue;
        const Tensor& tensor = tensors.emplace_back(buffer.type.dtype, sizes.evaluate(buffer.type.shape));
        if (tensor.count() == 0 || tensor.count() > sizes.evaluate(buffer.capacity)) continue;
        queue.download(tensor.data(),
                       {buffer.is_port() ? ports_[buffer.slot] : instance.spans[id].address, tensor.bytes()});
      }
      queue.wait();
      return tensors;
    };
    observer({step.info, queue.time([&] { instance.tasks[number].issue(queue); }), results});
  }
}

// A kernel that a branch or a check skipped leaves its symbol 0.
void StageState::bind_sizes(const int64_t* words, SizeValues& sizes) const {
  for (const DataSize& size : plan().sizes) {
    const Interval range = size.symbol.interval();
    sizes.bind(size.symbol, std::clamp(words[size.slot - plan().address_words()], range.min, range.max));
  }
}

size_t StageState::first_overflow(const SizeValues& sizes) const {
  size_t order = kNever;
  for (const Capacity& capacity : plan().capacities) {
    if (capacity.order < order && sizes.evaluate(capacity.size) > sizes.evaluate(capacity.symbol))
      order = capacity.order;
  }
  return order;
}

bool StageState::was_found_by(size_t order, const Dim& size) const {
  const std::vector<Dim> symbols = size.symbols();
  return std::ranges::none_of(plan().sizes, [&](const DataSize& found) {
    return found.order > order && std::ranges::count(symbols, found.symbol) > 0;
  });
}

bool StageState::collect(SizeValues& sizes) {
  auto* words = reinterpret_cast<int64_t*>(report_.host);
  bind_sizes(words, sizes);
  const size_t overflow = first_overflow(sizes);
  const FaultSite* fault = nullptr;
  for (const FaultSite& site : plan().faults) {
    if (words[site.slot - plan().address_words()] != 0 &&
        site.order < (fault != nullptr ? fault->order : overflow))
      fault = &site;
  }
  for (const SizeCheck& check : plan().data_checks) {
    if (fault != nullptr && fault->order < check.order) break;
    // A size that is to be refused should not get memory first. Those after it were never found.
    if (check.order > overflow && !was_found_by(overflow, check.requirement.condition)) continue;
    if (sizes.evaluate(check.requirement.condition) == 0) throw failure_of(check, sizes);
  }
  if (fault != nullptr) throw failure_of(*fault, words[fault->slot + 1 - plan().address_words()], sizes);
  std::fill_n(report_.host, report_.span.bytes, std::byte{0});
  if (overflow != kNever) {
    capacities.grow(sizes);
    return false;
  }
  found_sizes_.clear();
  for (const DataSize& size : plan().sizes) found_sizes_.push_back(sizes.evaluate(size.symbol));
  return true;
}

std::vector<SizeReport> StageState::found_sizes() const {
  SizeValues host;
  for (size_t i = 0; i < host_sizes_.size(); ++i) host.bind(host_symbols_[i], host_sizes_[i]);
  std::vector<SizeReport> reports;
  for (size_t i = 0; i < found_sizes_.size(); ++i)
    reports.push_back({plan().sizes[i].place, found_sizes_[i], host.evaluate(plan().sizes[i].bound)});
  return reports;
}

}  // namespace dg::gpu
