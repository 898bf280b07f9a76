#include "targets/gpu/solvers/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/hash.hpp"
#include "ir/edit.hpp"

namespace dg::gpu {
namespace {

// Uniform in [-scale, scale). The values repeat after a prime count, which no stride is likely to match.
Tensor seeded_tensor(DType dtype, const Extents& extents, uint64_t seed, double scale) {
  constexpr int64_t kPeriod = 16381;
  Tensor tensor(dtype, extents);
  for (int64_t i = 0; i < std::min(kPeriod, tensor.count()); ++i) {
    const std::array<uint64_t, 2> key = {seed, static_cast<uint64_t>(i)};
    const auto bits = static_cast<int64_t>(hash_bytes(key.data(), sizeof key));
    is_float(dtype) ? tensor.set_float(i, static_cast<double>(bits) * 0x1p-63 * scale)
                    : tensor.set_int(i, bits);
  }
  for (size_t filled = kPeriod * size_of(dtype); filled < tensor.bytes(); filled *= 2) {
    std::memcpy(tensor.data() + filled, tensor.data(), std::min(filled, tensor.bytes() - filled));
  }
  return tensor;
}

Allocation allocate_bytes(Device& device, size_t bytes) {
  return device.allocate(std::max<size_t>(bytes, 1));
}

Allocation uploaded(const Tensor& tensor, Device& device, Queue& queue) {
  Allocation allocation = allocate_bytes(device, tensor.bytes());
  queue.upload({allocation.span.address, tensor.bytes()}, tensor.data());
  return allocation;
}

}  // namespace

SeededProblem::SeededProblem(Problem problem) : problem_(std::move(problem)) {
  if (problem_.weights) problem_.weights = input(1);
  if (problem_.bias) problem_.bias = input(2);
}

Tensor SeededProblem::input(size_t position) const {
  const TensorType& type = problem_.instruction->inputs[position].type();
  const double scale = position == 1 ? 3 / std::sqrt(problem_.typically(problem_.depth())) : 1;
  return seeded_tensor(type.dtype, problem_.typical.evaluate(type.shape), position, scale);
}

StagePlan SeededProblem::plan(const Option& option, const Architecture& architecture) {
  const Instruction& instruction = *problem_.instruction;
  const Stage stage = {Module(), used_symbols(instruction)};
  PlanBuilder plan(stage, architecture);
  plan.enter(instruction);
  std::vector<BufferId> inputs;
  for (const Value& input : instruction.inputs) inputs.push_back(plan.add_arena(input.type()));
  option.lower(plan, problem_, {instruction, inputs, plan.add_arena(instruction.types[0])}, repacked_);
  return std::move(plan).finish();
}

Bench::Bench(const SeededProblem& seeded, Device& device)
    : problem(seeded.problem()), device(device), queue(device.make_queue()) {
  for (size_t i = 0; i < problem.instruction->inputs.size(); ++i) {
    operands.push_back(uploaded(seeded.input(i), device, *queue));
  }
  operands.push_back(
      allocate_bytes(device, problem.typical.evaluate(problem.results()) * size_of(problem.result_dtype)));
}

Trial::Trial(Bench& bench, const StagePlan& plan, std::span<const std::string> code)
    : bench_(bench),
      table_(allocate_bytes(bench.device, plan.table_words * sizeof(int64_t))),
      buffers_(bench.operands) {
  bench.queue->fill(table_.span, 0);
  while (buffers_.size() < plan.buffers.size()) buffers_.push_back(allocate(plan.buffers[buffers_.size()]));
  std::vector<DeviceSpan> spans;
  for (const Allocation& buffer : buffers_) spans.push_back(buffer.span);
  auto next_code = code.begin();
  for (const Step& step : plan.steps) {
    const auto* work = std::get_if<KernelWork>(&step.work);
    steps_.push_back(bind_step(step,
                               work != nullptr ? bench.device.load(*next_code++, work->source.name) : nullptr,
                               bench.device, table_.span, spans, bench.problem.typical));
  }
}

Tensor Trial::result(uint8_t scratch_byte) {
  const Problem& problem = bench_.problem;
  Queue& queue = *bench_.queue;
  const DeviceSpan span = bench_.operands.back().span;
  queue.fill(span, 0xff);
  for (const DeviceSpan& scratch : scratch_) queue.fill(scratch, scratch_byte);
  for (const Issue& step : steps_) step(queue);
  Tensor result(problem.result_dtype, {problem.typical.evaluate(problem.results())});
  queue.download(result.data(), {span.address, result.bytes()});
  queue.wait();
  return result;
}

double Trial::microseconds(int repeats) {
  constexpr int kReplays = 4;
  Queue& queue = *bench_.queue;
  std::vector<Task> tasks;
  for (size_t i = 0; i < repeats * steps_.size(); ++i) {
    tasks.push_back({steps_[i % steps_.size()], i == 0 ? std::vector<size_t>() : std::vector{i - 1}});
  }
  const std::unique_ptr<Recording> recording = queue.record(std::move(tasks));
  double best = std::numeric_limits<double>::infinity();
  for (int i = 0; i < kReplays; ++i) best = std::min(best, queue.time([&] { queue.replay(*recording); }));
  return 1000 * best / repeats;
}

Allocation Trial::allocate(const Buffer& buffer) {
  if (buffer.kind == Buffer::Kind::kWeights) return uploaded(buffer.weights, bench_.device, *bench_.queue);
  const size_t bytes = bench_.problem.typical.evaluate(buffer.capacity) * size_of(buffer.type.dtype);
  Allocation allocation = allocate_bytes(bench_.device, bytes);
  scratch_.push_back(allocation.span);
  return allocation;
}

}  // namespace dg::gpu
