#include "ir/known_values.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "targets/gpu/codegen/element_writer.hpp"

// Elements that are found by their position alone.
namespace dg::gpu {

std::optional<Names> ElementWriter::source_elements(const Value& value, const Lanes& lanes) {
  const auto* constant = value.as<op::Constant>();
  const auto* sizes = value.as<op::Sizes>();
  if (constant == nullptr && sizes == nullptr && value.as<op::Iota>() == nullptr) return std::nullopt;
  Names names;
  for (const Index& lane : lanes) {
    if (sizes != nullptr) {
      Names choices;
      for (const Dim& size : sizes->values) choices.push_back(cat(value.dtype(), '(', text(size), ')'));
      names.push_back(pick(choices, lane.offset));
    } else if (constant == nullptr) {
      names.push_back(cat("i64(", text(lane.offset), ')'));
    } else if (value.count() == 1 || uniform_value(value)) {
      names.push_back(literal(constant->value, 0));
    } else {
      return load(kernel().plan().add_weights(constant->value), lanes);
    }
  }
  return names;
}

// The simplifier cannot take an offset apart by run-time sizes, so the axes that stay keep their coordinates.
Index ElementWriter::reshaped_index(const Index& index, const Shape& from, const Shape& to) {
  const int64_t front = std::ranges::mismatch(from, to).in1 - from.begin();
  const int64_t back =
      std::mismatch(from.rbegin(), from.rend() - front, to.rbegin(), to.rend() - front).first - from.rbegin();
  if (front + back == 0 || static_extents(to) || index.coordinates.size() != from.size())
    return index_of(to, index.offset);
  const auto middle = [&](const Shape& all) { return axes_of(all, front, std::ssize(all) - back); };
  const Shape& at = index.coordinates;
  const Shape inner = index_of(middle(to), index_at(middle(from), middle(at)).offset).coordinates;
  return {joined(joined(axes_of(at, 0, front), inner), axes_of(at, std::ssize(at) - back, std::ssize(at))),
          index.offset};
}

std::optional<Names> ElementWriter::view_elements(const Value& value, const Lanes& lanes) {
  if (value.as<op::Concat>() != nullptr) return concat_elements(value, lanes);
  const Value x = value.input(0);
  if (value.as<op::Reshape>() != nullptr) {
    Lanes reshaped = {reshaped_index(lanes[0], value.shape(), x.shape())};
    const int64_t width = std::ssize(lanes);
    const bool in_one_row =
        x.rank() > 0 && floor_mod(x.shape().back(), width) == 0 && floor_mod(lanes[0].offset, width) == 0;
    for (int64_t lane = 1; lane < width; ++lane) {
      const bool follows = in_one_row && lanes[lane].offset == lanes[0].offset + lane;
      reshaped.push_back(follows ? next_in_row(reshaped[0], lane)
                                 : reshaped_index(lanes[lane], value.shape(), x.shape()));
    }
    return elements(x, reshaped);
  }
  if (const auto* transpose = value.as<op::Transpose>()) {
    return elements(x, map_lanes(lanes, x.shape(), [&](const Shape& at) {
                      Shape source(at.size());
                      for (size_t axis = 0; axis < at.size(); ++axis)
                        source[transpose->permutation[axis]] = at[axis];
                      return source;
                    }));
  }
  if (value.as<op::Broadcast>() != nullptr) {
    return elements(x, map_lanes(lanes, x.shape(), [&](Shape at) {
                      for (int64_t axis = 0; axis < x.rank(); ++axis) {
                        if (x.dim(axis) != value.dim(axis))
                          at[axis] = select(equal(x.dim(axis), 1), 0, at[axis]);
                      }
                      return at;
                    }));
  }
  if (const auto* slice = value.as<op::Slice>()) {
    return elements(x, map_lanes(lanes, x.shape(), [&](Shape at) {
                      at[slice->axis] = slice->start + at[slice->axis] * slice->step;
                      return at;
                    }));
  }
  return std::nullopt;
}

Names ElementWriter::concat_elements(const Value& value, const Lanes& lanes) {
  const int64_t axis = value.as<op::Concat>()->axis;
  if (!lanes_agree(lanes, axis, axis + 1)) return one_by_one(value, lanes);
  const Dim position = lanes[0].coordinates[axis];
  const auto part_elements = [&](const Value& part, const Dim& within) {
    return elements(part, map_lanes(lanes, part.shape(), [&](Shape at) {
                      at[axis] = within;
                      return at;
                    }));
  };

  Names results;
  Dim start = 0;
  for (const Value& part : value.instruction->inputs) {
    const Dim end = start + part.dim(axis);
    const Dim inside = both(less_equal(start, position), less(position, end));
    if (provably(inside)) return part_elements(part, position - start);
    if (inside != 0 && part.dim(axis) != 0) {
      if (results.empty()) results = declare(value.dtype(), lanes.size());
      open(cat("if (", text(position), " >= ", text(start), " && ", text(position), " < ", text(end), ')'));
      assign(results, part_elements(part, index(text(position - start), part.dim(axis))));
      close();
    }
    start = end;
  }
  return results.empty() ? declare(value.dtype(), lanes.size()) : results;
}

}  // namespace dg::gpu
