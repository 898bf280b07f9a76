#pragma once

/* The C API, and the stable binary interface. It is C99, and has the names of MIGraphX's migraphx.h.
 * Each function does what its namesake in dynagraph.hpp does. See docs/c.md.
 *
 * - Results come first, and are written only on success.
 * - A result of the type dynagraph_X_t is the caller's to destroy. One of the type const_dynagraph_X_t, and
 *   any text or array, belongs to the handle that gave it, and lasts until that is destroyed or assigned to.
 * - A call keeps none of the handles that it is given.
 * - `options` may be null, for the defaults. So may an array of size 0. Any other null is a bad_param.
 * - Any number of threads may use a handle at once, in functions that take it as const. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "datatype.h"

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add failures. */
typedef enum {
  dynagraph_status_success = 0,
  dynagraph_status_bad_param = 1, /* a file, an option or an input is wrong */
  dynagraph_status_unknown_target = 3,
  dynagraph_status_unknown_error = 4, /* a fault in dynagraph itself */
  dynagraph_status_model_error = 100, /* the model is invalid or unsupported */
  dynagraph_status_run_error = 101,   /* a check failed on one run's data; the program stays usable */
  dynagraph_status_device_error = 102,
  dynagraph_status_stopped = 103,
} dynagraph_status;

/* The cause of this thread's last failure, valid until its next; "" before the first. */
const char* dynagraph_get_last_error_message(void);

/* From now on, this thread's parsing, loading, compiling and running call `requested(data)` every 50 ms, and
 * end as stopped once it returns true. A null `requested` removes it. */
dynagraph_status dynagraph_set_stop_callback(bool (*requested)(void* data), void* data);

/* Destroying null does nothing. `assign_to` copies, but the copy of an argument shares its elements, and that
 * of a program is the same program. */
#define DYNAGRAPH_HANDLE(name)                                              \
  typedef struct dynagraph_##name* dynagraph_##name##_t;                    \
  typedef const struct dynagraph_##name* const_dynagraph_##name##_t;        \
  dynagraph_status dynagraph_##name##_destroy(dynagraph_##name##_t handle); \
  dynagraph_status dynagraph_##name##_assign_to(dynagraph_##name##_t output, const_dynagraph_##name##_t input)

DYNAGRAPH_HANDLE(string);
DYNAGRAPH_HANDLE(optimals);
DYNAGRAPH_HANDLE(dynamic_dimension);
DYNAGRAPH_HANDLE(dynamic_dimensions);
DYNAGRAPH_HANDLE(shape);
DYNAGRAPH_HANDLE(shapes);
DYNAGRAPH_HANDLE(program_parameter_shapes);
DYNAGRAPH_HANDLE(argument);
DYNAGRAPH_HANDLE(arguments);
DYNAGRAPH_HANDLE(program_parameters);
DYNAGRAPH_HANDLE(target);
DYNAGRAPH_HANDLE(onnx_options);
DYNAGRAPH_HANDLE(compile_options);
DYNAGRAPH_HANDLE(file_options);
DYNAGRAPH_HANDLE(quantize_int8_options);
DYNAGRAPH_HANDLE(quantize_fp8_options);
DYNAGRAPH_HANDLE(model_metadata);
DYNAGRAPH_HANDLE(program);

#undef DYNAGRAPH_HANDLE

/* Text or bytes. A zero byte follows them, which `out_size` does not count. */
dynagraph_status dynagraph_string_data(const char** out, size_t* out_size, const_dynagraph_string_t string);

/* ---- Ranges of sizes ---- */

dynagraph_status dynagraph_optimals_create(dynagraph_optimals_t* out, const size_t* sizes, size_t size);
dynagraph_status dynagraph_dynamic_dimension_create_min_max(dynagraph_dynamic_dimension_t* out, size_t min,
                                                            size_t max);
dynagraph_status dynagraph_dynamic_dimension_create_min_max_optimals(dynagraph_dynamic_dimension_t* out,
                                                                     size_t min, size_t max,
                                                                     const_dynagraph_optimals_t optimals);
dynagraph_status dynagraph_dynamic_dimension_min(size_t* out, const_dynagraph_dynamic_dimension_t dimension);
dynagraph_status dynagraph_dynamic_dimension_max(size_t* out, const_dynagraph_dynamic_dimension_t dimension);
dynagraph_status dynagraph_dynamic_dimension_name(const char** out,
                                                  const_dynagraph_dynamic_dimension_t dimension);
dynagraph_status dynagraph_dynamic_dimension_is_fixed(bool* out,
                                                      const_dynagraph_dynamic_dimension_t dimension);
