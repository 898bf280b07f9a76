#include "runtime/bounds.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace dg {
namespace {

// With the host's sizes at their smallest, what remains of the bound is due to the data.
bool data_can_exceed(const Dim& size, int64_t sign, int64_t most, const IsKnown& known,
                     const Limits& limits) try {
  if (std::ranges::all_of(size.symbols(), known)) return false;
  const Dim bound = upper_bound(size * sign, known, limits);
  SizeValues smallest;
  for (const Dim& symbol : bound.symbols())
    smallest.bind(symbol, std::max<int64_t>(symbol.interval().min, 1));
  return smallest.evaluate(bound) > most;
} catch (const RunError&) {
  return true;
}

constexpr int64_t kMostHarmless = 256;

void add_unbounded_parts(const Dim& size, int64_t sign, const IsKnown& known, const Limits& limits,
                         std::vector<Dim>& parts) {
  if (!data_can_exceed(size, sign, kMostHarmless, known, limits)) return;
  const std::span<const Dim> operands = size.operands();
  if (size.kind() == Dim::Kind::kSum) {
    for (size_t i = 0; i < operands.size(); ++i)
      add_unbounded_parts(operands[i], size.coefficients()[i] < 0 ? -sign : sign, known, limits, parts);
  } else if (size.kind() == Dim::Kind::kProduct) {
    for (const Dim& factor : operands) {
      for (const int64_t own : {1, -1}) add_unbounded_parts(factor, own, known, limits, parts);
    }
  } else if (std::ranges::count(parts, size * sign) == 0) {
    parts.push_back(size * sign);
  }
}

}  // namespace

bool has_useful_bound(const Dim& count, DType dtype, const IsKnown& known, const Limits& limits) {
  // Reserving more than this for a tensor that is probably far smaller costs more than a wait does.
  constexpr int64_t kMostReservedBytes = int64_t{2} << 30;
  return !data_can_exceed(count, 1, kMostReservedBytes / static_cast<int64_t>(size_of(dtype)), known, limits);
}

std::vector<Dim> unbounded_parts(const Dim& size, const IsKnown& known, const Limits& limits) {
  std::vector<Dim> parts;
  add_unbounded_parts(size, 1, known, limits, parts);
  return parts;
}

bool has_cancelling_parts(const Dim& size, const IsKnown& known) {
  if (size.kind() != Dim::Kind::kSum) return false;
  const auto reaches = [&](size_t term, int64_t sign) {
    return data_can_exceed(size.operands()[term], size.coefficients()[term] < 0 ? -sign : sign, INT32_MAX / 2,
                           known, {});
  };
  for (size_t rising = 0; rising < size.operands().size(); ++rising) {
    for (size_t falling = 0; falling < size.operands().size(); ++falling) {
      if (rising != falling && reaches(rising, 1) && reaches(falling, -1)) return true;
    }
  }
  return false;
}

}  // namespace dg
