#include "engine/signature.hpp"

#include <map>
#include <set>

#include "base/error.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

// A range that reaches this far says only that the size is not limited.
const int64_t kNoLimit = onnx::ImportOptions().default_size.max;

template <class Named>
std::vector<std::string> names_of(const std::vector<Named>& items) {
  std::vector<std::string> names;
  for (const Named& item : items) names.push_back(item.name);
  return names;
}

std::string size_name(const onnx::ValueInfo* declared, size_t rank, size_t axis) {
  return declared && declared->shape && declared->shape->size() == rank ? (*declared->shape)[axis].name : "";
}

Port inferred_port(const std::string& name, const TensorType& type, const onnx::ValueInfo* declared) {
  std::vector<Axis> axes;
  for (const Dim& size : type.shape) {
    const Interval range = size.interval();
    axes.push_back({{std::max<int64_t>(range.min, 0), std::max<int64_t>(range.max, 0)},
                    size_name(declared, type.shape.size(), axes.size())});
  }
  return {name, type.dtype, std::move(axes)};
}

std::vector<Port> inferred_outputs(const Recipe& recipe, const Module& module) {
  std::map<std::string_view, const onnx::ValueInfo*> declarations;
  if (!recipe.is_trimmed()) {
    for (const onnx::ValueInfo& output : onnx::info(*recipe.model).outputs)
      declarations.emplace(output.name, &output);
  }
  std::vector<Port> ports;
  for (size_t i = 0; i < module.outputs.size(); ++i) {
    const std::string& name = module.output_names[i];
    const onnx::ValueInfo* declared = declarations[name];
    if (declared == nullptr || declared->container.is_plain() || !recipe.import.outputs.empty()) {
      ports.push_back(inferred_port(name, module.outputs[i].type(), declared));
      continue;
    }
    const auto header = OutputHeader::from(*static_extents(module.outputs[i].shape()));
    i += header.tensors;
    ports.push_back(header.kind == OutputHeader::Kind::kTensor
                        ? inferred_port(name, module.outputs[i].type(), declared)
                        : Port{name, declared->dtype});
    ports.back().container = declared->container;
  }
  return ports;
}

void require_name(const std::string& name, const std::vector<std::string>& names, const char* kind) {
  if (std::ranges::find(names, name) != names.end()) return;
  const std::string nearest = nearest_word(name, names);
  throw InputError() << "the model has no " << kind << " '" << name << "'"
                     << (nearest.empty() ? "." : cat("; did you mean '", nearest, "'?")) << " It has "
                     << (names.empty() ? "none" : join(names));
}

void check_range(const Interval& range, const std::string& owner) {
  if (range.min < 0 || range.min > range.max || range.max > op::kLargestSize) {
    throw InputError() << range.min << ".." << range.max << " is not a range of sizes, for " << owner;
  }
}

bool fits(const std::vector<Axis>& axes, const Extents& extents) {
  return std::ranges::equal(axes, extents,
                            [](const Axis& axis, int64_t extent) { return axis.nearest(extent) == extent; });
}

std::string shape_hint(const std::vector<Axis>& axes, const Extents& given) {
  if (given.size() == 4 && fits(axes, {given[0], given[3], given[1], given[2]})) {
    return "; it looks like NHWC, and the model takes NCHW: transpose it by (0, 3, 1, 2)";
  }
  if (given.size() == 4 && fits(axes, {given[0], given[2], given[3], given[1]})) {
    return "; it looks like NCHW, and the model takes NHWC: transpose it by (0, 2, 3, 1)";
  }
  Extents batched = given;
  batched.insert(batched.begin(), 1);
  if (fits(axes, batched)) return "; add a leading batch axis";
  if (given.size() == 3 && fits(axes, {1, given[2], given[0], given[1]})) {
    return "; it looks like HWC, and the model takes NCHW: transpose it by (2, 0, 1) and add a batch axis";
  }
  return "";
}

void check_integers_fit(const Port& port, const Tensor& input) {
  for (int64_t i = 0; i < input.count(); ++i) {
    const int64_t value = input.int_at(i);
    const bool beyond_int64 = input.dtype() == DType::kU64 && value < 0;
    if (beyond_int64 || value < lowest_integer(port.dtype) || value > highest_integer(port.dtype)) {
      throw InputError() << "input '" << port.name << "' takes " << port.dtype << ", and the "
                         << input.dtype() << " value "
                         << (beyond_int64 ? cat(static_cast<uint64_t>(value)) : cat(value)) << " at position "
                         << i << " does not fit";
    }
  }
}

}  // namespace

std::optional<size_t> Signature::find_input(const std::string& name) const {
  for (size_t position = 0; position < input_count(); ++position) {
    if (input(position).name == name) return position;
  }
  return std::nullopt;
}

