#include "api/c/calls.hpp"
#include "api/c/handles.hpp"

using namespace dg::c_api;

dynagraph_status dynagraph_target_create(dynagraph_target_t* out, const char* name) {
  return guarded(DG_NEEDS(out, name), [&] {
    try {
      *out = new dynagraph_target{dynagraph::target(name)};
    } catch (const dynagraph::input_error& mistake) {
      throw UnknownTarget(mistake.what());
    }
  });
}

dynagraph_status dynagraph_target_backend(const char** out, const_dynagraph_target_t target) {
  return guarded(DG_NEEDS(out, target), [&] { *out = target->value.backend().c_str(); });
}

dynagraph_status dynagraph_target_ordinal(int* out, const_dynagraph_target_t target) {
  return guarded(DG_NEEDS(out, target), [&] { *out = target->value.ordinal(); });
}

dynagraph_status dynagraph_target_description(const char** out, const_dynagraph_target_t target) {
  return guarded(DG_NEEDS(out, target), [&] { *out = target->description.c_str(); });
}

dynagraph_status dynagraph_target_to_device(dynagraph_argument_t* out, const_dynagraph_target_t target,
                                            const_dynagraph_argument_t argument) {
  return guarded(DG_NEEDS(out, target, argument),
                 [&] { *out = new dynagraph_argument(target->value.to_device(argument->value)); });
}

dynagraph_status dynagraph_target_to_host(dynagraph_argument_t* out, const_dynagraph_target_t target,
                                          const_dynagraph_argument_t argument) {
  return guarded(DG_NEEDS(out, target, argument),
                 [&] { *out = new dynagraph_argument(target->value.to_host(argument->value)); });
}

dynagraph_status dynagraph_target_copy(const_dynagraph_target_t target, const_dynagraph_argument_t from,
                                       const_dynagraph_argument_t to) {
  return guarded(DG_NEEDS(target, from, to), [&] { target->value.copy(from->value, to->value); });
}

dynagraph_status dynagraph_target_synchronize(const_dynagraph_target_t target) {
  return guarded(DG_NEEDS(target), [&] { target->value.synchronize(); });
}

dynagraph_status dynagraph_gpu_sync() {
  return guarded({}, [] { dynagraph::gpu_sync(); });
}
