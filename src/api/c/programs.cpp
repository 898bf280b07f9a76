#include "api/c/calls.hpp"
#include "api/c/handles.hpp"
#include "base/text.hpp"

using namespace dg::c_api;

namespace {

template <class Options>
auto or_defaults(const Options* options) {
  return options != nullptr ? options->value : Options().value;
}

std::string_view bytes_at(const void* data, size_t size) {
  if (data == nullptr && size > 0) throw dynagraph::input_error("the buffer is null");
  return {static_cast<const char*>(data), size};
}

std::vector<std::string> texts_at(const char* const* first, size_t size) {
  const std::vector<const char*> texts = array_at(first, size);
  return {texts.begin(), texts.end()};
}

void describe(const dynagraph::port& port, bool* is_sequence, bool* is_optional) {
  *is_sequence = port.is_sequence;
  *is_optional = port.is_optional;
}

const std::vector<std::string>& onnx_operators() {
  static const std::vector<std::string> names = dynagraph::get_onnx_operators();
  return names;
}

}  // namespace

dynagraph_status dynagraph_parse_onnx(dynagraph_program_t* out, const char* path,
                                      const_dynagraph_onnx_options_t options) {
  return guarded(DG_NEEDS(out, path),
                 [&] { *out = new dynagraph_program{dynagraph::parse_onnx(path, or_defaults(options))}; });
}

dynagraph_status dynagraph_parse_onnx_buffer(dynagraph_program_t* out, const void* data, size_t size,
                                             const_dynagraph_onnx_options_t options) {
  return guarded(DG_NEEDS(out), [&] {
    *out = new dynagraph_program{dynagraph::parse_onnx_buffer(bytes_at(data, size), or_defaults(options))};
  });
}

dynagraph_status dynagraph_load(dynagraph_program_t* out, const char* path,
                                const_dynagraph_file_options_t options) {
  return guarded(DG_NEEDS(out, path),
                 [&] { *out = new dynagraph_program{dynagraph::load(path, or_defaults(options))}; });
}

dynagraph_status dynagraph_load_buffer(dynagraph_program_t* out, const void* data, size_t size,
                                       const_dynagraph_file_options_t options) {
  return guarded(DG_NEEDS(out), [&] {
    *out = new dynagraph_program{dynagraph::load_buffer(bytes_at(data, size), or_defaults(options))};
  });
}

dynagraph_status dynagraph_save(const_dynagraph_program_t program, const char* path,
                                const_dynagraph_file_options_t /*options*/) {
  return guarded(DG_NEEDS(program, path), [&] { dynagraph::save(program->value, path); });
}

dynagraph_status dynagraph_save_buffer(dynagraph_string_t* out, const_dynagraph_program_t program) {
  return guarded(DG_NEEDS(out, program),
                 [&] { *out = new dynagraph_string{dynagraph::save_buffer(program->value)}; });
}

dynagraph_status dynagraph_program_create(dynagraph_program_t* out) {
  return guarded(DG_NEEDS(out), [&] { *out = new dynagraph_program; });
}

dynagraph_status dynagraph_quantize_fp16(dynagraph_program_t program) {
  return guarded(DG_NEEDS(program), [&] { dynagraph::quantize_fp16(program->value); });
}

dynagraph_status dynagraph_quantize_bf16(dynagraph_program_t program) {
  return guarded(DG_NEEDS(program), [&] { dynagraph::quantize_bf16(program->value); });
}

dynagraph_status dynagraph_quantize_fp16_except(dynagraph_program_t program, const char* const* keep_fp32,
                                                size_t size) {
  return guarded(DG_NEEDS(program),
                 [&] { dynagraph::quantize_fp16(program->value, texts_at(keep_fp32, size)); });
}

dynagraph_status dynagraph_quantize_bf16_except(dynagraph_program_t program, const char* const* keep_fp32,
                                                size_t size) {
  return guarded(DG_NEEDS(program),
                 [&] { dynagraph::quantize_bf16(program->value, texts_at(keep_fp32, size)); });
}

dynagraph_status dynagraph_quantize_int8(dynagraph_program_t program, const_dynagraph_target_t target,
                                         const_dynagraph_quantize_int8_options_t options) {
  return guarded(DG_NEEDS(program, target),
                 [&] { dynagraph::quantize_int8(program->value, target->value, or_defaults(options)); });
}

