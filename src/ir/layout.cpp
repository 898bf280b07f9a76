#include "ir/layout.hpp"

#include <algorithm>

#include "ir/ops/movement.hpp"

namespace dg {
namespace {

std::optional<Dim> exact_quotient(const Dim& whole, const Dim& part) {
  if (whole == part) return 1;
  if (part == 0) return std::nullopt;
  const Dim quotient = floor_div(whole, part);
  return quotient * part == whole ? std::optional(quotient) : std::nullopt;
}

}  // namespace

Dim offset_along(const Strides& axis, const Dim& position) {
  Dim offset = 0;
  Dim rest = position;
  for (size_t i = axis.size(); i-- > 0;) {
    offset = offset + (i == 0 ? rest : floor_mod(rest, axis[i].count)) * axis[i].step;
    rest = floor_div(rest, axis[i].count);
  }
  return offset;
}

int64_t vector_width(const Dim& size, int64_t most) {
  while (most > 1 && floor_mod(size, most) != Dim(0)) most /= 2;
  return most;
}

Matrices Matrices::dense(const Dim& count, const Dim& rows, const Dim& columns) {
  return {0, count == 1 ? Strides() : Strides{{count, rows * columns}}, columns};
}

int64_t Matrices::alignment(int64_t most) const {
  for (const Stride& stride : batch) most = vector_width(stride.step, most);
  return vector_width(offset, vector_width(row_step, most));
}

Layout::Layout(const Shape& shape) : axes_(shape.size()) {
  Dim step = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    axes_[axis] = {{shape[axis], step}};
    step = step * shape[axis];
  }
}

// With as few strides as possible.
Strides Layout::joined_axes(int64_t first, int64_t last) const {
  Strides all;
  for (int64_t axis = first; axis < last; ++axis) {
    for (const Stride& stride : axes_[axis]) {
      if (stride.count == 1) continue;
      if (!all.empty() && all.back().step == stride.count * stride.step) {
        all.back() = {all.back().count * stride.count, stride.step};
      } else {
        all.push_back(stride);
      }
    }
  }
  return all;
}

std::optional<Layout> Layout::reshaped(const Shape& shape) const {
  Strides left = joined_axes(0, std::ssize(axes_));
  if (left.empty()) left.push_back({1, 1});
  Layout result;
  result.offset_ = offset_;
  result.axes_.resize(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    Strides& own = result.axes_[axis];
    for (Dim wanted = shape[axis]; wanted != 1;) {
      Stride& inner = left.back();
      // The counts agree, so the last stride can be cut anywhere.
      const bool is_last = left.size() == 1;
      if (const auto rest = is_last ? std::nullopt : exact_quotient(wanted, inner.count)) {
        own.insert(own.begin(), inner);
        left.pop_back();
        wanted = *rest;
      } else if (const auto outer = is_last ? std::optional<Dim>(0) : exact_quotient(inner.count, wanted)) {
        own.insert(own.begin(), {wanted, inner.step});
        inner = {*outer, inner.step * wanted};
        wanted = 1;
      } else {
        return std::nullopt;
      }
    }
  }
  return result;
}

Layout Layout::transposed(const Extents& permutation) const {
  Layout result = *this;
  for (size_t axis = 0; axis < axes_.size(); ++axis) result.axes_[axis] = axes_[permutation[axis]];
  return result;
}

std::optional<Layout> Layout::after(const Instruction& view) const {
  const Shape& from = view.inputs[0].shape();
  const Shape& to = view.types[0].shape;
  if (view.as<op::Reshape>() != nullptr) return reshaped(to);
  if (const auto* transpose = view.as<op::Transpose>()) return transposed(transpose->permutation);
  Layout result = *this;
  if (const auto* slice = view.as<op::Slice>()) {
    const Strides axis = joined_axes(slice->axis, slice->axis + 1);
    if (slice->count != 1 && (axis.size() != 1 || slice->step < 1)) return std::nullopt;
    result.offset_ = offset_ + offset_along(axis, slice->start);
    result.axes_[slice->axis].clear();
    if (slice->count != 1) result.axes_[slice->axis] = {{slice->count, axis[0].step * slice->step}};
    return result;
  }
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (from[axis] == to[axis]) continue;
    if (from[axis] != 1) return std::nullopt;
    result.axes_[axis] = {{to[axis], 0}};
  }
  return result;
}

std::optional<Layout> Layout::before(const Instruction& view) const {
  if (view.as<op::Reshape>() != nullptr) return reshaped(view.inputs[0].shape());
  const auto* transpose = view.as<op::Transpose>();
  if (transpose == nullptr) return std::nullopt;
  Layout result = *this;
  for (size_t axis = 0; axis < axes_.size(); ++axis) result.axes_[transpose->permutation[axis]] = axes_[axis];
  return result;
}

std::optional<Matrices> Layout::matrices(int64_t batch_axes) const {
  const int64_t last = std::ssize(axes_) - 1;
  const Strides rows = joined_axes(batch_axes, last);
  const Strides columns = joined_axes(last, last + 1);
  if (rows.size() > 1 || columns.size() > 1 || (!columns.empty() && columns[0].step != 1))
    return std::nullopt;
  const Dim width = columns.empty() ? 1 : columns[0].count;
  return Matrices{offset_, joined_axes(0, batch_axes), rows.empty() ? width : rows[0].step};
}

View view_of(Value value) {
  std::vector<const Instruction*> views;
  for (; value.instruction->op.form() == Form::kView; value = value.input(0))
    views.push_back(value.instruction);
  View view{value};
  try {
    view.layout.emplace(value.shape());
    for (; view.layout && !views.empty(); views.pop_back()) view.layout = view.layout->after(*views.back());
  } catch (const SizeOverflow&) {
    view.layout.reset();  // an empty tensor may have steps that no offset could hold
  }
  return view;
}

std::optional<Layout> layout_within(Value value, Value stored) {
  std::optional<Layout> layout = Layout(stored.shape());
  for (; layout && stored != value; stored = stored.input(0)) layout = layout->before(*stored.instruction);
  return layout;
}

}  // namespace dg
