#include "engine/generated_sizes.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "engine/size_conditions.hpp"

namespace dg {
namespace {

constexpr int64_t kImageSide = 224;
constexpr int64_t kUsualLength = 128;
constexpr double kMostInputElements = 1 << 22;

bool is_named_batch(const Axis& axis) { return absl::StrContains(absl::AsciiStrToLower(axis.name), "batch"); }

bool is_batch_axis(const std::vector<Axis>& axes, size_t axis) {
  if (std::ranges::any_of(axes, is_named_batch)) return is_named_batch(axes[axis]);
  if (axis != 0 || axes.size() == 1) return false;
  if (axes.size() > 2 || !axes[1].is_fixed()) return true;
  // The rows of a table, such as tokens or boxes, are no batch unless their name suggests it.
  const std::string& name = axes[0].name;
  return name.empty() || name == "N" || absl::EqualsIgnoreCase(name, "b");
}

// [N, C, H, W] or [N, H, W, C], or the same without N.
bool is_image(const std::vector<Axis>& axes) {
  if (axes.size() != 3 && axes.size() != 4) return false;
  const Axis& first = axes[axes.size() - 3];
  const auto has_colors = [](const Axis& axis) { return axis.range == Interval{3, 3}; };
  if (axes.size() == 3) return has_colors(first) || (has_colors(axes[2]) && !is_named_batch(first));
  return (!axes[2].is_fixed() && !axes[3].is_fixed() && (!first.is_fixed() || first.range.max <= 4)) ||
         has_colors(first) || has_colors(axes[3]);
}

Extents usual_extents(const std::vector<Axis>& axes, const OpenExtents& given) {
  const bool image = is_image(axes);
  Extents extents(axes.size());
  for (int64_t length = image ? kImageSide : kUsualLength; length > 0; length /= 2) {
    double elements = 1;
    for (size_t i = 0; i < axes.size(); ++i) {
      const bool is_batch = is_batch_axis(axes, i) && !(image && axes.size() == 3);
      const bool is_channels = image && axes.size() == 4 && i == 1 && !axes[3].is_fixed();
      extents[i] = given[i].value_or(axes[i].nearest(is_batch ? 1 : is_channels ? 3 : length));
      elements *= static_cast<double>(extents[i]);
    }
    if (elements <= kMostInputElements) break;
  }
  return extents;
}

// One free size, which several axes may share.
struct FreeSize {
  Interval range;
  int64_t usual = 1;
  std::vector<std::pair<size_t, size_t>> places;  // input and axis
};

// Every size up to 2048 and ever fewer beyond, by their ratio to `usual`.
std::vector<int64_t> sizes_near(int64_t usual) {
  std::vector<int64_t> sizes;
  for (int64_t size = 1; size <= 1 << 20; size += std::max<int64_t>(1, std::bit_floor<uint64_t>(size) / 1024))
    sizes.push_back(size);
  const auto center = static_cast<double>(usual);
  std::ranges::stable_sort(sizes, {}, [&](int64_t size) {
    return std::max(static_cast<double>(size) / center, center / static_cast<double>(size));
  });
  return sizes;
}

// Mends the first condition that fails by the least change that keeps the earlier ones, until none fails.
class SizeSearch {
 public:
  SizeSearch(const Module& module, const std::vector<FreeSize>& free, bool usual_only)
      : module_(module), free_(free), conditions_(module, usual_only) {}

  std::optional<std::vector<Extents>> from(std::vector<Extents> extents) const {
    for (size_t met = count_met(extents); met < conditions_.count(); met = count_met(extents)) {
      if (!mend(met, extents)) return std::nullopt;
    }
    return extents;
  }

 private:
  using Group = std::vector<const FreeSize*>;

