#include "targets/gpu/codegen/element_writer.hpp"

#include <algorithm>

#include "ir/ops/fusion.hpp"
#include "ir/ops/movement.hpp"

namespace dg::gpu {
namespace {

bool are_one_vector(const Lanes& lanes) {
  const int64_t width = std::ssize(lanes);
  for (int64_t lane = 1; lane < width; ++lane) {
    if (lanes[lane].offset != lanes[0].offset + lane) return false;
  }
  return width > 1 && floor_mod(lanes[0].offset, width) == 0;
}

}  // namespace

Names elements_of_vector(const Code& vector, size_t count) {
  Names names;
  for (size_t lane = 0; lane < count; ++lane) names.push_back(subscript(vector + ".v", lane));
  return names;
}

Lanes map_lanes(const Lanes& lanes, const Shape& shape, const std::function<Shape(Shape)>& map) {
  Lanes mapped;
  for (const Index& lane : lanes) mapped.push_back(index_at(shape, map(lane.coordinates)));
  return mapped;
}

bool lanes_agree(const Lanes& lanes, int64_t first, int64_t last) {
  return std::ranges::all_of(lanes, [&](const Index& lane) {
    return axes_of(lane.coordinates, first, last) == axes_of(lanes[0].coordinates, first, last);
  });
}

void Bindings::enter(const Instruction& fusion) {
  for (size_t i = 0; i < fusion.inputs.size(); ++i) {
    const Value parameter = fusion.modules[0].parameters[i];
    stored[parameter] = stored.at(fusion.inputs[i]);
    arguments[parameter] = fusion.inputs[i];
  }
}

Value Bindings::origin_of(Value value) const {
  value = op::without_reshapes(value);
  const auto argument = arguments.find(value);
  if (argument == arguments.end()) return value;
  value = op::without_reshapes(argument->second);
  const auto* fusion = value.as<op::Fusion>();
  const bool is_input_fusion = fusion != nullptr && fusion->kind == op::Fusion::Kind::kInput;
  return is_input_fusion ? value.instruction->modules[0].outputs[value.index] : value;
}

ElementWriter::ElementWriter(KernelWriter& kernel, const Bindings& bindings)
    : CodeScope(kernel), bindings_(bindings) {
  kernel.include("kernels/pointwise.hpp");
}

Names ElementWriter::elements(const Value& value, const Lanes& lanes) {
  if (const auto alias = aliases.find(value); alias != aliases.end()) return elements(alias->second, lanes);
  if (const auto pin = pinned.find(value); pin != pinned.end())
    return pin->second.size() == 1 ? Names(lanes.size(), pin->second[0]) : pin->second;
  Names names;
  for (const Index& lane : lanes) {
    if (const std::optional<std::string> known = recall(value, lane.offset)) names.push_back(*known);
  }
  if (names.size() == lanes.size()) return names;
  const auto same_offset = [&](const Index& lane) { return lane.offset == lanes[0].offset; };
  if (lanes.size() > 1 && std::ranges::all_of(lanes, same_offset))
    return Names(lanes.size(), element(value, lanes[0]));

  const auto buffer = bindings_.stored.find(value);
  names = buffer != bindings_.stored.end() ? load(buffer->second, lanes) : compute(value, lanes);
  remember(value, lanes, names);
  return names;
}

Names ElementWriter::compute(const Value& value, const Lanes& lanes) {
  if (value.count() == 0) return Names(lanes.size(), type_name(value.dtype()) + "()");
  for (const auto family : {&ElementWriter::source_elements, &ElementWriter::view_elements,
                            &ElementWriter::indexed_elements, &ElementWriter::window_elements}) {
    if (std::optional<Names> names = (this->*family)(value, lanes)) return std::move(*names);
  }
  return pointwise_elements(value, lanes);
}

Names ElementWriter::one_by_one(const Value& value, const Lanes& lanes) {
  Names names;
  for (const Index& lane : lanes) names.push_back(compute(value, {lane})[0]);
  return names;
}

Names ElementWriter::load(BufferId buffer, const Lanes& lanes) {
  const std::string span = kernel().read(buffer);
  const DType dtype = kernel().plan().buffer(buffer).type.dtype;
  Names names;
  if (are_one_vector(lanes)) {
    const std::string vector = let("auto", call(span + ".load", {lanes.size()}, {text(lanes[0].offset)}));
    return elements_of_vector(vector, lanes.size());
  }
  for (const Index& lane : lanes) {
    const std::optional<std::string> taken =
        intercept_load ? intercept_load(buffer, lane.offset) : std::nullopt;
    names.push_back(taken ? *taken : let(type_name(dtype), cat(span, '[', text(lane.offset), ']')));
  }
  return names;
}

void ElementWriter::store(BufferId buffer, const Lanes& lanes, const Names& values) {
  const std::string span = kernel().write(buffer);
  if (are_one_vector(lanes)) {
    return kernel().run(call(span + ".store", {lanes.size()}, {text(lanes[0].offset), vector_of(values)}));
  }
  for (size_t lane = 0; lane < lanes.size(); ++lane)
    kernel().line(span, '[', text(lanes[lane].offset), "] = ", values[lane], ';');
}

Names ElementWriter::declare(DType dtype, size_t count) {
  Names variables;
  while (variables.size() < count) variables.push_back(variable(dtype));
  return variables;
}

void ElementWriter::assign(const Names& variables, const Names& values) {
  for (size_t i = 0; i < variables.size(); ++i) kernel().line(variables[i], " = ", values[i], ';');
}

std::string ElementWriter::pick(const Names& choices, const Dim& number) {
  if (number.is_constant())
    return choices[std::clamp<int64_t>(number.constant(), 0, std::ssize(choices) - 1)];
  std::string chain;
  for (size_t i = 0; i + 1 < choices.size(); ++i)
    chain += cat(text(number), " == ", i, " ? ", choices[i], " : ");
  return let("auto", chain + choices.back());
}

}  // namespace dg::gpu