dynagraph_status dynagraph_quantize_fp8(dynagraph_program_t program, const_dynagraph_target_t target,
                                        const_dynagraph_quantize_fp8_options_t options) {
  return guarded(DG_NEEDS(program, target),
                 [&] { dynagraph::quantize_fp8(program->value, target->value, or_defaults(options)); });
}

dynagraph_status dynagraph_quantize_int8_except(dynagraph_program_t program, const_dynagraph_target_t target,
                                                const_dynagraph_quantize_int8_options_t options,
                                                const char* const* keep_fp32, size_t size) {
  return guarded(DG_NEEDS(program, target), [&] {
    dynagraph::quantize_int8(program->value, target->value, or_defaults(options), texts_at(keep_fp32, size));
  });
}

dynagraph_status dynagraph_quantize_fp8_except(dynagraph_program_t program, const_dynagraph_target_t target,
                                               const_dynagraph_quantize_fp8_options_t options,
                                               const char* const* keep_fp32, size_t size) {
  return guarded(DG_NEEDS(program, target), [&] {
    dynagraph::quantize_fp8(program->value, target->value, or_defaults(options), texts_at(keep_fp32, size));
  });
}

dynagraph_status dynagraph_program_compile(dynagraph_program_t program, const_dynagraph_target_t target,
                                           const_dynagraph_compile_options_t options) {
  return guarded(DG_NEEDS(program, target),
                 [&] { program->value.compile(target->value, or_defaults(options)); });
}

dynagraph_status dynagraph_program_is_compiled(bool* out, const_dynagraph_program_t program) {
  return guarded(DG_NEEDS(out, program), [&] { *out = program->value.is_compiled(); });
}

dynagraph_status dynagraph_program_get_target(dynagraph_target_t* out, const_dynagraph_program_t program) {
  return guarded(DG_NEEDS(out, program), [&] { *out = new dynagraph_target{program->value.get_target()}; });
}

dynagraph_status dynagraph_program_run(dynagraph_arguments_t* out, const_dynagraph_program_t program,
                                       const_dynagraph_program_parameters_t parameters) {
  return guarded(DG_NEEDS(out, program, parameters), [&] {
    *out = new dynagraph_arguments{program->value.eval(parameters->listed(), parameters->results)};
  });
}

dynagraph_status dynagraph_program_run_async(dynagraph_arguments_t* out, const_dynagraph_program_t program,
                                             const_dynagraph_program_parameters_t parameters, void* stream,
                                             const char* /*stream_type*/) {
  return guarded(DG_NEEDS(out, program, parameters), [&] {
    *out =
        new dynagraph_arguments{program->value.run_async(parameters->listed(), stream, parameters->results)};
  });
}

dynagraph_status dynagraph_program_profile(size_t* kernel_launches, size_t* host_syncs, size_t* stages,
                                           size_t* device_bytes, const_dynagraph_program_t program,
                                           const_dynagraph_program_parameters_t parameters) {
  return guarded(DG_NEEDS(kernel_launches, host_syncs, stages, device_bytes, program, parameters), [&] {
    const dynagraph::run_statistics counted = program->value.profile(parameters->listed());
    *kernel_launches = counted.kernel_launches;
    *host_syncs = counted.host_syncs;
    *stages = counted.stages;
    *device_bytes = counted.device_bytes;
  });
}

dynagraph_status dynagraph_program_get_parameter_shapes(dynagraph_program_parameter_shapes_t* out,
                                                        const_dynagraph_program_t program) {
  return guarded(DG_NEEDS(out, program), [&] {
    *out = new dynagraph_program_parameter_shapes{{program->value.get_parameter_shapes()}};
  });
}

dynagraph_status dynagraph_program_get_output_shapes(dynagraph_shapes_t* out,
                                                     const_dynagraph_program_t program) {
  return guarded(DG_NEEDS(out, program),
                 [&] { *out = new dynagraph_shapes{program->value.get_output_shapes()}; });
}

dynagraph_status dynagraph_program_get_overridable_initializers(dynagraph_shapes_t* out,
                                                                const_dynagraph_program_t program) {
  return guarded(DG_NEEDS(out, program),
                 [&] { *out = new dynagraph_shapes{program->value.get_overridable_initializers()}; });
}

