#pragma once

#include <optional>
#include <vector>

#include "ir/module.hpp"

// Where the elements of a view lie in the dense tensor behind it.
namespace dg {

// A part of an axis whose elements are evenly spaced.
struct Stride {
  Dim count;
  Dim step;
};

// Outermost first. An axis has several where a reshape has joined axes that do not follow one another.
using Strides = std::vector<Stride>;

// The offset of the element at that position along an axis.
Dim offset_along(const Strides& axis, const Dim& position);

// A tensor as a batch of matrices, each of whose rows is contiguous.
struct Matrices {
  Dim offset;
  Strides batch;
  Dim row_step;

  static Matrices dense(const Dim& count, const Dim& rows, const Dim& columns);
  // The largest power of two, up to `most`, that divides the offset of every row.
  int64_t alignment(int64_t most) const;
};

class Layout {
 public:
  explicit Layout(const Shape& shape);

  // That of a view's result, given that of its input; and the reverse, for a transpose or a reshape. These
  // are empty where strides cannot express it.
  std::optional<Layout> after(const Instruction& view) const;
  std::optional<Layout> before(const Instruction& view) const;
  Layout transposed(const Extents& permutation) const;

  // The axes before `batch_axes` number the matrices, the last is the columns, and the others are the rows.
  std::optional<Matrices> matrices(int64_t batch_axes) const;

 private:
  Layout() = default;
  Strides joined_axes(int64_t first, int64_t last) const;
  std::optional<Layout> reshaped(const Shape& shape) const;

  Dim offset_;
  std::vector<Strides> axes_;
};

// A value as a view of the first value behind it that is no view.
struct View {
  Value source;
  std::optional<Layout> layout;
};

View view_of(Value value);

// Where the elements of `value` lie in `stored`, which transposes and reshapes make of it.
std::optional<Layout> layout_within(Value value, Value stored);

// The largest power of two, up to `most`, that is sure to divide `size`.
int64_t vector_width(const Dim& size, int64_t most);

}  // namespace dg
