#include "verify/cases/indirect.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ir/builder.hpp"
#include "ir/edit.hpp"
#include "ir/ops/sources.hpp"

namespace dg::cases {
namespace {

// How much the stored sizes exceed the true ones.
constexpr int64_t kMargin = 2;
// As a float or an integer this is huge, so a margin that leaks into a result shows.
constexpr int kMarginByte = 0x7b;

template <class Sequence>
Sequence reversed(Sequence items) {
  std::ranges::reverse(items);
  return items;
}

Shape substituted(Shape shape, const Substitution& sizes) {
  for (Dim& dim : shape) dim = sizes(dim);
  return shape;
}

Value view_of(Builder& builder, Value stored, const Shape& shape) {
  Extents axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  Value view = builder.transpose(stored, reversed(axes));
  for (const int64_t axis : axes) view = builder.slice(view, axis, 0, shape[axis]);
  return view;
}

Tensor stored_form(const Tensor& input, const Extents& extents) {
  Tensor stored(input.dtype(), reversed(extents));
  std::fill_n(stored.data(), stored.bytes(), std::byte(input.dtype() == DType::kBool ? 1 : kMarginByte));
  const Extents strides = reversed(strides_of(stored.extents()));
  const size_t width = size_of(input.dtype());
  Extents index(extents.size());
  for (int64_t from = 0; from < input.count(); ++from, next_index(index, input.extents())) {
    const int64_t to = std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
    std::memcpy(stored.data() + (to * width), input.data() + (from * width), width);
  }
  return stored;
}

}  // namespace

Module indirect_module(const Module& direct) {
  Module module;
  Builder builder(module);
  Substitution stored_sizes;
  Substitution true_sizes;
  for (const Dim& size : direct.input_sizes) {
    const Interval range = size.interval();
    const Dim stored = Dim::symbol(size.name() + "_stored", {range.min + kMargin, range.max + kMargin});
    const Value holder = module.add_parameter(size.name(), {DType::kI64, {}});
    const Dim read = builder.add_instruction(op::ReadSize{range.min, range.max}, {holder}).symbols[0];
    module.input_sizes.push_back(stored);
    stored_sizes.add(size, stored);
    true_sizes.add(size, min(read, stored));
  }

  Values views;
  for (const Value& parameter : direct.parameters) {
    const TensorType type{parameter.dtype(), reversed(substituted(parameter.shape(), stored_sizes))};
    const Value stored = module.add_parameter(parameter.as<op::Parameter>()->name, type);
    views.push_back(view_of(builder, stored, substituted(parameter.shape(), true_sizes)));
  }
  module.outputs = inline_module(module, direct, views);
  module.output_names = direct.output_names;
  tidy(module, true_sizes);
  return module;
}

std::vector<Tensor> indirect_inputs(const Module& direct, const Extents& sizes,
                                    std::span<const Tensor> inputs) {
  std::vector<Tensor> all;
  SizeValues stored_sizes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    all.push_back(Tensor::from_ints(DType::kI64, {}, {sizes[i]}));
    stored_sizes.bind(direct.input_sizes[i], sizes[i] + kMargin);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    all.push_back(stored_form(inputs[i], stored_sizes.evaluate(direct.parameters[i].shape())));
  }
  return all;
}

}  // namespace dg::cases
