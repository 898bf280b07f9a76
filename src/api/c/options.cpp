#include "api/c/calls.hpp"
#include "api/c/handles.hpp"
#include "base/text.hpp"

using namespace dg::c_api;

dynagraph_status dynagraph_onnx_options_create(dynagraph_onnx_options_t* out) {
  return guarded(DG_NEEDS(out), [&] { *out = new dynagraph_onnx_options; });
}

dynagraph_status dynagraph_onnx_options_set_input_parameter_shape(dynagraph_onnx_options_t handle,
                                                                  const char* name, const size_t* lengths,
                                                                  size_t lengths_size) {
  return guarded(DG_NEEDS(handle, name),
                 [&] { handle->value.set_input_parameter_shape(name, array_at(lengths, lengths_size)); });
}

dynagraph_status dynagraph_onnx_options_set_dyn_input_parameter_shape(
    dynagraph_onnx_options_t handle, const char* name, const_dynagraph_dynamic_dimensions_t dimensions) {
  return guarded(DG_NEEDS(handle, name, dimensions), [&] {
    handle->value.set_dyn_input_parameter_shape(name, dimensions->value);
    for (size_t axis = 0; axis < dimensions->items.size(); ++axis)
      handle->value.set_input_optimals(name, axis, dimensions->items[axis].optimals);
  });
}

dynagraph_status dynagraph_onnx_options_set_dim_param(dynagraph_onnx_options_t handle, const char* name,
                                                      const_dynagraph_dynamic_dimension_t dimension) {
  return guarded(DG_NEEDS(handle, name, dimension), [&] {
    handle->value.set_dim_param(name, dimension->value);
    handle->value.set_dim_param_optimals(name, dimension->optimals);
  });
}

dynagraph_status dynagraph_onnx_options_set_default_dim_value(dynagraph_onnx_options_t handle, size_t value) {
  return guarded(DG_NEEDS(handle), [&] { handle->value.set_default_dim_value(value); });
}

dynagraph_status dynagraph_onnx_options_set_default_dyn_dim_value(
    dynagraph_onnx_options_t handle, const_dynagraph_dynamic_dimension_t dimension) {
  return guarded(DG_NEEDS(handle, dimension), [&] {
    handle->value.set_default_dyn_dim_value(dimension->value);
    handle->value.set_default_optimals(dimension->optimals);
  });
}

dynagraph_status dynagraph_onnx_options_set_external_data_path(dynagraph_onnx_options_t handle,
                                                               const char* folder) {
  return guarded(DG_NEEDS(handle, folder), [&] { handle->value.set_external_data_path(folder); });
}

dynagraph_status dynagraph_onnx_options_set_initializer(dynagraph_onnx_options_t handle, const char* name,
                                                        const_dynagraph_argument_t argument) {
  return guarded(DG_NEEDS(handle, name, argument),
                 [&] { handle->value.set_initializer(name, argument->value); });
}

dynagraph_status dynagraph_onnx_options_set_switch(dynagraph_onnx_options_t handle, const char* name,
                                                   const char* value) {
  return guarded(DG_NEEDS(handle, name, value), [&] { handle->value.set_switch(name, value); });
}

dynagraph_status dynagraph_compile_options_create(dynagraph_compile_options_t* out) {
  return guarded(DG_NEEDS(out), [&] { *out = new dynagraph_compile_options; });
}

dynagraph_status dynagraph_compile_options_set_offload_copy(dynagraph_compile_options_t handle, bool value) {
  return guarded(DG_NEEDS(handle), [&] { handle->value.set_offload_copy(value); });
}

dynagraph_status dynagraph_compile_options_set_fast_math(dynagraph_compile_options_t handle, bool value) {
  return guarded(DG_NEEDS(handle), [&] { handle->value.set_fast_math(value); });
}

dynagraph_status dynagraph_compile_options_set_exhaustive_tune_flag(dynagraph_compile_options_t handle,
                                                                    bool value) {
  return guarded(DG_NEEDS(handle), [&] { handle->value.set_exhaustive_tune_flag(value); });
}

dynagraph_status dynagraph_compile_options_set_tf32(dynagraph_compile_options_t handle, bool value) {
  return guarded(DG_NEEDS(handle), [&] { handle->value.set_tf32(value); });
}

dynagraph_status dynagraph_compile_options_set_threads(dynagraph_compile_options_t handle, size_t count) {
  return guarded(DG_NEEDS(handle), [&] { handle->value.set_threads(count); });
}

dynagraph_status dynagraph_compile_options_set_switch(dynagraph_compile_options_t handle, const char* name,
                                                      const char* value) {
  return guarded(DG_NEEDS(handle, name, value), [&] { handle->value.set_switch(name, value); });
}

dynagraph_status dynagraph_file_options_create(dynagraph_file_options_t* out) {
  return guarded(DG_NEEDS(out), [&] { *out = new dynagraph_file_options; });
}

dynagraph_status dynagraph_file_options_set_file_format(dynagraph_file_options_t handle, const char* format) {
  return guarded(DG_NEEDS(handle, format), [&] {
    if (std::string_view(format) != "msgpack")
      throw dynagraph::input_error(dg::cat("programs are saved in one binary format, not as ", format));
  });
}

dynagraph_status dynagraph_file_options_set_target(dynagraph_file_options_t handle,
                                                   const_dynagraph_target_t target) {
  return guarded(DG_NEEDS(handle, target), [&] { handle->value = target->value; });
}

dynagraph_status dynagraph_quantize_int8_options_create(dynagraph_quantize_int8_options_t* out) {
  return guarded(DG_NEEDS(out), [&] { *out = new dynagraph_quantize_int8_options; });
}

dynagraph_status dynagraph_quantize_int8_options_add_calibration_data(
    dynagraph_quantize_int8_options_t handle, const_dynagraph_program_parameters_t data) {
  return guarded(DG_NEEDS(handle, data), [&] { handle->value.add_calibration_data(data->listed()); });
}

dynagraph_status dynagraph_quantize_int8_options_add_op_name(dynagraph_quantize_int8_options_t handle,
                                                             const char* name) {
  return guarded(DG_NEEDS(handle, name), [&] { handle->value.add_op_name(name); });
}

dynagraph_status dynagraph_quantize_fp8_options_create(dynagraph_quantize_fp8_options_t* out) {
  return guarded(DG_NEEDS(out), [&] { *out = new dynagraph_quantize_fp8_options; });
}

dynagraph_status dynagraph_quantize_fp8_options_add_calibration_data(
    dynagraph_quantize_fp8_options_t handle, const_dynagraph_program_parameters_t data) {
  return guarded(DG_NEEDS(handle, data), [&] { handle->value.add_calibration_data(data->listed()); });
}
