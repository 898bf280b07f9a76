// Convolutions and products by our own kernels, which read the input where it lies and the weights in panels.
// One packed copy serves every size of input, nothing is generated for a new size, and threads can share out
// the filters as well as the rows.

#include <algorithm>
#include <array>

#include "targets/cpu/contraction.hpp"
#include "targets/cpu/integers.hpp"
#include "targets/cpu/threads.hpp"
#include "targets/cpu/windows.hpp"

namespace dg::cpu {
namespace {

Filters filters_of(const Instruction& instruction, const Extents& weights) {
  const auto rank = static_cast<int64_t>(weights.size());
  const auto* conv = instruction.as<op::Conv>();
  if (conv == nullptr) {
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

// Computes the sums of some rows for a range of panels.
using MultiplyRows = std::function<void(const Rows&, int64_t, int64_t)>;

// The rows from `first` to `end` of the sums, in blocks that stay in the cache and repay a reading of the
// weights.
void multiply_blocks(const RowBlock& empty, const Filters& filters, int64_t panels, int64_t first,
                     int64_t end, const MultiplyRows& multiply_rows, const Operands& run) {
  constexpr int64_t kBlockRows = 96;
  const int64_t threads = thread_count();
  const int64_t rows = end - first;
  int64_t blocks = std::max<int64_t>((rows + (kBlockRows / 2)) / kBlockRows, 1);
  // With few rows the threads share out the columns, so that none reads all the weights.
  const bool by_columns = blocks < 2 * threads && threads > 1 && panels > 1;
  const int64_t across = by_columns ? panels : 1;
  blocks = by_columns ? std::max(blocks, threads / panels) : (blocks + threads - 1) / threads * threads;
  blocks = std::min(blocks, rows);
  const auto start_of = [&](int64_t block) { return first + (rows * block / blocks); };
  // Few rows wait for their weights as long as eight take.
  const int64_t cost = std::max<int64_t>(rows / blocks, 8) * (filters.count / across) *
                       (32 + (filters.stretches * filters.length)) / 32;
  parallel_for(blocks * across, cost, [&](int64_t begin, int64_t stop) {
    const Finish finish = by_columns ? Finish() : run.finisher(Operands::kHasBias);
    RowBlock block = empty;
    for (int64_t number = begin / across; number * across < stop; ++number) {
      const int64_t first_panel = std::max<int64_t>(begin - (number * across), 0);
      const int64_t end_panel = by_columns ? std::min(stop - (number * across), panels) : panels;
      const std::array<Rows, 2> lists = block.locate(start_of(number), start_of(number + 1));
      // The second list finds the weights in the cache.
      const int64_t together = lists[1].offsets.empty() ? panels : 1;
      for (int64_t panel = first_panel; panel < end_panel; panel += together) {
        for (const Rows& list : lists) {
          if (!list.offsets.empty()) multiply_rows(list, panel, std::min(panel + together, end_panel));
        }
      }
      if (finish) finish(start_of(number), start_of(number + 1) - start_of(number));
    }
  });
  if (by_columns) run.finish(first, end, Operands::kHasBias);
}

struct Packings {
  Packing<Panels> reals;
  // One for each matrix of a batch, or none if they do not fit.
  Packing<std::vector<IntegerWeights>> pairs, quads;
};

bool multiply_reals(const Instruction& instruction, Packings& packings, const Operands& run) {
  const Tensor& weights = run.inputs[1];
  const Filters filters = filters_of(instruction, weights.extents());
  const auto panels =
      packings.reals.get(instruction, [&] { return Panels(filters, Step::kReal, weights.data()); });
  const Windows windows = windows_of(instruction, filters, Step::kReal, run);
  const auto multiply_rows = [&](const Rows& rows, int64_t first, int64_t end) {
    panels->multiply(rows, first, end, run.bias(), run.sums.data());
  };
  multiply_blocks({windows, run.inputs[0].data(), {}}, filters, panels->count(), 0,
                  run.sums.count() / filters.count, multiply_rows, run);
  return true;
}

std::vector<IntegerWeights> pack_batch(const Tensor& weights, const Filters& filters, Step step) {
  std::vector<IntegerWeights> batch;
  for (int64_t at = 0; at < weights.count(); at += filters.count * filters.stretches * filters.length) {
    std::optional<IntegerWeights> packed = IntegerWeights::pack(filters, step, weights.data<int32_t>() + at);
    if (!packed) return {};
    batch.push_back(std::move(*packed));
  }
  return batch;
}

bool multiply_integers(const Instruction& instruction, Packings& packings, const Operands& run) {
  const Filters filters = filters_of(instruction, run.inputs[1].extents());
  const bool has_quads = panel_kernels().multiply.back() != nullptr && !filters.is_depthwise();
  for (const Step step : {Step::kQuad, Step::kPair}) {
    if (step == Step::kQuad && !has_quads) continue;
    const std::optional<IntegerInput> x = IntegerInput::narrow(run.inputs[0], step);
    if (!x) continue;
    const auto batch = (step == Step::kQuad ? packings.quads : packings.pairs).get(instruction, [&] {
      return pack_batch(run.inputs[1], filters, step);
    });
    if (batch->empty()) continue;
    const Windows windows = windows_of(instruction, filters, step, run);
    const int64_t each = run.sums.count() / filters.count / std::ssize(*batch);
    for (int64_t item = 0; item < std::ssize(*batch); ++item) {
      const IntegerWeights& weights = (*batch)[item];
      const std::vector<uint32_t> bias = weights.bias_for(*x, static_cast<const int32_t*>(run.bias()));
      const auto multiply_rows = [&](const Rows& rows, int64_t first, int64_t end) {
        weights.panels().multiply(rows, first, end, bias.data(), run.sums.data());
        weights.correct(rows, first, end, run.sums.data<uint32_t>());
      };
      multiply_blocks({windows, x->elements.data(), std::byte{x->zero}}, filters, weights.panels().count(),
                      item * each, (item + 1) * each, multiply_rows, run);
    }
    return true;
  }
  return false;
}

}  // namespace

Method direct_method(const Instruction& instruction, PreparedWeights& prepared) {
  const Tensor* weights = constant_weights(instruction);
  const Filters filters = weights != nullptr ? filters_of(instruction, weights->extents()) : Filters();
  const std::string form = cat("panels ", filters.groups, ' ', filters.length, ' ', filters.are_rows);
  const std::shared_ptr<Packings> packings = packing_for<Packings>(instruction, form, prepared);
  const auto multiply = instruction.inputs[0].dtype() == DType::kF32 ? multiply_reals : multiply_integers;
  return {"panels", [&instruction, packings, multiply](const Operands& run) {
            return run.inputs[1].count() > 0 && multiply(instruction, *packings, run);
          }};
}

}  // namespace dg::cpu
