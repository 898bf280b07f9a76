// Convolutions and products by our own kernels, which read the input where it lies and the weights in panels.
// One packed copy serves every size of input, nothing is generated for a new size, and threads can share out
// the filters as well as the rows.

#include <algorithm>
#include <array>
#include <utility>

#include "base/threads.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/sources.hpp"
#include "targets/cpu/codes.hpp"
#include "targets/cpu/contraction.hpp"
#include "targets/cpu/integers.hpp"
#include "targets/cpu/windows.hpp"

namespace dg::cpu {
namespace {

Filters filters_of(const Instruction& instruction, const Extents& weights) {
  const auto rank = static_cast<int64_t>(weights.size());
  const auto* conv = instruction.as<op::Conv>();
  if (conv == nullptr) {
    if (const auto* coded = instruction.inputs[1].as<op::Dequantize>())
      return {weights[0], weights[1] * 8 / coded->bits, true};
    const bool are_rows = instruction.as<op::MatMul>()->transposed_b;
    return {weights[rank - (are_rows ? 2 : 1)], weights[rank - (are_rows ? 1 : 2)], are_rows};
  }
  // Neighbouring taps are neighbours in the input too, unless other groups or gaps lie between.
  const int64_t split = rank - (conv->groups == 1 && conv->window.dilations.back() == 1 ? 2 : 1);
  return {weights[0], product(weights, split), true, product(weights, 1, split), conv->groups};
}

Windows windows_of(const Instruction& instruction, const Filters& filters, Step step, const Operands& run) {
  const auto* conv = instruction.as<op::Conv>();
  if (conv == nullptr) return {filters, width_of(step), run.sums.count() / filters.count};
  return {filters,
          width_of(step),
          conv->window,
          run.frame.sizes.evaluate(conv->window.pads),
          run.inputs[0].extents(),
          run.inputs[1].extents(),
          run.sums.extents()};
}

// Computes the sums of some rows for a range of panels, of one matrix of a batch.
using MultiplyRows = std::function<void(const Rows&, int64_t matrix, int64_t first_panel, int64_t end_panel)>;

struct Work {
  Filters filters;
  int64_t matrices;
  int64_t panels;  // of each
  RowBlock empty;
  MultiplyRows multiply_rows;
};

// A recurrent cell reads the same weights in each trip. If they overflow the cache, their last part is still
// there, so every other trip starts from that end.
bool goes_backwards(const Tensor& weights) {
  thread_local const std::byte* latest = nullptr;
  thread_local bool backwards = false;
  backwards = std::exchange(latest, weights.data()) == weights.data() && !backwards;
  return backwards;
}

int64_t cost_of(const Filters& filters, int64_t rows, int64_t columns) {
  // Fewer wait for their weights, and take as long as this many.
  constexpr int64_t kLeastCostlyRows = 8;
  return std::max(rows, kLeastCostlyRows) * columns * (32 + (filters.stretches * filters.length)) / 32;
}

// In blocks of rows that stay in the cache and repay a reading of the weights.
void multiply_blocks(const Work& work, const Operands& run) {
  constexpr int64_t kBlockRows = 96;
  const Filters& filters = work.filters;
  const int64_t threads = thread_count();
  const int64_t rows = run.sums.count() / filters.count / work.matrices;
  int64_t each = std::max<int64_t>((rows + (kBlockRows / 2)) / kBlockRows, 1);
  // With few blocks the threads share out the columns, so that none reads all the weights. Their sums then
  // change hands for the epilogue, which is worse if those are the larger.
  const bool by_columns = each * work.matrices < 2 * threads && threads > 1 && work.panels > 1 &&
                          (work.matrices > 1 || run.inputs[1].bytes() > run.sums.bytes());
  const int64_t across = by_columns ? work.panels : 1;
  if (work.matrices == 1)
    each = std::min(rows,
                    by_columns ? std::max(each, threads / across) : (each + threads - 1) / threads * threads);
  const int64_t items = work.matrices * each * across;
  const auto start_of = [&](int64_t block) { return rows * block / each; };
  const int64_t cost = cost_of(filters, rows / each, filters.count / across);
  parallel_for(items, cost, [&](int64_t begin, int64_t stop) {
    const Finish finish = by_columns ? Finish() : run.finisher(Operands::kHasBias);
    const bool backwards = rows <= kFewRows && stop - begin == items && goes_backwards(run.inputs[1]);
    RowBlock block = work.empty;
    for (int64_t turn = begin / across; turn * across < stop; ++turn) {
      const int64_t number = backwards ? (items / across) - 1 - turn : turn;
      const int64_t first_panel = std::max<int64_t>(begin - (number * across), 0);
      const int64_t end_panel = by_columns ? std::min(stop - (number * across), across) : work.panels;
      std::array<Rows, 2> lists = block.locate(start_of(number), start_of(number + 1));
      for (Rows& list : lists) list.are_few = rows <= kFewRows;
      // The second list finds the weights in the cache.
      const int64_t together = lists[1].offsets.empty() && !backwards ? work.panels : 1;
      for (int64_t next = first_panel; next < end_panel; next += together) {
        const int64_t panel = backwards ? end_panel - 1 - next : next;
        for (const Rows& list : lists) {
          if (!list.offsets.empty())
            work.multiply_rows(list, number / each, panel, std::min(panel + together, end_panel));
        }
      }
      if (finish) finish(start_of(number), start_of(number + 1) - start_of(number));
    }
  });
  if (by_columns) run.finish(0, rows * work.matrices, Operands::kHasBias);
}

// Each has an entry for each matrix of a batch, or none if the weights do not fit.
struct Packings {
  Packing<std::vector<Panels>> reals;
  Packing<std::vector<IntegerWeights>> pairs, quads;
};

std::shared_ptr<const std::vector<Panels>> real_panels(const Instruction& instruction, const Tensor& weights,
                                                       Packings& packings) {
  return packings.reals.get(instruction, [&] {
    const Filters filters = filters_of(instruction, weights.extents());
    std::vector<Panels> batch;
    if (reads_codes(instruction)) return std::vector{Panels(codes_of(*instruction.inputs[1].instruction))};
    for (int64_t at = 0; at < weights.count(); at += filters.count * filters.stretches * filters.length)
      batch.emplace_back(filters, Step::kReal, weights.data<float>() + at);
    return batch;
  });
}

bool multiply_reals(const Instruction& instruction, Packings& packings, const Operands& run) {
  const Filters filters = filters_of(instruction, run.inputs[1].extents());
  const auto batch = real_panels(instruction, run.inputs[1], packings);
  const Windows windows = windows_of(instruction, filters, Step::kReal, run);
  const auto multiply_rows = [&](const Rows& rows, int64_t matrix, int64_t first, int64_t end) {
    (*batch)[matrix].multiply(rows, first, end, run.bias(), run.sums.data());
  };
  multiply_blocks({filters,
                   std::ssize(*batch),
                   batch->front().count(),
                   {windows, run.inputs[0].data(), {}},
                   multiply_rows},
                  run);
  return true;
}

std::vector<IntegerWeights> pack_batch(const Tensor& weights, const Filters& filters, Step step) {
  std::vector<IntegerWeights> batch;
  for (int64_t at = 0; at < weights.count(); at += filters.count * filters.stretches * filters.length) {
    std::optional<IntegerWeights> packed = IntegerWeights::pack(filters, step, weights, at);
    if (!packed) return {};
    batch.push_back(std::move(*packed));
  }
  return batch;
}

bool multiply_integers(const Instruction& instruction, Packings& packings, const Operands& run) {
  const Filters filters = filters_of(instruction, run.inputs[1].extents());
  const auto* conv = instruction.as<op::Conv>();
  const bool has_quads = panel_kernels().multiply.back() != nullptr && !filters.is_depthwise();
  for (const Step step : {Step::kQuad, Step::kPair}) {
    if (step == Step::kQuad && !has_quads) continue;
    const std::optional<IntegerInput> x =
        IntegerInput::narrow(run.inputs[0], conv != nullptr ? conv->fill : 0, step);
    if (!x) continue;
    const auto batch = (step == Step::kQuad ? packings.quads : packings.pairs).get(instruction, [&] {
      return pack_batch(run.inputs[1], filters, step);
    });
    if (batch->empty()) continue;
    const Windows windows = windows_of(instruction, filters, step, run);
    std::vector<std::vector<uint32_t>> biases;
    for (const IntegerWeights& weights : *batch) biases.push_back(weights.bias_for(*x, run.bias()));
    const auto multiply_rows = [&](const Rows& rows, int64_t matrix, int64_t first, int64_t end) {
      (*batch)[matrix].panels().multiply(rows, first, end, biases[matrix].data(), run.sums.data());
      (*batch)[matrix].correct(rows, first, end, run.sums.data<uint32_t>());
    };
    multiply_blocks({filters,
                     std::ssize(*batch),
                     batch->front().panels().count(),
                     {windows, x->elements.data(), x->padding},
                     multiply_rows},
                    run);
    return true;
  }
  return false;
}

}  // namespace

Method direct_method(const Instruction& instruction, PreparedWeights& prepared) {
  const Tensor* weights = constant_weights(instruction);
  const Filters filters = weights != nullptr ? filters_of(instruction, weights->extents()) : Filters();
  std::string form = cat("panels ", filters.groups, ' ', filters.length, ' ', filters.are_rows);
  if (reads_codes(instruction)) {
    for (const Value& part : instruction.inputs[1].instruction->inputs) {
      const Tensor& values = part.as<op::Constant>()->value;
      form += cat(' ', reinterpret_cast<uintptr_t>(values.data()), values.extents());
    }
  }
  const std::shared_ptr<Packings> packings = packing_for<Packings>(instruction, form, prepared);
  const bool is_real = instruction.inputs[0].dtype() == DType::kF32;
  Method method = {"panels", [&instruction, packings, is_real](const Operands& run) {
                     return run.inputs[1].count() > 0 &&
                            (is_real ? multiply_reals : multiply_integers)(instruction, *packings, run);
                   }};
  if (!is_real || weights == nullptr || instruction.as<op::MatMul>() == nullptr) return method;
  method.multiply_rows = [=, &instruction](const float* a, int64_t rows, const void* bias, float* sums) {
    const auto batch = real_panels(instruction, *weights, *packings);
    const int64_t each = rows / std::ssize(*batch);
    const bool backwards = each <= kFewRows && goes_backwards(*weights);
    const int64_t panels = batch->front().count();
    const auto multiply_panels = [&](int64_t first, int64_t end) {
      for (int64_t i = 0; i < std::ssize(*batch); ++i) {
        (*batch)[i].multiply(a + (i * each * filters.length), each, bias, sums + (i * each * filters.count),
                             first, end, backwards);
      }
    };
    parallel_for(panels, std::ssize(*batch) * cost_of(filters, each, filters.count / panels),
                 std::cref(multiply_panels));
  };
  return method;
}

}  // namespace dg::cpu
