// Exact products and convolutions of quantised tensors. oneDNN's int8 sums saturate on processors without
// VNNI, and it takes no zero point for each row or filter. So the operands, less their zero points, are
// multiplied in 16 bits.

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/stop.hpp"
#include "targets/cpu/contraction.hpp"
#include "targets/cpu/threads.hpp"

namespace dg::cpu {
namespace {

// The terms of one sum: so many stretches of neighbours in the input.
struct Depth {
  int64_t pairs() const { return (length + 1) / 2; }

  int64_t stretches;
  int64_t length;
};

// A product is a convolution of one tap.
struct Filters {
  bool is_depthwise() const { return groups > 1 && count == groups && depth.length == 1; }
  int64_t in_group() const { return count / groups; }
  int64_t panels_in_group() const { return (in_group() + kPanelColumns - 1) / kPanelColumns; }
  int64_t panel_size() const { return depth.stretches * depth.pairs() * 2 * kPanelColumns; }

  int64_t count;
  int64_t groups;
  Depth depth;
  bool are_rows;  // of the weights; otherwise they are the columns
};

// Empty if a weight does not fit. A stretch of odd length ends with a zero.
std::optional<Tensor> pack_filters(const Filters& filters, const int32_t* weights) {
  const auto [stretches, length] = filters.depth;
  const int64_t terms = stretches * length;
  const bool is_depthwise = filters.is_depthwise();
  const int64_t panels = filters.groups * filters.panels_in_group();
  const Tensor packed =
      Tensor::zeros(DType::kI16, {is_depthwise ? terms * filters.count : panels * filters.panel_size()});
  const int64_t step = filters.are_rows ? 1 : filters.count;
  const int64_t padded_length = 2 * filters.depth.pairs();
  for (int64_t filter = 0; filter < filters.count; ++filter) {
    check_stop();
    const int64_t column = filter % filters.in_group();
    const int64_t panel =
        (filter / filters.in_group() * filters.panels_in_group()) + (column / kPanelColumns);
    const int64_t first = (panel * filters.panel_size()) + (column % kPanelColumns * 2);
    const int32_t* from = weights + (filters.are_rows ? filter * terms : filter);
    for (int64_t stretch = 0; stretch < stretches; ++stretch) {
      for (int64_t i = 0; i < length; ++i, from += step) {
        if (*from != static_cast<int16_t>(*from)) return std::nullopt;
        const int64_t row = (stretch * padded_length) + i;
        const int64_t at = is_depthwise ? (stretch * filters.count) + filter
                                        : first + (row / 2 * 2 * kPanelColumns) + (row % 2);
        packed.data<int16_t>()[at] = static_cast<int16_t>(*from);
      }
    }
  }
  return packed;
}

// An input in 16 bits, with its padding written out, and where the terms of each sum lie in it.
struct NarrowInput {
  // The offsets of the first terms of so many rows of sums.
  void locate(int64_t first, int64_t count, Extents& offsets) const {
    Extents place = index_at(first, places);
    offsets.resize(count);
    for (int64_t& offset : offsets) {
      offset = std::inner_product(place.begin(), place.end(), steps.begin(), int64_t{0});
      next_index(place, places);
    }
  }

