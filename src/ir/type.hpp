#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <vector>

#include "base/dtype.hpp"
#include "base/tensor.hpp"
#include "ir/dim.hpp"

namespace dg {

using Shape = std::vector<Dim>;

Shape shape_of(const Extents& extents);
// Empty unless every size is a constant.
std::optional<Extents> static_extents(const Shape& shape);
Dim element_count(const Shape& shape);
// The sizes of the axes from `first` up to, but not including, `last`.
Shape axes_of(const Shape& shape, int64_t first, int64_t last);
Shape joined(Shape front, const Shape& back);
bool provably_equal(const Shape& a, const Shape& b);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

// The size that NumPy's broadcasting gives two sizes, provided that they are equal or one of them is 1.
Dim broadcast_size(const Dim& a, const Dim& b);
Shape broadcast_shape(const Shape& a, const Shape& b);
// Whether it is the select by which `broadcast_size` chooses between two sizes, its operands 1 and 2.
bool is_broadcast_choice(const Dim& size);

// Whether a broadcast of `count` elements to `spread` may leave none of some.
bool may_vanish(const Dim& count, const Dim& spread);

// Tensors are always dense and row-major at their true size.
struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  Dim count() const { return element_count(shape); }
  bool operator==(const TensorType&) const = default;
};

using Types = std::vector<TensorType>;

std::ostream& operator<<(std::ostream& out, const TensorType& type);

}  // namespace dg