dynagraph_status dynagraph_dynamic_dimension_equal(bool* out, const_dynagraph_dynamic_dimension_t dimension,
                                                   const_dynagraph_dynamic_dimension_t other);

dynagraph_status dynagraph_dynamic_dimensions_create(dynagraph_dynamic_dimensions_t* out,
                                                     const const_dynagraph_dynamic_dimension_t* dimensions,
                                                     size_t size);
dynagraph_status dynagraph_dynamic_dimensions_size(size_t* out,
                                                   const_dynagraph_dynamic_dimensions_t dimensions);
dynagraph_status dynagraph_dynamic_dimensions_get(const_dynagraph_dynamic_dimension_t* out,
                                                  const_dynagraph_dynamic_dimensions_t dimensions,
                                                  size_t index);

/* ---- Shapes ---- */

dynagraph_status dynagraph_shape_create(dynagraph_shape_t* out, dynagraph_shape_datatype_t type,
                                        const size_t* lengths, size_t lengths_size);
dynagraph_status dynagraph_shape_create_with_strides(dynagraph_shape_t* out, dynagraph_shape_datatype_t type,
                                                     const size_t* lengths, size_t lengths_size,
                                                     const size_t* strides, size_t strides_size);
dynagraph_status dynagraph_shape_create_scalar(dynagraph_shape_t* out, dynagraph_shape_datatype_t type);
dynagraph_status dynagraph_shape_create_dynamic(dynagraph_shape_t* out, dynagraph_shape_datatype_t type,
                                                const_dynagraph_dynamic_dimensions_t dimensions);
dynagraph_status dynagraph_shape_type(dynagraph_shape_datatype_t* out, const_dynagraph_shape_t shape);
dynagraph_status dynagraph_shape_lengths(const size_t** out, size_t* out_size, const_dynagraph_shape_t shape);
dynagraph_status dynagraph_shape_strides(const size_t** out, size_t* out_size, const_dynagraph_shape_t shape);
dynagraph_status dynagraph_shape_dyn_dims(dynagraph_dynamic_dimensions_t* out, const_dynagraph_shape_t shape);
dynagraph_status dynagraph_shape_ndim(size_t* out, const_dynagraph_shape_t shape);
dynagraph_status dynagraph_shape_elements(size_t* out, const_dynagraph_shape_t shape);
dynagraph_status dynagraph_shape_bytes(size_t* out, const_dynagraph_shape_t shape);
dynagraph_status dynagraph_shape_index(size_t* out, const_dynagraph_shape_t shape, size_t element);
dynagraph_status dynagraph_shape_standard(bool* out, const_dynagraph_shape_t shape);
dynagraph_status dynagraph_shape_dynamic(bool* out, const_dynagraph_shape_t shape);
dynagraph_status dynagraph_shape_equal(bool* out, const_dynagraph_shape_t shape,
                                       const_dynagraph_shape_t other);
dynagraph_status dynagraph_shape_to_string(dynagraph_string_t* out, const_dynagraph_shape_t shape);

/* `_names` fills an array of the caller's, which has room for `_size` pointers. */
dynagraph_status dynagraph_shapes_size(size_t* out, const_dynagraph_shapes_t shapes);
dynagraph_status dynagraph_shapes_names(const char** out, const_dynagraph_shapes_t shapes);
dynagraph_status dynagraph_shapes_get(const_dynagraph_shape_t* out, const_dynagraph_shapes_t shapes,
                                      size_t index);
dynagraph_status dynagraph_program_parameter_shapes_size(size_t* out,
                                                         const_dynagraph_program_parameter_shapes_t shapes);
dynagraph_status dynagraph_program_parameter_shapes_names(const char** out,
                                                          const_dynagraph_program_parameter_shapes_t shapes);
dynagraph_status dynagraph_program_parameter_shapes_get(const_dynagraph_shape_t* out,
                                                        const_dynagraph_program_parameter_shapes_t shapes,
                                                        const char* name);

/* ---- Arguments ---- */

/* Borrows `buffer`, which must outlive the runs that read it. A GPU program asks its driver where it points.
 */
dynagraph_status dynagraph_argument_create(dynagraph_argument_t* out, const_dynagraph_shape_t shape,
                                           const void* buffer);
/* Says where `buffer` lies. If this succeeds and `release` is not null, some thread calls `release(data)`
 * once nothing uses the buffer. */