  Tensor elements;  // with one to spare, for the end of a stretch of odd length
  Extents places;   // of the rows of sums
  Extents steps;    // in the elements, along each axis of the places
  std::vector<Stretch> stretches;
};

std::optional<NarrowInput> narrow_matrix(const Tensor& a) {
  const int64_t k = a.extents().back();
  const Tensor elements(DType::kI16, {a.count() + 1});
  elements.data<int16_t>()[a.count()] = 0;
  std::atomic<bool> fits = true;
  parallel_for(a.count(), 1, [&](int64_t begin, int64_t end) {
    if (!product_kernels().narrow(elements.data<int16_t>() + begin, a.data<int32_t>() + begin, end - begin))
      fits = false;
  });
  if (!fits) return std::nullopt;
  return NarrowInput{elements, {a.count() / k}, {k}, {{0, (k + 1) / 2}}};
}

// Copies what lies inside `padded`, a line of the last spatial axis at a time.
bool narrow_lines(const Tensor& x, const Extents& pads, const Extents& padded, int16_t* to) {
  const int64_t last = x.rank() - 2;
  const int64_t channels = x.extents().back();
  const int64_t skipped = std::max<int64_t>(-pads.back(), 0);
  const int64_t kept = std::min(x.extent(last), padded[last] - pads.back()) - skipped;
  const Extents lines(x.extents().begin(), x.extents().begin() + last);
  std::atomic<bool> fits = true;
  parallel_for(kept > 0 ? element_count(lines) : 0, kept * channels, [&](int64_t begin, int64_t end) {
    Extents place = index_at(begin, lines);
    for (int64_t line = begin; line < end; ++line, next_index(place, lines)) {
      int64_t target = place[0];
      bool is_inside = true;
      for (int64_t axis = 1; axis < last && is_inside; ++axis) {
        const int64_t at = place[axis] + pads[axis - 1];
        is_inside = at >= 0 && at < padded[axis];
        target = (target * padded[axis]) + at;
      }
      if (is_inside &&
          !product_kernels().narrow(to + (((target * padded[last]) + pads.back() + skipped) * channels),
                                    x.data<int32_t>() + (((line * x.extent(last)) + skipped) * channels),
                                    kept * channels)) {
        fits = false;
      }
    }
  });
  return fits;
}

// Also empty if nearly all of it would be padding.
std::optional<NarrowInput> narrow_image(const Window& window, const Depth& depth, const Operands& run) {
  constexpr double kMostGrowth = 64;
  const Tensor& x = run.inputs[0];
  const Extents& filter = run.inputs[1].extents();
  Extents padded = x.extents();
  double count = static_cast<double>(x.extent(0) * x.extents().back());
  for (int64_t axis = 1; axis <= window.rank(); ++axis) {
    padded[axis] = ((run.sums.extent(axis) - 1) * window.strides[axis - 1]) +
                   ((filter[axis] - 1) * window.dilations[axis - 1]) + 1;
    count *= static_cast<double>(padded[axis]);
  }
  if (count > kMostGrowth * static_cast<double>(x.count() + run.sums.count())) return std::nullopt;
  const Extents strides = strides_of(padded);
  NarrowInput input = {Tensor::zeros(DType::kI16, {element_count(padded) + 1}),
                       {run.sums.extents().begin(), run.sums.extents().end() - 1},
                       {strides[0]}};
  if (!narrow_lines(x, run.frame.sizes.evaluate(window.pads), padded, input.elements.data<int16_t>()))
    return std::nullopt;
  for (int64_t axis = 0; axis < window.rank(); ++axis)
    input.steps.push_back(strides[axis + 1] * window.strides[axis]);
  const Extents taps(filter.begin() + 1, filter.end() - 1);
  const int64_t taps_in_stretch = depth.length / filter.back();
  Extents tap(taps.size());
  for (int64_t number = 0; number < element_count(taps); ++number, next_index(tap, taps)) {
    if (number % taps_in_stretch != 0) continue;
    int64_t offset = 0;
    for (size_t axis = 0; axis < tap.size(); ++axis)
      offset += tap[axis] * window.dilations[axis] * strides[axis + 1];
    input.stretches.push_back({offset, depth.pairs()});
  }
  return input;
}

// The rows from `first` to `end` of the sums.
void multiply_packed(const NarrowInput& input, const Filters& filters, const Tensor& packed, int64_t first,
                     int64_t end, const Operands& run) {
  constexpr int64_t kBlockRows = 64;
  const auto* x = input.elements.data<int16_t>();
  const int64_t panels = filters.groups * filters.panels_in_group();
  const int64_t depth = filters.depth.stretches * filters.depth.length;
  const auto multiply_panels = [&](const Extents& rows, int32_t* sums, int64_t begin, int64_t stop) {
    for (int64_t panel = begin; panel < stop; ++panel) {
      const int64_t group = panel / filters.panels_in_group();
      const int64_t column = panel % filters.panels_in_group() * kPanelColumns;
      product_kernels().multiply_panel(x + (group * filters.depth.length), rows, input.stretches,
                                       packed.data<int16_t>() + (panel * filters.panel_size()),
                                       sums + (group * filters.in_group()) + column, filters.count,
                                       std::min(kPanelColumns, filters.in_group() - column));
    }
  };
  // With few rows the threads share out the columns, so that none reads all the weights.
  if (end - first < kBlockRows * thread_count() && !filters.is_depthwise()) {
    Extents rows;
    input.locate(first, end - first, rows);
    parallel_for(panels, (end - first) * depth, [&](int64_t begin, int64_t stop) {
      multiply_panels(rows, run.sums.data<int32_t>() + (first * filters.count), begin, stop);
    });
    parallel_for(end - first, filters.count,
                 [&](int64_t begin, int64_t stop) { run.finisher()(first + begin, stop - begin); });
    return;
  }
  parallel_for(end - first, filters.count * (1 + (depth / 16)), [&](int64_t begin, int64_t stop) {
    const Finish finish = run.finisher();
    Extents rows;
    for (int64_t row = first + begin; row < first + stop; row += kBlockRows) {
      input.locate(row, std::min(kBlockRows, first + stop - row), rows);
      int32_t* sums = run.sums.data<int32_t>() + (row * filters.count);
      if (filters.is_depthwise()) {
        for (size_t i = 0; i < rows.size(); ++i) {
          product_kernels().multiply_channels(x + rows[i], input.stretches, packed.data<int16_t>(),
                                              sums + (i * filters.count), filters.count);
        }
      } else {
        multiply_panels(rows, sums, 0, panels);
      }
      finish(row, std::ssize(rows));
    }
  });
}

Filters filters_of(const Instruction& instruction, const Extents& weights) {
  const size_t rank = weights.size();
  const auto* conv = instruction.as<op::Conv>();
  if (conv == nullptr) {
    const bool are_rows = instruction.as<op::MatMul>()->transposed_b;
    return {weights[rank - (are_rows ? 2 : 1)], 1, {1, weights[rank - (are_rows ? 1 : 2)]}, are_rows};
  }
  // Neighbouring taps are neighbours in the input too, unless other groups or gaps lie between.
  const int64_t joined_axes = conv->groups == 1 && conv->window.dilations.back() == 1 ? 2 : 1;
  const int64_t split = static_cast<int64_t>(rank) - joined_axes;
  return {weights[0], conv->groups, {product(weights, 1, split), product(weights, split)}, true};
}

bool compute_integers(const Instruction& instruction, const std::optional<Tensor>& fixed,
                      const Operands& run) {
  const Tensor& weights = run.inputs[1];
  if (weights.count() == 0) return false;
  const Filters filters = filters_of(instruction, weights.extents());
  const auto* conv = instruction.as<op::Conv>();
  const std::optional<NarrowInput> input =
      conv != nullptr ? narrow_image(conv->window, filters.depth, run) : narrow_matrix(run.inputs[0]);
  if (!input) return false;
  const int64_t batch = conv != nullptr ? 1 : product(weights.extents(), 0, weights.rank() - 2);
  const int64_t rows = run.sums.count() / filters.count / batch;
  for (int64_t item = 0; item < batch; ++item) {
    const std::optional<Tensor> packed =
        fixed ? fixed : pack_filters(filters, weights.data<int32_t>() + (item * (weights.count() / batch)));
    if (!packed) return false;
    multiply_packed(*input, filters, *packed, item * rows, (item + 1) * rows, run);
  }
  return true;
}

}  // namespace

Method integer_method(const Instruction& instruction, PreparedWeights& prepared) {
  std::optional<Tensor> fixed;
  const Tensor* weights = constant_weights(instruction);
  if (weights != nullptr && (instruction.as<op::Conv>() != nullptr || weights->rank() == 2)) {
    const Filters filters = filters_of(instruction, weights->extents());
    const std::string form = cat("panels ", filters.groups, ' ', filters.depth.length, ' ', filters.are_rows);
    fixed = shared(prepared, *weights, form, [&] { return pack_filters(filters, weights->data<int32_t>()); });
  }
  return {"int16",
          [&instruction, fixed](const Operands& run) { return compute_integers(instruction, fixed, run); }};
}

}  // namespace dg::cpu
