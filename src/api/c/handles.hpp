#pragma once

#include <dynagraph/dynagraph.h>

#include <dynagraph/dynagraph.hpp>
#include <mutex>

namespace dg::c_api {

template <class Handle, class Values>
std::vector<Handle> handles_of(const Values& values) {
  std::vector<Handle> handles;
  for (const auto& value : values) handles.push_back(Handle{value});
  return handles;
}

}  // namespace dg::c_api

// A handle holds its C++ object as `value`, and beside it whatever C borrows from it.
// NOLINTBEGIN(readability-identifier-naming)
struct dynagraph_string {
  std::string value;
};

struct dynagraph_optimals {
  dynagraph::optimals value;
};

struct dynagraph_dynamic_dimension {
  dynagraph::dynamic_dimension value;
  dynagraph::optimals optimals;
};

struct dynagraph_dynamic_dimensions {
  dynagraph::dynamic_dimensions value;
  std::vector<dynagraph_dynamic_dimension> items = dg::c_api::handles_of<dynagraph_dynamic_dimension>(value);
};

struct dynagraph_shape {
  dynagraph::shape value;
  std::vector<size_t> strides = value.strides();
};

struct dynagraph_shapes {
  dynagraph::shapes value;
  std::vector<dynagraph_shape> items = dg::c_api::handles_of<dynagraph_shape>(value);
};

struct dynagraph_program_parameter_shapes {
  dynagraph_shapes shapes;
};

struct dynagraph_argument {
  explicit dynagraph_argument(const dynagraph::argument& held) : value(held), shape{held.get_shape()} {
    if (held.is_sequence()) items = dg::c_api::handles_of<dynagraph_argument>(held.get_sub_objects());
  }

  dynagraph::argument value;
  dynagraph_shape shape;
  std::vector<dynagraph_argument> items;
};

struct dynagraph_arguments {
  struct Outputs {
    std::mutex mutex;
    std::vector<dynagraph_argument> items;
  };

  // Waits for the run.
  const std::vector<dynagraph_argument>& items() const {
    const std::scoped_lock lock(outputs->mutex);
    if (outputs->items.empty()) outputs->items = dg::c_api::handles_of<dynagraph_argument>(value);
    return outputs->items;
  }

  dynagraph::arguments value;
  std::shared_ptr<Outputs> outputs = std::make_shared<Outputs>();
};

struct dynagraph_program_parameters {
  dynagraph::program_parameters listed() const {
    dynagraph::program_parameters list;
    for (const auto& [name, value] : inputs) list.add(name, value);
    return list;
  }

  // By name, so that setting an input again releases the one before.
  std::map<std::string, dynagraph::argument> inputs;
  std::optional<dynagraph::memory> results;
};

struct dynagraph_target {
  dynagraph::target value;
  std::string description = value.description();
};

struct dynagraph_onnx_options {
  dynagraph::onnx_options value;
};

struct dynagraph_compile_options {
  dynagraph::compile_options value;
};

struct dynagraph_file_options {
  std::optional<dynagraph::target> value;
};

struct dynagraph_quantize_int8_options {
  dynagraph::quantize_int8_options value;
};

struct dynagraph_quantize_fp8_options {
  dynagraph::quantize_fp8_options value;
};

struct dynagraph_model_metadata {
  dynagraph::model_metadata value;
};

struct dynagraph_program {
  dynagraph::program value;
};
// NOLINTEND(readability-identifier-naming)