dynagraph_status dynagraph_argument_create_with_owner(dynagraph_argument_t* out,
                                                      const_dynagraph_shape_t shape, const void* buffer,
                                                      bool on_device, void (*release)(void* data),
                                                      void* data);
/* Host memory, filled with zeros. */
dynagraph_status dynagraph_argument_create_empty(dynagraph_argument_t* out, const_dynagraph_shape_t shape);
dynagraph_status dynagraph_argument_create_sequence(dynagraph_argument_t* out,
                                                    const const_dynagraph_argument_t* tensors, size_t size);
dynagraph_status dynagraph_argument_create_none(dynagraph_argument_t* out);
dynagraph_status dynagraph_argument_generate(dynagraph_argument_t* out, const_dynagraph_shape_t shape,
                                             size_t seed);
dynagraph_status dynagraph_argument_load(dynagraph_argument_t* out, const char* path);
dynagraph_status dynagraph_argument_save(const_dynagraph_argument_t argument, const char* path);
dynagraph_status dynagraph_argument_shape(const_dynagraph_shape_t* out, const_dynagraph_argument_t argument);
dynagraph_status dynagraph_argument_buffer(char** out, const_dynagraph_argument_t argument);
dynagraph_status dynagraph_argument_on_device(bool* out, const_dynagraph_argument_t argument);
dynagraph_status dynagraph_argument_is_sequence(bool* out, const_dynagraph_argument_t argument);
dynagraph_status dynagraph_argument_is_none(bool* out, const_dynagraph_argument_t argument);
dynagraph_status dynagraph_argument_sub_objects_size(size_t* out, const_dynagraph_argument_t argument);
dynagraph_status dynagraph_argument_sub_objects_get(const_dynagraph_argument_t* out,
                                                    const_dynagraph_argument_t argument, size_t index);
dynagraph_status dynagraph_argument_equal(bool* out, const_dynagraph_argument_t argument,
                                          const_dynagraph_argument_t other);

dynagraph_status dynagraph_program_parameters_create(dynagraph_program_parameters_t* out);
dynagraph_status dynagraph_program_parameters_add(dynagraph_program_parameters_t parameters, const char* name,
                                                  const_dynagraph_argument_t argument);
/* Where runs with these parameters put their results. It overrides `set_offload_copy`. */
dynagraph_status dynagraph_program_parameters_set_results_on_device(dynagraph_program_parameters_t parameters,
                                                                    bool value);

/* The outputs of a run. After `run_async`, each of these waits for it, and fails if it has failed. */
dynagraph_status dynagraph_arguments_wait(const_dynagraph_arguments_t arguments);
dynagraph_status dynagraph_arguments_size(size_t* out, const_dynagraph_arguments_t arguments);
dynagraph_status dynagraph_arguments_names(const char** out, const_dynagraph_arguments_t arguments);
dynagraph_status dynagraph_arguments_get(const_dynagraph_argument_t* out,
                                         const_dynagraph_arguments_t arguments, size_t index);
dynagraph_status dynagraph_arguments_get_by_name(const_dynagraph_argument_t* out,
                                                 const_dynagraph_arguments_t arguments, const char* name);

/* ---- Targets ---- */

dynagraph_status dynagraph_target_create(dynagraph_target_t* out, const char* name);
dynagraph_status dynagraph_target_backend(const char** out, const_dynagraph_target_t target);
dynagraph_status dynagraph_target_ordinal(int* out, const_dynagraph_target_t target);
dynagraph_status dynagraph_target_description(const char** out, const_dynagraph_target_t target);
dynagraph_status dynagraph_target_to_device(dynagraph_argument_t* out, const_dynagraph_target_t target,
                                            const_dynagraph_argument_t argument);
dynagraph_status dynagraph_target_to_host(dynagraph_argument_t* out, const_dynagraph_target_t target,
                                          const_dynagraph_argument_t argument);
dynagraph_status dynagraph_target_copy(const_dynagraph_target_t target, const_dynagraph_argument_t from,
                                       const_dynagraph_argument_t to);
dynagraph_status dynagraph_target_synchronize(const_dynagraph_target_t target);
dynagraph_status dynagraph_gpu_sync(void);

/* ---- Options ---- */

dynagraph_status dynagraph_onnx_options_create(dynagraph_onnx_options_t* out);
dynagraph_status dynagraph_onnx_options_set_input_parameter_shape(dynagraph_onnx_options_t handle,
                                                                  const char* name, const size_t* lengths,
                                                                  size_t lengths_size);
dynagraph_status dynagraph_onnx_options_set_dyn_input_parameter_shape(
    dynagraph_onnx_options_t handle, const char* name, const_dynagraph_dynamic_dimensions_t dimensions);
