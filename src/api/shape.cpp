#include <algorithm>
#include <ostream>

#include "api/access.hpp"

namespace dynagraph {

static_assert(dynagraph_shape_half_type == static_cast<int>(dg::DType::kF16) &&
              dynagraph_shape_double_type == static_cast<int>(dg::DType::kF64));

dg::DType dtype_of(dynagraph_shape_datatype_t type) {
  if (type < dynagraph_shape_bool_type || type > dynagraph_shape_double_type)
    throw input_error(dg::cat(static_cast<int>(type), " is not an element type"));
  return static_cast<dg::DType>(type);
}

dg::Extents extents_of(const shape& layout) { return {layout.lengths().begin(), layout.lengths().end()}; }

shape detail::access::make_shape(const dg::Port& port) {
  dynamic_dimensions dimensions;
  for (const dg::Axis& axis : port.shape.value_or(std::vector<dg::Axis>())) {
    dimensions.emplace_back(axis.range.min, axis.range.max).name = axis.name;
  }
  shape made(static_cast<dynagraph_shape_datatype_t>(port.dtype), std::move(dimensions));
  if (!port.shape) made.dimensions_.emplace();
  return made;
}

shape::shape(dynagraph_shape_datatype_t type) : shape(type, std::vector<size_t>()) {}

shape::shape(dynagraph_shape_datatype_t type, std::initializer_list<size_t> lengths)
    : shape(type, std::vector<size_t>(lengths)) {}

shape::shape(dynagraph_shape_datatype_t type, std::vector<size_t> lengths)
    : type_(type), lengths_(std::move(lengths)) {
  dtype_of(type);  // rejects an unknown one
}

shape::shape(dynagraph_shape_datatype_t type, std::vector<size_t> lengths, std::vector<size_t> strides)
    : shape(type, std::move(lengths)) {
  if (strides.size() != ndim())
    throw input_error(dg::cat(ndim(), " lengths need as many strides, not ", strides.size()));
  const std::vector<size_t> dense = this->strides();
  bool differs = false;
  for (size_t axis = 0; axis < ndim(); ++axis) differs |= lengths_[axis] > 1 && strides[axis] != dense[axis];
  if (!differs || elements() == 0) return;
  size_t room = (PTRDIFF_MAX / dg::size_of(dtype_of(type))) - 1;  // for the offset of the last element
  for (size_t axis = 0; axis < ndim(); ++axis) {
    const size_t steps = lengths_[axis] - 1;
    if (steps > 0 && strides[axis] > room / steps)
      throw input_error(dg::cat("the strides [", dg::join(strides), "] reach beyond any memory"));
    room -= steps * strides[axis];
  }
  strides_ = std::move(strides);
}

shape::shape(dynagraph_shape_datatype_t type, dynamic_dimensions dimensions) : shape(type) {
  for (const dynamic_dimension& size : dimensions) {
    if (size.min > size.max) throw input_error(dg::cat(size.min, "..", size.max, " is not a range of sizes"));
    lengths_.push_back(std::clamp<size_t>(1, size.min, size.max));
  }
  if (!std::ranges::all_of(dimensions, &dynamic_dimension::is_fixed)) dimensions_ = std::move(dimensions);
}

std::vector<size_t> shape::strides() const {
  if (!standard()) return strides_;
  elements();  // rejects lengths whose product overflows
  const dg::Extents dense = dg::strides_of(extents_of(*this));
  return {dense.begin(), dense.end()};
}

size_t shape::elements() const {
  return with_public_errors([&] { return dg::element_count(extents_of(*this)); });
}

size_t shape::bytes() const {
  return elements() == 0 ? 0 : (index(elements() - 1) + 1) * dg::size_of(dtype_of(type_));
}

bool shape::standard() const { return strides_.empty(); }

size_t shape::index(size_t element) const {
  if (standard()) return element;
  size_t offset = 0;
  for (size_t axis = ndim(); axis-- > 0; element /= lengths_[axis])
    offset += element % lengths_[axis] * strides_[axis];
  return offset;
}

dynamic_dimensions shape::dyn_dims() const {
  if (dimensions_) return *dimensions_;
  dynamic_dimensions fixed;
  for (const size_t length : lengths_) fixed.emplace_back(length, length);
  return fixed;
}

bool operator==(const shape& a, const shape& b) {
  return a.type() == b.type() && a.strides() == b.strides() && a.dynamic() == b.dynamic() &&
         a.dyn_dims() == b.dyn_dims();
}

std::ostream& operator<<(std::ostream& out, const shape& printed) {
  dg::Port port = {.dtype = dtype_of(printed.type())};
  if (!printed.dynamic() || printed.ndim() > 0) port.shape.emplace();
  for (const dynamic_dimension& size : printed.dyn_dims()) {
    port.shape->push_back({interval_of(size), size.name});
  }
  out << dg::type_text(port);
  return printed.standard() ? out : out << " with strides [" << dg::join(printed.strides()) << ']';
}

dg::Interval interval_of(const dynamic_dimension& sizes) {
  const auto limited = [](size_t size) {
    return static_cast<int64_t>(std::min<size_t>(size, dg::kUnbounded));
  };
  return {limited(sizes.min), limited(sizes.max)};
}

}  // namespace dynagraph