dynagraph_status dynagraph_program_get_initializers(dynagraph_shapes_t* out,
                                                    const_dynagraph_program_t program) {
  return guarded(DG_NEEDS(out, program),
                 [&] { *out = new dynagraph_shapes{program->value.get_initializers()}; });
}

dynagraph_status dynagraph_program_get_input_port(bool* is_sequence, bool* is_optional,
                                                  const_dynagraph_program_t program, size_t index) {
  return guarded(DG_NEEDS(is_sequence, is_optional, program), [&] {
    describe(item_at(program->value.get_input_ports(), index), is_sequence, is_optional);
  });
}

dynagraph_status dynagraph_program_get_output_port(bool* is_sequence, bool* is_optional,
                                                   const_dynagraph_program_t program, size_t index) {
  return guarded(DG_NEEDS(is_sequence, is_optional, program), [&] {
    describe(item_at(program->value.get_output_ports(), index), is_sequence, is_optional);
  });
}

dynagraph_status dynagraph_program_get_metadata(dynagraph_model_metadata_t* out,
                                                const_dynagraph_program_t program) {
  return guarded(DG_NEEDS(out, program),
                 [&] { *out = new dynagraph_model_metadata{program->value.get_metadata()}; });
}

dynagraph_status dynagraph_program_print(const_dynagraph_program_t program) {
  return guarded(DG_NEEDS(program), [&] { program->value.print(); });
}

dynagraph_status dynagraph_program_to_string(dynagraph_string_t* out, const_dynagraph_program_t program) {
  return guarded(DG_NEEDS(out, program), [&] { *out = new dynagraph_string{dg::cat(program->value)}; });
}

dynagraph_status dynagraph_model_metadata_producer_name(const char** out,
                                                        const_dynagraph_model_metadata_t metadata) {
  return guarded(DG_NEEDS(out, metadata), [&] { *out = metadata->value.producer_name.c_str(); });
}

dynagraph_status dynagraph_model_metadata_graph_name(const char** out,
                                                     const_dynagraph_model_metadata_t metadata) {
  return guarded(DG_NEEDS(out, metadata), [&] { *out = metadata->value.graph_name.c_str(); });
}

dynagraph_status dynagraph_model_metadata_domain(const char** out,
                                                 const_dynagraph_model_metadata_t metadata) {
  return guarded(DG_NEEDS(out, metadata), [&] { *out = metadata->value.domain.c_str(); });
}

dynagraph_status dynagraph_model_metadata_description(const char** out,
                                                      const_dynagraph_model_metadata_t metadata) {
  return guarded(DG_NEEDS(out, metadata), [&] { *out = metadata->value.description.c_str(); });
}

dynagraph_status dynagraph_model_metadata_version(int64_t* out, const_dynagraph_model_metadata_t metadata) {
  return guarded(DG_NEEDS(out, metadata), [&] { *out = metadata->value.version; });
}

dynagraph_status dynagraph_model_metadata_properties_size(size_t* out,
                                                          const_dynagraph_model_metadata_t metadata) {
  return guarded(DG_NEEDS(out, metadata), [&] { *out = metadata->value.properties.size(); });
}

dynagraph_status dynagraph_model_metadata_properties_get(const char** key, const char** value,
                                                         const_dynagraph_model_metadata_t metadata,
                                                         size_t index) {
  return guarded(DG_NEEDS(key, value, metadata), [&] {
    const auto& property = item_at(metadata->value.properties, index);
    *key = property.first.c_str();
    *value = property.second.c_str();
  });
}

dynagraph_status dynagraph_version(const char** out) {
  return guarded(DG_NEEDS(out), [&] {
    static const std::string version = dynagraph::version();
    *out = version.c_str();
  });
}

dynagraph_status dynagraph_get_onnx_operators_size(size_t* out) {
  return guarded(DG_NEEDS(out), [&] { *out = onnx_operators().size(); });
}

dynagraph_status dynagraph_get_onnx_operator_name_at_index(char** out, size_t index) {
  return guarded(DG_NEEDS(out), [&] { *out = const_cast<char*>(item_at(onnx_operators(), index).c_str()); });
}