dynagraph_status dynagraph_onnx_options_set_dim_param(dynagraph_onnx_options_t handle, const char* name,
                                                      const_dynagraph_dynamic_dimension_t dimension);
dynagraph_status dynagraph_onnx_options_set_default_dim_value(dynagraph_onnx_options_t handle, size_t value);
dynagraph_status dynagraph_onnx_options_set_default_dyn_dim_value(
    dynagraph_onnx_options_t handle, const_dynagraph_dynamic_dimension_t dimension);
dynagraph_status dynagraph_onnx_options_set_external_data_path(dynagraph_onnx_options_t handle,
                                                               const char* folder);
dynagraph_status dynagraph_onnx_options_set_initializer(dynagraph_onnx_options_t handle, const char* name,
                                                        const_dynagraph_argument_t argument);
dynagraph_status dynagraph_onnx_options_set_switch(dynagraph_onnx_options_t handle, const char* name,
                                                   const char* value);

dynagraph_status dynagraph_compile_options_create(dynagraph_compile_options_t* out);
dynagraph_status dynagraph_compile_options_set_offload_copy(dynagraph_compile_options_t handle, bool value);
dynagraph_status dynagraph_compile_options_set_fast_math(dynagraph_compile_options_t handle, bool value);
dynagraph_status dynagraph_compile_options_set_exhaustive_tune_flag(dynagraph_compile_options_t handle,
                                                                    bool value);
dynagraph_status dynagraph_compile_options_set_tf32(dynagraph_compile_options_t handle, bool value);
dynagraph_status dynagraph_compile_options_set_threads(dynagraph_compile_options_t handle, size_t count);
dynagraph_status dynagraph_compile_options_set_switch(dynagraph_compile_options_t handle, const char* name,
                                                      const char* value);

dynagraph_status dynagraph_file_options_create(dynagraph_file_options_t* out);
/* There is one format, which goes by "msgpack", MIGraphX's name for its binary one. */
dynagraph_status dynagraph_file_options_set_file_format(dynagraph_file_options_t handle, const char* format);
/* Loading then compiles for that target. */
dynagraph_status dynagraph_file_options_set_target(dynagraph_file_options_t handle,
                                                   const_dynagraph_target_t target);

/* Calibration data shares the elements of its arguments, which must last until the program is quantised. */
dynagraph_status dynagraph_quantize_int8_options_create(dynagraph_quantize_int8_options_t* out);
dynagraph_status dynagraph_quantize_int8_options_add_calibration_data(
    dynagraph_quantize_int8_options_t handle, const_dynagraph_program_parameters_t data);
dynagraph_status dynagraph_quantize_int8_options_add_op_name(dynagraph_quantize_int8_options_t handle,
                                                             const char* name);
dynagraph_status dynagraph_quantize_fp8_options_create(dynagraph_quantize_fp8_options_t* out);
dynagraph_status dynagraph_quantize_fp8_options_add_calibration_data(
    dynagraph_quantize_fp8_options_t handle, const_dynagraph_program_parameters_t data);

/* ---- Programs ---- */

dynagraph_status dynagraph_parse_onnx(dynagraph_program_t* out, const char* path,
                                      const_dynagraph_onnx_options_t options);
dynagraph_status dynagraph_parse_onnx_buffer(dynagraph_program_t* out, const void* data, size_t size,
                                             const_dynagraph_onnx_options_t options);
dynagraph_status dynagraph_load(dynagraph_program_t* out, const char* path,
                                const_dynagraph_file_options_t options);
dynagraph_status dynagraph_load_buffer(dynagraph_program_t* out, const void* data, size_t size,
                                       const_dynagraph_file_options_t options);
dynagraph_status dynagraph_save(const_dynagraph_program_t program, const char* path,
                                const_dynagraph_file_options_t options);
dynagraph_status dynagraph_save_buffer(dynagraph_string_t* out, const_dynagraph_program_t program);
/* Empty, until a parsed or loaded one is assigned to it. */
dynagraph_status dynagraph_program_create(dynagraph_program_t* out);

/* `keep_fp32` holds wildcard patterns of the ONNX nodes to leave alone. */
dynagraph_status dynagraph_quantize_fp16(dynagraph_program_t program);
dynagraph_status dynagraph_quantize_bf16(dynagraph_program_t program);
dynagraph_status dynagraph_quantize_fp16_except(dynagraph_program_t program, const char* const* keep_fp32,
                                                size_t size);
