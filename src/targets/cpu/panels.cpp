// Convolutions and products by our own kernels, which read the input where it lies and the weights in panels.
//
// They take the f32 convolutions for which oneDNN has no good kernel, and all that is quantised: oneDNN's
// int8 sums saturate on processors without VNNI, and it takes no zero point for each row or filter. So those
// operands, less their zero points, are multiplied exactly in 16 bits.

#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/stop.hpp"
#include "targets/cpu/contraction.hpp"
#include "targets/cpu/threads.hpp"

namespace dg::cpu {
namespace {

// A product is a convolution of one tap.
struct Filters {
  bool is_depthwise() const { return groups > 1 && count == groups && length == 1; }
  int64_t in_group() const { return count / groups; }
  int64_t panel_columns() const {
    return in_group() <= kPanelColumns / 2 ? kPanelColumns / 2 : kPanelColumns;
  }
  int64_t panels_in_group() const { return (in_group() + panel_columns() - 1) / panel_columns(); }
  template <class T>
  int64_t steps() const {
    return (length + kInStep<T> - 1) / kInStep<T>;
  }
  template <class T>
  int64_t panel_size() const {
    return stretches * steps<T>() * kInStep<T> * panel_columns();
  }

  int64_t count;
  int64_t groups;
  int64_t stretches;  // the terms of one sum are so many stretches of neighbours in the input
  int64_t length;     // of each
  bool are_rows;      // of the weights; otherwise they are the columns
};

Filters filters_of(const Instruction& instruction, const Extents& weights) {
  const auto rank = static_cast<int64_t>(weights.size());
  const auto* conv = instruction.as<op::Conv>();
  if (conv == nullptr) {
    const bool are_rows = instruction.as<op::MatMul>()->transposed_b;
    return {weights[rank - (are_rows ? 2 : 1)], 1, 1, weights[rank - (are_rows ? 1 : 2)], are_rows};
  }
  // Neighbouring taps are neighbours in the input too, unless other groups or gaps lie between.
  const int64_t split = rank - (conv->groups == 1 && conv->window.dilations.back() == 1 ? 2 : 1);
  return {weights[0], conv->groups, product(weights, 1, split), product(weights, split), true};
}

// Empty if a weight does not fit. A stretch ends with zeros up to a whole step.
template <class T>
std::optional<Tensor> pack_filters(const Filters& filters, const SumOf<T>* weights) {
  const int64_t terms = filters.stretches * filters.length;
  const bool is_depthwise = filters.is_depthwise();
  const int64_t columns = filters.panel_columns();
  const int64_t panels = filters.groups * filters.panels_in_group();
  const int64_t count = is_depthwise ? terms * filters.count : panels * filters.panel_size<T>();
  Tensor packed = Tensor::zeros(DType::kU8, {count, sizeof(T)});
  const int64_t step = filters.are_rows ? 1 : filters.count;
  for (int64_t filter = 0; filter < filters.count; ++filter) {
    check_stop();
    const int64_t column = filter % filters.in_group();
    const int64_t panel = (filter / filters.in_group() * filters.panels_in_group()) + (column / columns);
    const int64_t first = (panel * filters.panel_size<T>()) + (column % columns * kInStep<T>);
    const SumOf<T>* from = weights + (filters.are_rows ? filter * terms : filter);
    for (int64_t stretch = 0; stretch < filters.stretches; ++stretch) {
      for (int64_t i = 0; i < filters.length; ++i, from += step) {
        if (std::is_integral_v<T> && *from != static_cast<T>(*from)) return std::nullopt;
        const int64_t row = (stretch * filters.steps<T>()) + (i / kInStep<T>);
        const int64_t at = is_depthwise ? (stretch * filters.count) + filter
                                        : first + (row * columns * kInStep<T>)+(i % kInStep<T>);
        packed.data<T>()[at] = static_cast<T>(*from);
      }
    }
  }
  return packed;
}

// Empty if an element does not fit. It has one to spare, for the last step of a stretch of odd length.
std::optional<Tensor> narrowed(const Tensor& x) {
  const Tensor elements(DType::kI16, {x.count() + 1});
  elements.data<int16_t>()[x.count()] = 0;
  std::atomic<bool> fits = true;
  parallel_for(x.count(), 1, [&](int64_t begin, int64_t end) {
    if (!product_kernels().narrow(elements.data<int16_t>() + begin, x.data<int32_t>() + begin, end - begin))
      fits = false;
  });
  return fits ? std::optional(elements) : std::nullopt;
}

// Where the terms of each row of sums lie in the input.
struct Windows {
  struct Axis {
    int64_t extent, step;  // of the input
    int64_t taps, stride, dilation, pad;
  };

