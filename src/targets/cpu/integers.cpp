#include "targets/cpu/integers.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <numeric>

#include "base/stop.hpp"
#include "base/threads.hpp"
#include "targets/cpu/blocks.hpp"
#include "targets/cpu/kernels.hpp"
#include "targets/cpu/product_kernels.hpp"

namespace dg::cpu {
namespace {

// It widens `range` by the elements'.
void keep_low_bits(Step step, std::byte* to, const int32_t* x, int64_t count, Interval& range) {
  const ProductKernels& kernels = product_kernels();
  const Interval own =
      (step == Step::kQuad ? kernels.narrow_to_bytes : kernels.narrow_to_halves)(to, x, count);
  range = {std::min(range.min, own.min), std::max(range.max, own.max)};
}

bool fits(Interval range, Step step) {
  return step == Step::kQuad ? range.max - range.min <= UINT8_MAX : range.within({INT16_MIN, INT16_MAX});
}

}  // namespace

std::optional<IntegerInput> IntegerInput::narrow(const Tensor& x, int64_t fill, Step step) {
  const int64_t width = width_of(step);
  // The last step of a stretch may reach past the end, where its weights are 0.
  const Tensor elements(DType::kU8, {(x.count() * width) + kStepBytes});
  std::memset(elements.data() + (x.count() * width), 0, kStepBytes);
  if (x.dtype() == DType::kI8) {
    const auto shift = static_cast<int32_t>(step == Step::kQuad ? -INT8_MIN : -fill);
    parallel_for(x.count(), 1, [&](int64_t begin, int64_t end) {
      (step == Step::kQuad ? product_kernels().shift_to_bytes : product_kernels().shift_to_halves)(
          elements.data() + (begin * width), x.data() + begin, end - begin, shift);
    });
    return IntegerInput{shift, static_cast<std::byte>(fill + shift), elements};
  }
  Interval range = {0, 0};
  std::mutex mutex;
  parallel_for(x.count(), 1, [&](int64_t begin, int64_t end) {
    Interval own = {0, 0};
    keep_low_bits(step, elements.data() + (begin * width), x.data<int32_t>() + begin, end - begin, own);
    const std::scoped_lock lock(mutex);
    range = {std::min(range.min, own.min), std::max(range.max, own.max)};
  });
  if (!fits(range, step)) return std::nullopt;
  const auto zero = static_cast<uint8_t>(step == Step::kQuad ? -range.min : 0);
  parallel_for(zero != 0 ? x.count() : 0, 1, [&](int64_t begin, int64_t end) {
    product_kernels().shift_to_bytes(elements.data() + begin, elements.data() + begin, end - begin, zero);
  });
  return IntegerInput{zero, std::byte{zero}, elements};
}

std::optional<IntegerWeights> IntegerWeights::pack(const Filters& filters, Step step, const Tensor& weights,
                                                   int64_t first) {
  const int64_t terms = filters.stretches * filters.length;
  const int64_t width = width_of(step);
  const int64_t pitch =
      filters.is_depthwise() ? width : ((filters.length * width) + kStepBytes - 1) / kStepBytes * kStepBytes;
  const Tensor rows = Tensor::zeros(DType::kU8, {filters.count, filters.stretches, pitch});
  std::vector<uint32_t> totals(filters.count);
  std::vector<uint32_t> centres(filters.count);
  const size_t given = size_of(weights.dtype());
  const Kernel widen = kernels().convert(weights.dtype(), DType::kI32);
  const Tensor column(weights.dtype(), {terms});
  std::vector<int32_t> widened(terms);
  const int32_t* own = widened.data();
  for (int64_t filter = 0; filter < filters.count; ++filter) {
    check_stop();
    copy_block(column.data(), terms, weights.data(),
               filters.are_rows ? Block{first + (filter * terms), terms}
                                : Block{first + filter, terms, filters.count},
               given);
    combine(widen, widened.data(), column.data(), nullptr, terms);
    std::byte* row = rows.data() + (filter * filters.stretches * pitch);
    Interval range = {0, 0};
    for (int64_t i = 0; i < filters.stretches; ++i)
      keep_low_bits(step, row + (i * pitch), own + (i * filters.length), filters.length, range);
    if (!fits(range, step)) return std::nullopt;
    totals[filter] = static_cast<uint32_t>(std::accumulate(own, own + terms, int64_t{0}));
    if (step != Step::kQuad || range.within({INT8_MIN, INT8_MAX})) continue;
    centres[filter] = range.min - INT8_MIN;
    for (int64_t i = 0; i < filters.stretches; ++i)
      product_kernels().shift_to_bytes(row + (i * pitch), row + (i * pitch), filters.length,
                                       -centres[filter]);
  }
  Filters as_rows = filters;
  as_rows.are_rows = true;
  IntegerWeights packed(filters, Panels(as_rows, step, rows.data()));
  packed.totals_ = std::move(totals);
  if (std::ranges::count(centres, 0) < filters.count) packed.centres_ = std::move(centres);
  return packed;
}

std::vector<uint32_t> IntegerWeights::bias_for(const IntegerInput& input, const void* bias) const {
  std::vector<uint32_t> all(totals_.size());
  if (bias != nullptr) std::copy_n(static_cast<const uint32_t*>(bias), all.size(), all.begin());
  const uint32_t shift = input.shift;
  for (size_t i = 0; i < all.size(); ++i) all[i] -= shift * totals_[i];
  return all;
}

void IntegerWeights::correct(const Rows& rows, int64_t first_panel, int64_t end_panel, uint32_t* sums) const {
  if (centres_.empty()) return;
  const int64_t last = panels_.column_of(end_panel);
  for (int64_t column = panels_.column_of(first_panel); column < last;) {
    const int64_t group = column / filters_.in_group();
    const int64_t end = std::min(last, (group + 1) * filters_.in_group());
    for (const RowOffsets& row : rows.offsets) {
      const std::byte* x = rows.x + row.input + (group * filters_.length);
      uint32_t total = 0;
      for (const int64_t stretch : rows.stretches)
        total += product_kernels().sum_of_bytes(x + stretch, filters_.length);
      product_kernels().add_multiples(sums + row.sums + column, centres_.data() + column, end - column,
                                      total);
    }
    column = end;
  }
}

}  // namespace dg::cpu