  size_t count_met(const std::vector<Extents>& extents) const {
    SizeValues sizes;
    for (size_t i = 0; i < extents.size(); ++i) {
      const Shape& shape = module_.parameters[i].shape();
      for (size_t axis = 0; axis < std::min(shape.size(), extents[i].size()); ++axis) {
        if (shape[axis].is_symbol()) sizes.bind(shape[axis], extents[i][axis]);
      }
    }
    // A shape of the wrong rank, which the run will refuse.
    if (!std::ranges::all_of(module_.input_sizes, [&](const Dim& size) { return sizes.has(size); }))
      return conditions_.count();
    return conditions_.count_met(std::move(sizes));
  }

  // What to vary together: sizes that are alike, as an image's sides are, and then each alone.
  std::vector<Group> groups_for(size_t condition) const {
    std::map<int64_t, Group> alike;
    std::vector<Group> alone;
    for (const FreeSize& size : free_) {
      const auto [input, axis] = size.places[0];
      if (!conditions_.sources(condition).contains(module_.parameters[input].shape()[axis])) continue;
      alike[size.usual].push_back(&size);
      alone.push_back({&size});
    }
    std::vector<Group> groups;
    for (const auto& [usual, group] : alike) {
      if (group.size() > 1) groups.push_back(group);
    }
    groups.insert(groups.end(), alone.begin(), alone.end());
    return groups;
  }

  bool mend(size_t condition, std::vector<Extents>& extents) const {
    std::vector<Extents> best;
    double least_change = INFINITY;
    for (const Group& group : groups_for(condition)) {
      const auto usual = static_cast<double>(group[0]->usual);
      for (const int64_t candidate : sizes_near(group[0]->usual)) {
        const double change = std::fabs(std::log(static_cast<double>(candidate) / usual));
        if (change >= least_change) break;
        std::vector<Extents> tried = extents;
        for (const FreeSize* size : group) {
          for (const auto& [input, axis] : size->places)
            tried[input][axis] = std::clamp(candidate, size->range.min, size->range.max);
        }
        if (count_met(tried) <= condition) continue;
        best = std::move(tried);
        least_change = change;
      }
    }
    if (best.empty()) return false;
    extents = std::move(best);
    return true;
  }

  const Module& module_;
  const std::vector<FreeSize>& free_;
  SizeConditions conditions_;
};

}  // namespace

std::vector<Extents> choose_sizes(const Program& program, const std::vector<OpenExtents>& inputs) {
  std::vector<Extents> extents;
  std::vector<FreeSize> free;
  std::map<std::string, size_t> by_name;
  for (const OpenExtents& given : inputs) {
    const size_t input = extents.size();
    Extents& chosen = extents.emplace_back();
    for (const std::optional<int64_t>& extent : given) chosen.push_back(extent.value_or(0));
    if (std::ranges::count(given, std::optional<int64_t>()) == 0) continue;
    const std::vector<Axis>& axes = *program.signature().input(input).shape;
    chosen = usual_extents(axes, given);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (given[i] || axes[i].is_fixed()) continue;
      const size_t number =
          axes[i].name.empty() ? free.size() : by_name.emplace(axes[i].name, free.size()).first->second;
      if (number == free.size()) free.push_back({axes[i].range, std::max<int64_t>(chosen[i], 1)});
      free[number].places.emplace_back(input, i);
      chosen[i] = axes[i].nearest(free[number].usual);
    }
  }
  const size_t count = program.signature().inputs.size();
  // The others have initializers, and are no parameters of the module.
  std::erase_if(free, [&](const FreeSize& size) { return size.places[0].first >= count; });
  if (free.empty() || !program.imported()) return extents;

  for (FreeSize& size : free) std::erase_if(size.places, [&](const auto& at) { return at.first >= count; });
  for (const bool usual_only : {true, false}) {
    const SizeSearch search(*program.imported(), free, usual_only);
    if (const auto found = search.from({extents.begin(), extents.begin() + static_cast<ptrdiff_t>(count)})) {
      std::ranges::copy(*found, extents.begin());
      return extents;
    }
  }
  for (const FreeSize& size : free) {
    for (const auto& [input, axis] : size.places)
      extents[input][axis] = std::clamp<int64_t>(1, size.range.min, size.range.max);
  }
  return extents;
}

}  // namespace dg
