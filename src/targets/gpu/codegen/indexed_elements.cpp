#include "ir/known_values.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/selection.hpp"
#include "targets/gpu/codegen/element_writer.hpp"

// Elements whose position comes from data.
namespace dg::gpu {
namespace {

bool surely_inside(const Value& indices, const Dim& size) {
  if (indices.as<op::NonZero>() != nullptr && provably(less_equal(indices.input(0).count(), size)))
    return true;
  return element_range(indices).within({0, size.interval().min - 1});
}

}  // namespace

std::string ElementWriter::checked_index(const Instruction& instruction, size_t site, const Value& indices,
                                         const Index& at, const Dim& size, bool wraps) {
  std::string given = element(indices, at);
  if (surely_inside(bindings_.origin_of(indices), size)) return given;
  const auto kind = wraps ? FaultSite::Kind::kIndex : FaultSite::Kind::kIndexFromStart;
  const size_t slot = kernel().plan().fault_slot(instruction, site, kind, size);
  return let("i64", call("checked_index", {wraps}, {given, text(size), kernel().fault_site(slot)}));
}

Names ElementWriter::gather_elements(const Value& value, const Lanes& lanes) {
  const op::Gather& gather = *value.as<op::Gather>();
  const Value data = value.input(0);
  const Value indices = value.input(1);
  const int64_t after = gather.axis + indices.rank() - gather.batch;
  if (!lanes_agree(lanes, 0, gather.batch) || !lanes_agree(lanes, gather.axis, after))
    return one_by_one(value, lanes);

  const Shape& first = lanes[0].coordinates;
  const Dim& size = data.dim(gather.axis);
  const Index which =
      index_at(indices.shape(), joined(axes_of(first, 0, gather.batch), axes_of(first, gather.axis, after)));
  const std::string checked = checked_index(*value.instruction, 0, indices, which, size);
  const auto taken = [&](const std::string& position) {
    const Dim row = index(position, size);
    return elements(data, map_lanes(lanes, data.shape(), [&](const Shape& at) {
                      return joined(joined(axes_of(at, 0, gather.axis), {row}),
                                    axes_of(at, after, value.rank()));
                    }));
  };
  // After a fault the first element does as well as 0, and needs no branch; but an empty axis has none.
  if (surely_inside(bindings_.origin_of(indices), size)) return taken(checked);
  if (size.interval().min > 0) return taken(call("greatest", {"i64"}, {checked, 0}));
  Names results = declare(value.dtype(), lanes.size());
  open(cat("if (", checked, " >= 0)"));
  assign(results, taken(checked));
  close();
  return results;
}

Names ElementWriter::steps_of_block(const Instruction& dequantize, const Dim& row, const Dim& block) {
  Names steps;
  for (const Value& input : std::span(dequantize.inputs).subspan(1))
    steps.push_back(
        call("convert", {"f32"}, {element_at(input, input.rank() == 0 ? Shape() : Shape{row, block})}));
  return steps;
}

Names ElementWriter::dequantized_elements(const Value& value, const Lanes& lanes) {
  const op::Dequantize& op = *value.as<op::Dequantize>();
  const int64_t per_byte = 8 / op.bits;
  Names results;
  for (const Index& lane : lanes) {
    const Dim &row = lane.coordinates[0], &column = lane.coordinates[1];
    const Code code = cat("f32(", element_at(value.input(0), {row, floor_div(column, per_byte)}), " >> ",
                          text(floor_mod(column, per_byte) * op.bits), " & ", (1 << op.bits) - 1, ')');
    const Names steps = steps_of_block(*value.instruction, row, floor_div(column, op.block));
    results.push_back(let(op.dtype, call("convert", {op.dtype},
                                         {call("fn::mul", {call("fn::sub", {code, steps[1]}), steps[0]})})));
  }
  return results;
}

std::optional<Names> ElementWriter::indexed_elements(const Value& value, const Lanes& lanes) {
  if (value.as<op::Dequantize>() != nullptr) return dequantized_elements(value, lanes);
  if (value.as<op::Gather>() != nullptr) return gather_elements(value, lanes);
  const auto* ravel = value.as<op::Ravel>();
  const auto* unravel = value.as<op::Unravel>();
  const auto* locate = value.as<op::Locate>();
  if (ravel == nullptr && unravel == nullptr && locate == nullptr) return std::nullopt;
  if (lanes.size() > 1) return one_by_one(value, lanes);

  const Value x = value.input(0);
  const Shape& at = lanes[0].coordinates;
  const auto coordinate = [&](size_t site, const Index& from, const Dim& size) {
    return index(cat("greatest<i64>(", checked_index(*value.instruction, site, x, from, size), ", 0)"), size);
  };
  if (unravel != nullptr) {
    const Shape front = axes_of(at, 0, x.rank());
    const Dim offset = index(element_at(x, front), element_count(unravel->shape));
    Names choices;
    for (const Dim& part : index_of(unravel->shape, offset).coordinates)
      choices.push_back(cat("i64(", text(part), ')'));
    return Names{pick(choices, at.back())};
  }
  const Shape& shape = ravel != nullptr ? ravel->shape : locate->shape;
  Shape coordinates;
  if (ravel != nullptr) {
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      coordinates.push_back(coordinate(axis, index_at(x.shape(), joined(at, {axis})), shape[axis]));
    }
  } else {
    coordinates = at;
    coordinates[locate->axis] = coordinate(0, lanes[0], shape[locate->axis]);
  }
  return Names{cat("i64(", text(index_at(shape, coordinates).offset), ')')};
}

}  // namespace dg::gpu
