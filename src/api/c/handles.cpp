#include "api/c/handles.hpp"

#include "api/access.hpp"
#include "api/c/calls.hpp"

namespace dg::c_api {
namespace {

// `input` may be a part of `output`.
template <class Handle>
void assign(Handle& output, const Handle& input) {
  output = Handle(input);
}

// Copies of the C++ options would be one object.
void assign(dynagraph_onnx_options& output, const dynagraph_onnx_options& input) {
  *dynagraph::detail::access::state(output.value) = *dynagraph::detail::access::state(input.value);
}

void assign(dynagraph_compile_options& output, const dynagraph_compile_options& input) {
  *dynagraph::detail::access::state(output.value) = *dynagraph::detail::access::state(input.value);
}

void assign(dynagraph_quantize_int8_options& output, const dynagraph_quantize_int8_options& input) {
  *dynagraph::detail::access::state(output.value) = *dynagraph::detail::access::state(input.value);
}

void assign(dynagraph_quantize_fp8_options& output, const dynagraph_quantize_fp8_options& input) {
  *dynagraph::detail::access::state(output.value) = *dynagraph::detail::access::state(input.value);
}

}  // namespace
}  // namespace dg::c_api

#define DG_LIFETIME(name)                                                                            \
  dynagraph_status dynagraph_##name##_destroy(dynagraph_##name##_t handle) {                         \
    return dg::c_api::guarded({}, [&] { delete handle; });                                           \
  }                                                                                                  \
  dynagraph_status dynagraph_##name##_assign_to(dynagraph_##name##_t output,                         \
                                                const_dynagraph_##name##_t input) {                  \
    return dg::c_api::guarded(DG_NEEDS(output, input), [&] { dg::c_api::assign(*output, *input); }); \
  }

DG_LIFETIME(string)
DG_LIFETIME(optimals)
DG_LIFETIME(dynamic_dimension)
DG_LIFETIME(dynamic_dimensions)
DG_LIFETIME(shape)
DG_LIFETIME(shapes)
DG_LIFETIME(program_parameter_shapes)
DG_LIFETIME(argument)
DG_LIFETIME(arguments)
DG_LIFETIME(program_parameters)
DG_LIFETIME(target)
DG_LIFETIME(onnx_options)
DG_LIFETIME(compile_options)
DG_LIFETIME(file_options)
DG_LIFETIME(quantize_int8_options)
DG_LIFETIME(quantize_fp8_options)
DG_LIFETIME(model_metadata)
DG_LIFETIME(program)

dynagraph_status dynagraph_string_data(const char** out, size_t* out_size, const_dynagraph_string_t string) {
  return dg::c_api::guarded(DG_NEEDS(out, out_size, string), [&] {
    *out = string->value.c_str();
    *out_size = string->value.size();
  });
}
