#include "api/c/calls.hpp"
#include "api/c/handles.hpp"

using namespace dg::c_api;

namespace {

struct BufferOwner {
  ~BufferOwner() {
    if (release != nullptr) release(data);
  }

  void (*release)(void*) = nullptr;
  void* data = nullptr;
};

dynagraph::memory memory_if(bool on_device) {
  return on_device ? dynagraph::memory::device : dynagraph::memory::host;
}

}  // namespace

dynagraph_status dynagraph_argument_create(dynagraph_argument_t* out, const_dynagraph_shape_t shape,
                                           const void* buffer) {
  return guarded(DG_NEEDS(out, shape), [&] { *out = new dynagraph_argument({shape->value, buffer}); });
}

dynagraph_status dynagraph_argument_create_with_owner(dynagraph_argument_t* out,
                                                      const_dynagraph_shape_t shape, const void* buffer,
                                                      bool on_device, void (*release)(void* data),
                                                      void* data) {
  return guarded(DG_NEEDS(out, shape), [&] {
    const auto owner = std::make_shared<BufferOwner>();
    *out = new dynagraph_argument({shape->value, buffer, memory_if(on_device), owner});
    // Only now, since after a failure the buffer is still the caller's.
    owner->release = release;
    owner->data = data;
  });
}

dynagraph_status dynagraph_argument_create_empty(dynagraph_argument_t* out, const_dynagraph_shape_t shape) {
  return guarded(DG_NEEDS(out, shape),
                 [&] { *out = new dynagraph_argument(dynagraph::argument(shape->value)); });
}

dynagraph_status dynagraph_argument_create_sequence(dynagraph_argument_t* out,
                                                    const const_dynagraph_argument_t* tensors, size_t size) {
  return guarded(DG_NEEDS(out), [&] {
    *out = new dynagraph_argument(dynagraph::argument::sequence(values_at(tensors, size)));
  });
}

dynagraph_status dynagraph_argument_create_none(dynagraph_argument_t* out) {
  return guarded(DG_NEEDS(out), [&] { *out = new dynagraph_argument(dynagraph::argument::none()); });
}

dynagraph_status dynagraph_argument_generate(dynagraph_argument_t* out, const_dynagraph_shape_t shape,
                                             size_t seed) {
  return guarded(DG_NEEDS(out, shape),
                 [&] { *out = new dynagraph_argument(dynagraph::argument::generate(shape->value, seed)); });
}

dynagraph_status dynagraph_argument_load(dynagraph_argument_t* out, const char* path) {
  return guarded(DG_NEEDS(out, path),
                 [&] { *out = new dynagraph_argument(dynagraph::argument::load_argument(path)); });
}

dynagraph_status dynagraph_argument_save(const_dynagraph_argument_t argument, const char* path) {
  return guarded(DG_NEEDS(argument, path),
                 [&] { dynagraph::argument::save_argument(argument->value, path); });
}

dynagraph_status dynagraph_argument_shape(const_dynagraph_shape_t* out, const_dynagraph_argument_t argument) {
  return guarded(DG_NEEDS(out, argument), [&] { *out = &argument->shape; });
}

dynagraph_status dynagraph_argument_buffer(char** out, const_dynagraph_argument_t argument) {
  return guarded(DG_NEEDS(out, argument), [&] { *out = argument->value.data(); });
}

dynagraph_status dynagraph_argument_on_device(bool* out, const_dynagraph_argument_t argument) {
  return guarded(DG_NEEDS(out, argument),
                 [&] { *out = argument->value.location() == dynagraph::memory::device; });
}

dynagraph_status dynagraph_argument_is_sequence(bool* out, const_dynagraph_argument_t argument) {
  return guarded(DG_NEEDS(out, argument), [&] { *out = argument->value.is_sequence(); });
}

dynagraph_status dynagraph_argument_is_none(bool* out, const_dynagraph_argument_t argument) {
  return guarded(DG_NEEDS(out, argument), [&] { *out = argument->value.is_none(); });
}

dynagraph_status dynagraph_argument_sub_objects_size(size_t* out, const_dynagraph_argument_t argument) {
  return guarded(DG_NEEDS(out, argument), [&] { *out = argument->value.get_sub_objects().size(); });
}

dynagraph_status dynagraph_argument_sub_objects_get(const_dynagraph_argument_t* out,
                                                    const_dynagraph_argument_t argument, size_t index) {
  return guarded(DG_NEEDS(out, argument), [&] { *out = &item_at(argument->items, index); });
}

dynagraph_status dynagraph_argument_equal(bool* out, const_dynagraph_argument_t argument,
                                          const_dynagraph_argument_t other) {
  return guarded(DG_NEEDS(out, argument, other), [&] { *out = argument->value == other->value; });
}

dynagraph_status dynagraph_program_parameters_create(dynagraph_program_parameters_t* out) {
  return guarded(DG_NEEDS(out), [&] { *out = new dynagraph_program_parameters; });
}

dynagraph_status dynagraph_program_parameters_add(dynagraph_program_parameters_t parameters, const char* name,
                                                  const_dynagraph_argument_t argument) {
  return guarded(DG_NEEDS(parameters, name, argument),
                 [&] { parameters->inputs.insert_or_assign(name, argument->value); });
}

dynagraph_status dynagraph_program_parameters_set_results_on_device(dynagraph_program_parameters_t parameters,
                                                                    bool value) {
  return guarded(DG_NEEDS(parameters), [&] { parameters->results = memory_if(value); });
}

dynagraph_status dynagraph_arguments_wait(const_dynagraph_arguments_t arguments) {
  return guarded(DG_NEEDS(arguments), [&] { arguments->value.wait(); });
}

dynagraph_status dynagraph_arguments_size(size_t* out, const_dynagraph_arguments_t arguments) {
  return guarded(DG_NEEDS(out, arguments), [&] { *out = arguments->value.size(); });
}

dynagraph_status dynagraph_arguments_names(const char** out, const_dynagraph_arguments_t arguments) {
  return guarded(DG_NEEDS(arguments), [&] { write_names(out, arguments->value.names()); });
}

dynagraph_status dynagraph_arguments_get(const_dynagraph_argument_t* out,
                                         const_dynagraph_arguments_t arguments, size_t index) {
  return guarded(DG_NEEDS(out, arguments), [&] { *out = &item_at(arguments->items(), index); });
}

dynagraph_status dynagraph_arguments_get_by_name(const_dynagraph_argument_t* out,
                                                 const_dynagraph_arguments_t arguments, const char* name) {
  return guarded(DG_NEEDS(out, arguments, name),
                 [&] { *out = &arguments->items()[position_of(arguments->value, name)]; });
}