  std::vector<Axis> axes;  // the first is the batch, or the rows of a product
  Extents places;          // of the rows of sums
  int64_t channels;
  Extents in_input;  // the offsets of the stretches, from a window's first tap
  Extents in_patch;  // and in a copy of the window, [taps..., channels]
};

Windows windows_of(const op::Conv* conv, const Filters& filters, const Operands& run) {
  const Tensor& x = run.inputs[0];
  const int64_t channels = x.extents().back();
  if (conv == nullptr)
    return {{{x.count() / channels, channels, 1, 1, 1, 0}}, {x.count() / channels}, channels, {0}};
  const Extents& filter = run.inputs[1].extents();
  const Extents steps = strides_of(x.extents());
  const Extents pads = run.frame.sizes.evaluate(conv->window.pads);
  Windows windows = {{{x.extent(0), steps[0], 1, 1, 1, 0}},
                     {run.sums.extents().begin(), run.sums.extents().end() - 1},
                     channels};
  for (size_t i = 0; i < pads.size(); ++i) {
    windows.axes.push_back({x.extent(i + 1), steps[i + 1], filter[i + 1], conv->window.strides[i],
                            conv->window.dilations[i], pads[i]});
  }
  const Extents taps(filter.begin() + 1, filter.end() - 1);
  const int64_t count = element_count(taps);
  Extents tap(taps.size());
  for (int64_t number = 0; number < count; ++number, next_index(tap, taps)) {
    if (number % (count / filters.stretches) != 0) continue;
    int64_t offset = 0;
    for (size_t i = 0; i < tap.size(); ++i) offset += tap[i] * conv->window.dilations[i] * steps[i + 1];
    windows.in_input.push_back(offset);
    windows.in_patch.push_back(number * channels);
  }
  return windows;
}

// Some rows of sums. Most windows are read where they lie; those that reach beyond the input are copied, with
// zeros for their padding. It serves one thread.
template <class T>
class RowBlock {
 public:
  RowBlock(const Windows& windows, const Filters& filters, const T* x, const T* packed)
      : windows_(windows), filters_(filters), x_(x), packed_(packed) {}

  void locate(int64_t first, int64_t end) {
    inside_.clear();
    copied_.clear();
    patches_.clear();
    const Windows::Axis& line = windows_.axes.back();
    const int64_t last_inside =
        std::min(windows_.places.back() - 1,
                 (line.extent - 1 + line.pad - ((line.taps - 1) * line.dilation)) / line.stride);
    Extents place = index_at(first, windows_.places);
    for (int64_t row = first; row < end; ++row, next_index(place, windows_.places)) {
      int64_t offset = 0;
      bool is_inside = true;
      for (size_t i = 0; i < place.size(); ++i) {
        const Windows::Axis& axis = windows_.axes[i];
        const int64_t at = (place[i] * axis.stride) - axis.pad;
        is_inside = is_inside && at >= 0 && at + ((axis.taps - 1) * axis.dilation) < axis.extent;
        if (is_inside) offset += at * axis.step;
      }
      if (!is_inside) {
        copied_.push_back({std::ssize(patches_), row * filters_.count});
        copy_window(place, 0, x_);
        continue;
      }
      // So are its neighbours, up to the end of the line.
      inside_.push_back({offset, row * filters_.count});
      for (; row + 1 < end && place.back() < last_inside; ++place.back())
        inside_.push_back({offset += line.stride * line.step, ++row * filters_.count});
    }
    patches_.push_back(0);
  }

  // The panels of all groups are numbered together. Depthwise filters count as one.
  void multiply(int64_t first_panel, int64_t end_panel, SumOf<T>* sums) const {
    const PanelKernels<T>& kernels = panel_kernels<T>();
    for (int64_t panel = first_panel; panel < end_panel; ++panel) {
      const int64_t group = panel / filters_.panels_in_group();
      const int64_t column = panel % filters_.panels_in_group() * filters_.panel_columns();
      const auto multiply_rows = [&](const T* x, std::span<const RowOffsets> rows, const Extents& stretches) {
        if (filters_.is_depthwise())
          return kernels.multiply_channels(x, rows, stretches, packed_, sums, filters_.count);
        kernels.multiply_panel(
            x + (group * filters_.length), rows, stretches,
            {packed_ + (panel * filters_.panel_size<T>()), filters_.steps<T>(), filters_.panel_columns(),
             std::min(filters_.panel_columns(), filters_.in_group() - column)},
            sums + (group * filters_.in_group()) + column);
      };
      multiply_rows(x_, inside_, windows_.in_input);
      multiply_rows(patches_.data(), copied_, windows_.in_patch);
    }
  }

