#include "targets/gpu/solvers/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/hash.hpp"
#include "ir/edit.hpp"

namespace dg::gpu {
namespace {

// Multiples of scale / steps in [-scale, scale), or integers below `steps`, or any if that is 0.
// The values repeat after a prime count, which no stride is likely to match.
Tensor seeded_tensor(DType dtype, const Extents& extents, uint64_t seed, double scale, int64_t steps) {
  constexpr int64_t kPeriod = 16381;
  Tensor tensor(dtype, extents);
  for (int64_t i = 0; i < std::min(kPeriod, tensor.count()); ++i) {
    const std::array<uint64_t, 2> key = {seed, static_cast<uint64_t>(i)};
    const auto bits = static_cast<int64_t>(hash_bytes(key.data(), sizeof key));
    const auto count = static_cast<double>(steps);
    is_float(dtype)
        ? tensor.set_float(i, std::floor(static_cast<double>(bits) * 0x1p-63 * count) / count * scale)
        : tensor.set_int(i, steps == 0 ? bits : static_cast<int64_t>(static_cast<uint64_t>(bits) % steps));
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

SeededProblem::SeededProblem(Problem problem, bool tf32) : problem_(std::move(problem)), tf32_(tf32) {
  if (problem_.weights) problem_.weights = values_for(view_of(problem_.instruction->inputs[1]).source);
  if (problem_.bias) problem_.bias = values_for(problem_.bias_source);
}

Tensor SeededProblem::values_for(Value source) const {
  const Extents extents = problem_.typical.evaluate(source.shape());
  if (problem_.row_groups && source == problem_.row_groups->ends) {
    Extents ends(problem_.row_groups->count);
    for (int64_t i = 0; i < std::ssize(ends); ++i)
      ends[i] = problem_.typical.evaluate(problem_.batch) * (i + 1) / std::ssize(ends);
    return Tensor::from_ints(DType::kI64, extents, ends);
  }
  const uint64_t seed = std::ranges::find(problem_.fusion->modules[0].instructions, source.instruction,
                                          &std::unique_ptr<Instruction>::get) -
                        problem_.fusion->modules[0].instructions.begin();
  const bool is_weights = source == view_of(problem_.instruction->inputs[1]).source;
  if (!is_float(source.dtype()))
    return seeded_tensor(source.dtype(), extents, seed, 1, is_weights || source == problem_.x.source ? 0 : 2);
  if (is_weights) {
    const double scale =
        problem_.attention
            ? 1
            : std::exp2(std::round(std::log2(3 / std::sqrt(problem_.typically(problem_.depth())))));
    return seeded_tensor(source.dtype(), extents, seed, scale, 8);
  }
  // More bits than a matrix unit would keep of an f32.
  const bool is_exact = problem_.dtype == DType::kF32 && !tf32_;
  return seeded_tensor(source.dtype(), extents, seed, 1, is_exact && source == problem_.x.source ? 4096 : 32);
}

StagePlan SeededProblem::plan(const Option& option, const Architecture& architecture) {
  const Instruction& fusion = *problem_.fusion;
  const Stage stage = {Module(), used_symbols(fusion)};
  PlanBuilder plan(stage, architecture);
  Bindings bindings;
  for (const Value& parameter : fusion.modules[0].parameters)
    bindings.stored[parameter] = plan.add_arena(parameter.type());
  option.lower(plan, problem_, {fusion, bindings, plan.add_arena(fusion.types[0])}, repacked_);
  return std::move(plan).finish();
}

Bench::Bench(const SeededProblem& seeded, Device& device)
    : problem(seeded.problem()), device(device), queue(device.make_queue()) {
  for (const Value& parameter : problem.fusion->modules[0].parameters)
    operands.push_back(uploaded(seeded.values_for(parameter), device, *queue));
  const Value result = problem.epilogue.result;
  operands.push_back(
      allocate_bytes(device, problem.typical.evaluate(result.count()) * size_of(result.dtype())));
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
    const auto kernel = work != nullptr ? bench.device.load(*next_code++, work->source.name) : nullptr;
    SizeEvaluator sizes(bench.problem.typical);
    if (sizes(step.when) != 0)
      steps_.push_back(bind_step(step, kernel, bench.device, table_.span, spans, sizes));
  }
}

Tensor Trial::result(uint8_t scratch_byte) {
  const Problem& problem = bench_.problem;
  Queue& queue = *bench_.queue;
  const DeviceSpan span = bench_.operands.back().span;
  queue.fill(span, 0xff);
  for (const DeviceSpan& scratch : scratch_) queue.fill(scratch, scratch_byte);
  for (const Issue& step : steps_) step(queue);
  Tensor result(problem.result_dtype(), {problem.typical.evaluate(problem.epilogue.result.count())});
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
  const size_t bytes = bench_.problem.typical.evaluate(buffer.capacity) * size_of(buffer.type.dtype);
  Allocation allocation = allocate_bytes(bench_.device, bytes);
  if (buffer.kind == Buffer::Kind::kWeights) {
    bench_.queue->upload({allocation.span.address, buffer.weights.bytes()}, buffer.weights.data());
  } else {
    scratch_.push_back(allocation.span);
  }
  return allocation;
}

}  // namespace dg::gpu