size_t Signature::input_position(const std::string& name) const {
  const std::optional<size_t> position = find_input(name);
  if (!position) require_name(name, names_of(inputs), "input");
  return *position;
}

Port declared_input(const onnx::ValueInfo& input, const onnx::ImportOptions& options) {
  const auto given = options.input_sizes.find(input.name);
  if (given == options.input_sizes.end() && !input.shape)
    return {input.name, input.dtype, std::nullopt, input.container};
  std::vector<Axis> axes(given == options.input_sizes.end() ? input.shape->size() : given->second.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis] = {options.range_of(input, axis), size_name(&input, axes.size(), axis)};
  }
  return {input.name, input.dtype, std::move(axes), input.container};
}

Signature signature_of(const Recipe& recipe, const std::optional<Module>& module) {
  const onnx::ModelInfo& info = onnx::info(*recipe.model);
  Signature signature;
  for (const onnx::ValueInfo& input : info.inputs)
    signature.inputs.push_back(declared_input(input, recipe.import));
  for (const onnx::ValueInfo& input : info.defaulted_inputs)
    signature.defaulted.push_back(declared_input(input, recipe.import));
  if (module) {
    signature.outputs = inferred_outputs(recipe, *module);
  } else if (recipe.is_trimmed()) {
    for (size_t i = 0; i < recipe.cut.size(); ++i) signature.outputs.push_back({cat("output_", i)});
  } else {
    for (const onnx::ValueInfo& output : info.outputs)
      signature.outputs.push_back({output.name, output.dtype, std::nullopt, output.container});
  }
  return signature;
}

std::string type_text(const Port& port) {
  if (!port.container.is_plain()) {
    Port inner = port;
    (port.container.optional ? inner.container.optional : inner.container.sequence) = false;
    return cat(port.container.optional ? "optional(" : "seq(", type_text(inner), ')');
  }
  if (!port.shape) return cat(port.dtype, "[...]");
  std::vector<std::string> sizes;
  for (const Axis& axis : *port.shape) {
    const auto [least, most] = axis.range;
    if (axis.is_fixed()) {
      sizes.push_back(cat(least));
    } else if (least == 0 && most >= kNoLimit) {
      sizes.push_back(axis.name.empty() ? "?" : axis.name);
    } else {
      sizes.push_back(
          cat(axis.name, axis.name.empty() ? "" : " in ", least, "..", most < kNoLimit ? cat(most) : ""));
    }
  }
  return cat(port.dtype, '[', join(sizes), ']');
}

void check_size_options(const Recipe& recipe) {
  const std::vector<onnx::ValueInfo>& inputs = onnx::info(*recipe.model).inputs;
  check_range(recipe.import.default_size, "unknown dimensions");
  for (const auto& [name, ranges] : recipe.import.input_sizes) {
    require_name(name, names_of(inputs), "input");
    const auto& declared = std::ranges::find(inputs, name, &onnx::ValueInfo::name)->shape;
    if (declared && declared->size() != ranges.size()) {
      throw InputError() << "input '" << name << "' has " << declared->size() << " dimensions, but "
                         << ranges.size() << " sizes were given";
    }
    for (const Interval& range : ranges) check_range(range, cat("input '", name, "'"));
  }
  std::set<std::string> size_names;
  for (const onnx::ValueInfo& input : inputs) {
    for (const auto& size : input.shape.value_or(std::vector<onnx::ValueInfo::Size>())) {
      if (!size.name.empty()) size_names.insert(size.name);
    }
  }
  for (const auto& [name, range] : recipe.import.named_sizes) {
    require_name(name, {size_names.begin(), size_names.end()}, "input dimension");
    check_range(range, cat("the dimension '", name, "'"));
  }
}

Tensor shaped_input(const Port& port, Tensor input) {
  if (!port.shape || fits(*port.shape, input.extents())) return input;
  if (port.shape->empty() && input.extents() == Extents{1}) return input.reshaped({});
  throw InputError() << "input '" << port.name << "' has the shape " << input.extents()
                     << ", but the program takes " << type_text(port)
                     << shape_hint(*port.shape, input.extents());
}

Tensor converted_input(const Port& port, const Tensor& input) {
  if (is_float(port.dtype) != is_float(input.dtype()) || input.memory() == Memory::kDevice) {
    throw InputError() << "input '" << port.name << "' is " << input.dtype() << ", but the program takes "
                       << port.dtype
                       << (input.memory() == Memory::kDevice ? "; device memory is not converted" : "");
  }
  if (!is_float(port.dtype)) check_integers_fit(port, input);
  return input.converted(port.dtype);
}

}  // namespace dg