 private:
  // `from` is null outside the input.
  void copy_window(const Extents& place, size_t level, const T* from) {
    if (level == place.size()) {
      from != nullptr ? patches_.insert(patches_.end(), from, from + windows_.channels)
                      : patches_.insert(patches_.end(), windows_.channels, T{0});
      return;
    }
    const Windows::Axis& axis = windows_.axes[level];
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      const int64_t at = (place[level] * axis.stride) - axis.pad + (tap * axis.dilation);
      copy_window(place, level + 1,
                  from != nullptr && at >= 0 && at < axis.extent ? from + (at * axis.step) : nullptr);
    }
  }

  const Windows& windows_;
  const Filters& filters_;
  const T* x_;
  const T* packed_;
  std::vector<RowOffsets> inside_;
  std::vector<RowOffsets> copied_;
  std::vector<T> patches_;
};

// The rows from `first` to `end` of the sums.
template <class T>
void multiply_blocks(const RowBlock<T>& empty, const Filters& filters, int64_t first, int64_t end,
                     const Operands& run) {
  constexpr int64_t kBlockRows = 96;
  const int64_t panels = filters.is_depthwise() ? 1 : filters.groups * filters.panels_in_group();
  const int64_t depth = filters.stretches * filters.length;
  auto* sums = run.sums.data<SumOf<T>>();
  // With few rows the threads share out the columns, so that none reads all the weights.
  if (end - first < kBlockRows * thread_count() / 2 && panels >= thread_count()) {
    RowBlock<T> block = empty;
    block.locate(first, end);
    parallel_for(panels, (end - first) * depth,
                 [&](int64_t begin, int64_t stop) { block.multiply(begin, stop, sums); });
    parallel_for(end - first, filters.count,
                 [&](int64_t begin, int64_t stop) { run.finisher()(first + begin, stop - begin); });
    return;
  }
  parallel_for(end - first, filters.count * (1 + (depth / 16)), [&](int64_t begin, int64_t stop) {
    const Finish finish = run.finisher();
    RowBlock<T> block = empty;
    for (int64_t row = first + begin; row < first + stop;) {
      // A few rows at the end would not repay another reading of the weights.
      const int64_t rows = first + stop - row < kBlockRows * 3 / 2 ? first + stop - row : kBlockRows;
      block.locate(row, row + rows);
      block.multiply(0, panels, sums);
      finish(row, rows);
      row += rows;
    }
  });
}

// Constant weights are packed when they are first needed.
class FixedPanels {
 public:
  std::optional<Tensor> get(const std::function<std::optional<Tensor>()>& pack) {
    const std::scoped_lock lock(mutex_);
    if (!is_packed_) packed_ = pack();
    is_packed_ = true;
    return packed_;
  }

 private:
  std::mutex mutex_;
  bool is_packed_ = false;
  std::optional<Tensor> packed_;
};

template <class T>
bool multiply_in_panels(const Instruction& instruction, FixedPanels* fixed, const Operands& run) {
  const Tensor& weights = run.inputs[1];
  const std::optional<Tensor> x = std::is_integral_v<T> ? narrowed(run.inputs[0]) : run.inputs[0];
  if (!x || weights.count() == 0) return false;
  const Filters filters = filters_of(instruction, weights.extents());
  const auto* conv = instruction.as<op::Conv>();
  const Windows windows = windows_of(conv, filters, run);
  const int64_t batch = conv != nullptr ? 1 : product(weights.extents(), 0, weights.rank() - 2);
  const int64_t rows = run.sums.count() / filters.count / batch;
  for (int64_t item = 0; item < batch; ++item) {
    const auto pack = [&] {
      return pack_filters<T>(filters, weights.data<SumOf<T>>() + (item * (weights.count() / batch)));
    };
    const std::optional<Tensor> packed = fixed != nullptr ? fixed->get(pack) : pack();
    if (!packed) return false;
    multiply_blocks(RowBlock<T>(windows, filters, x->data<T>(), packed->data<T>()), filters, item * rows,
                    (item + 1) * rows, run);
  }
  return true;
}

}  // namespace

Method panel_method(const Instruction& instruction, PreparedWeights& prepared) {
  std::shared_ptr<FixedPanels> fixed;
  const Tensor* weights = constant_weights(instruction);
  if (weights != nullptr && (instruction.as<op::Conv>() != nullptr || weights->rank() == 2)) {
    const Filters filters = filters_of(instruction, weights->extents());
    const std::string form = cat("panels ", filters.groups, ' ', filters.length, ' ', filters.are_rows);
    fixed = shared(prepared, *weights, form, [] { return std::make_shared<FixedPanels>(); });
  }
  const auto multiply =
      instruction.inputs[0].dtype() == DType::kF32 ? multiply_in_panels<float> : multiply_in_panels<int16_t>;
  return {"panels", [&instruction, fixed, multiply](const Operands& run) {
            return multiply(instruction, fixed.get(), run);
          }};
}

}  // namespace dg::cpu
