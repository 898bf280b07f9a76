#include "ir/type.hpp"

#include <algorithm>
#include <numeric>
#include <ostream>

#include "base/text.hpp"

namespace dg {

Shape shape_of(const Extents& extents) { return {extents.begin(), extents.end()}; }

std::optional<Extents> static_extents(const Shape& shape) {
  Extents extents;
  for (const Dim& dim : shape) {
    if (!dim.is_constant()) return std::nullopt;
    extents.push_back(dim.constant());
  }
  return extents;
}

Dim element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies());
}

Shape axes_of(const Shape& shape, int64_t first, int64_t last) {
  return {shape.begin() + first, shape.begin() + last};
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

bool provably_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return provably_equal(x, y); });
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << '[' << join(shape) << ']'; }

Dim broadcast_size(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  // One element of an axis that may be empty.
  if (min(a, 1) == b) return a;
  if (min(b, 1) == a) return b;
  // A size that is never 1 must be the result.
  if (b.is_constant() || equal(b, 1) == 0) return a.is_constant() ? a : b;
  if (a.is_constant() || equal(a, 1) == 0 || provably_equal(a, b)) return a;
  // One that already is the result of broadcasting with the other stays, so that chains do not nest.
  const auto absorbs = [](const Dim& result, const Dim& other) {
    return is_broadcast_choice(result) && (result.operands()[1] == other || result.operands()[2] == other);
  };
  if (absorbs(a, b)) return a;
  if (absorbs(b, a)) return b;
  const auto [first, second] = std::minmax(a, b, DimOrder());
  return select(equal(first, 1), second, first);
}

bool is_broadcast_choice(const Dim& size) {
  return size.kind() == Dim::Kind::kSelect && size.operands()[0] == equal(size.operands()[2], 1);
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const size_t lead = result.size() - shorter.size();
  for (size_t i = 0; i < shorter.size(); ++i) result[lead + i] = broadcast_size(result[lead + i], shorter[i]);
  return result;
}

std::ostream& operator<<(std::ostream& out, const TensorType& type) {
  return out << type.dtype << type.shape;
}

bool may_vanish(const Dim& count, const Dim& spread) {
  return spread.interval().min == 0 && !provably(less_equal(equal(spread, 0), equal(count, 0)));
}

}  // namespace dg