dynagraph_status dynagraph_quantize_bf16_except(dynagraph_program_t program, const char* const* keep_fp32,
                                                size_t size);
dynagraph_status dynagraph_quantize_int8(dynagraph_program_t program, const_dynagraph_target_t target,
                                         const_dynagraph_quantize_int8_options_t options);
dynagraph_status dynagraph_quantize_fp8(dynagraph_program_t program, const_dynagraph_target_t target,
                                        const_dynagraph_quantize_fp8_options_t options);
dynagraph_status dynagraph_quantize_int8_except(dynagraph_program_t program, const_dynagraph_target_t target,
                                                const_dynagraph_quantize_int8_options_t options,
                                                const char* const* keep_fp32, size_t size);
dynagraph_status dynagraph_quantize_fp8_except(dynagraph_program_t program, const_dynagraph_target_t target,
                                               const_dynagraph_quantize_fp8_options_t options,
                                               const char* const* keep_fp32, size_t size);

dynagraph_status dynagraph_program_compile(dynagraph_program_t program, const_dynagraph_target_t target,
                                           const_dynagraph_compile_options_t options);
dynagraph_status dynagraph_program_is_compiled(bool* out, const_dynagraph_program_t program);
dynagraph_status dynagraph_program_get_target(dynagraph_target_t* out, const_dynagraph_program_t program);

dynagraph_status dynagraph_program_run(dynagraph_arguments_t* out, const_dynagraph_program_t program,
                                       const_dynagraph_program_parameters_t parameters);
/* `stream` is a cudaStream_t or hipStream_t; null is the default stream. The name of its type is not read. */
dynagraph_status dynagraph_program_run_async(dynagraph_arguments_t* out, const_dynagraph_program_t program,
                                             const_dynagraph_program_parameters_t parameters, void* stream,
                                             const char* stream_type);
dynagraph_status dynagraph_program_profile(size_t* kernel_launches, size_t* host_syncs, size_t* stages,
                                           size_t* device_bytes, const_dynagraph_program_t program,
                                           const_dynagraph_program_parameters_t parameters);

dynagraph_status dynagraph_program_get_parameter_shapes(dynagraph_program_parameter_shapes_t* out,
                                                        const_dynagraph_program_t program);
dynagraph_status dynagraph_program_get_output_shapes(dynagraph_shapes_t* out,
                                                     const_dynagraph_program_t program);
/* What kind of value the input or output at that index among those shapes is. */
dynagraph_status dynagraph_program_get_input_port(bool* is_sequence, bool* is_optional,
                                                  const_dynagraph_program_t program, size_t index);
dynagraph_status dynagraph_program_get_output_port(bool* is_sequence, bool* is_optional,
                                                   const_dynagraph_program_t program, size_t index);
dynagraph_status dynagraph_program_get_overridable_initializers(dynagraph_shapes_t* out,
                                                                const_dynagraph_program_t program);
dynagraph_status dynagraph_program_get_initializers(dynagraph_shapes_t* out,
                                                    const_dynagraph_program_t program);
dynagraph_status dynagraph_program_get_metadata(dynagraph_model_metadata_t* out,
                                                const_dynagraph_program_t program);
dynagraph_status dynagraph_program_print(const_dynagraph_program_t program);
dynagraph_status dynagraph_program_to_string(dynagraph_string_t* out, const_dynagraph_program_t program);

dynagraph_status dynagraph_model_metadata_producer_name(const char** out,
                                                        const_dynagraph_model_metadata_t metadata);
dynagraph_status dynagraph_model_metadata_graph_name(const char** out,
                                                     const_dynagraph_model_metadata_t metadata);
dynagraph_status dynagraph_model_metadata_domain(const char** out, const_dynagraph_model_metadata_t metadata);
dynagraph_status dynagraph_model_metadata_description(const char** out,
                                                      const_dynagraph_model_metadata_t metadata);
dynagraph_status dynagraph_model_metadata_version(int64_t* out, const_dynagraph_model_metadata_t metadata);
dynagraph_status dynagraph_model_metadata_properties_size(size_t* out,
                                                          const_dynagraph_model_metadata_t metadata);
dynagraph_status dynagraph_model_metadata_properties_get(const char** key, const char** value,
                                                         const_dynagraph_model_metadata_t metadata,
                                                         size_t index);

/* ---- The library. These texts are never freed or changed. ---- */

dynagraph_status dynagraph_version(const char** out);
dynagraph_status dynagraph_get_onnx_operators_size(size_t* out);
dynagraph_status dynagraph_get_onnx_operator_name_at_index(char** out, size_t index);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
