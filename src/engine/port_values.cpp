#include "engine/port_values.hpp"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <iterator>

#include "engine/trim.hpp"

namespace dg {
namespace {

// An element keeps those of the declared sizes that it has. As in onnxruntime, it need not have any.
onnx::ValueInfo element_of(const Port& port, size_t number, const Tensor& element) {
  onnx::ValueInfo info = {cat(port.name, " (element ", number, ')'), port.dtype,
                          std::vector<onnx::ValueInfo::Size>(element.rank())};
  if (!port.shape || std::ssize(*port.shape) != element.rank()) return info;
  for (int64_t axis = 0; axis < element.rank(); ++axis) {
    const Axis& declared = (*port.shape)[axis];
    if (declared.is_fixed() && declared.range.min == element.extent(axis))
      (*info.shape)[axis].value = declared.range.min;
  }
  return info;
}

// The importer makes one symbol of the dimensions that have one name and one range.
class SharedSizes {
 public:
  // False if the size disagrees with an earlier one.
  bool add(const Axis& axis, int64_t extent) {
    if (axis.name.empty() || axis.is_fixed()) return true;
    for (const auto& [other, size] : seen_) {
      if (other->name == axis.name && other->range.min == axis.range.min &&
          other->range.max == axis.range.max)
        return size == extent;
    }
    seen_.emplace_back(&axis, extent);
    return true;
  }

 private:
  absl::InlinedVector<std::pair<const Axis*, int64_t>, 8> seen_;
};

Sequence rows_of(const Tensor& stacked) {
  const Extents extents(stacked.extents().begin() + 1, stacked.extents().end());
  const size_t bytes = element_count(extents) * size_of(stacked.dtype());
  Sequence rows;
  for (int64_t row = 0; row < stacked.extent(0); ++row)
    rows.emplace_back(stacked.dtype(), extents, stacked.data() + (row * bytes), stacked.memory(),
                      stacked.owner());
  return rows;
}

PortValue value_after(const OutputHeader& header, std::vector<Tensor>::const_iterator first) {
  switch (header.kind) {
    case OutputHeader::Kind::kTensor:
      return *first;
    case OutputHeader::Kind::kElements:
      return Sequence(first, first + header.tensors);
    case OutputHeader::Kind::kRows:
      return rows_of(*first);
    default:
      return {};
  }
}

}  // namespace

std::string InputVariant::key() const {
  std::string key;
  const auto add = [&](char kind, const std::string& name) { key += cat(kind, name.size(), ' ', name); };
  for (const std::string& name : form.absent) add('a', name);
  for (const std::string& name : form.overridden) add('o', name);
  for (const std::string& name : unshared_names) add('u', name);
  for (const auto& [name, elements] : form.sequences) {
    add('s', name);
    for (const onnx::ValueInfo& element : elements) {
      for (const onnx::ValueInfo::Size& size : *element.shape) key += cat(size.value.value_or(-1), ',');
      key += ';';
    }
  }
  return key;
}

Recipe InputVariant::applied_to(Recipe recipe) const {
  recipe = with_named_cut(std::move(recipe));
  if (!form.is_plain()) recipe.model = with_input_form(*recipe.model, form);
  std::erase_if(recipe.import.input_sizes, [&](const auto& sizes) {
    return form.absent.contains(sizes.first) || form.sequences.contains(sizes.first);
  });
  recipe.import.unshared_names.insert(unshared_names.begin(), unshared_names.end());
  return recipe;
}

InputVariant variant_of(const PortValues& inputs, const Signature& signature,
                        const onnx::ImportOptions& options) {
  InputVariant variant;
  SharedSizes sizes;
  for (size_t position = 0; position < inputs.size(); ++position) {
    const Port& port = signature.input(position);
    const bool has_default = position >= signature.inputs.size();
    if (const auto* tensor = std::get_if<Tensor>(&inputs[position])) {
      if (has_default) variant.form.overridden.insert(port.name);
      for (int64_t i = 0; port.shape && i < tensor->rank(); ++i) {
        const Axis& axis = (*port.shape)[i];
        if (!sizes.add(axis, tensor->extent(i)) && !options.unshared_names.contains(axis.name))
          variant.unshared_names.insert(axis.name);
      }
    } else if (const auto* sequence = std::get_if<Sequence>(&inputs[position])) {
      std::vector<onnx::ValueInfo>& elements = variant.form.sequences[port.name];
      for (const Tensor& element : *sequence) elements.push_back(element_of(port, elements.size(), element));
    } else if (!has_default) {
      variant.form.absent.insert(port.name);
    }
  }
  return variant;
}

std::vector<Tensor> input_tensors(PortValues inputs) {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (PortValue& input : inputs) {
    if (auto* tensor = std::get_if<Tensor>(&input)) tensors.push_back(std::move(*tensor));
    if (auto* sequence = std::get_if<Sequence>(&input))
      std::ranges::move(*sequence, std::back_inserter(tensors));
  }
  return tensors;
}

PortValues output_values(const std::vector<Port>& ports, std::vector<Tensor> results) {
  PortValues values;
  values.reserve(ports.size());
  auto next = results.begin();
  for (const Port& port : ports) {
    if (port.container.is_plain()) {
      values.emplace_back(std::move(*next++));
      continue;
    }
    const auto header = OutputHeader::from(next++->extents());
    values.push_back(value_after(header, next));
    next += header.tensors;
  }
  return values;
}

}  // namespace dg
