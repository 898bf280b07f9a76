#include "api/c/calls.hpp"
#include "api/c/handles.hpp"
#include "base/text.hpp"

using namespace dg::c_api;

dynagraph_status dynagraph_optimals_create(dynagraph_optimals_t* out, const size_t* sizes, size_t size) {
  return guarded(DG_NEEDS(out), [&] {
    const std::vector<size_t> given = array_at(sizes, size);
    *out = new dynagraph_optimals{{given.begin(), given.end()}};
  });
}

dynagraph_status dynagraph_dynamic_dimension_create_min_max(dynagraph_dynamic_dimension_t* out, size_t min,
                                                            size_t max) {
  return guarded(DG_NEEDS(out), [&] { *out = new dynagraph_dynamic_dimension{{min, max}}; });
}

dynagraph_status dynagraph_dynamic_dimension_create_min_max_optimals(dynagraph_dynamic_dimension_t* out,
                                                                     size_t min, size_t max,
                                                                     const_dynagraph_optimals_t optimals) {
  return guarded(DG_NEEDS(out, optimals),
                 [&] { *out = new dynagraph_dynamic_dimension{{min, max}, optimals->value}; });
}

dynagraph_status dynagraph_dynamic_dimension_min(size_t* out, const_dynagraph_dynamic_dimension_t dimension) {
  return guarded(DG_NEEDS(out, dimension), [&] { *out = dimension->value.min; });
}

dynagraph_status dynagraph_dynamic_dimension_max(size_t* out, const_dynagraph_dynamic_dimension_t dimension) {
  return guarded(DG_NEEDS(out, dimension), [&] { *out = dimension->value.max; });
}

dynagraph_status dynagraph_dynamic_dimension_name(const char** out,
                                                  const_dynagraph_dynamic_dimension_t dimension) {
  return guarded(DG_NEEDS(out, dimension), [&] { *out = dimension->value.name.c_str(); });
}

dynagraph_status dynagraph_dynamic_dimension_is_fixed(bool* out,
                                                      const_dynagraph_dynamic_dimension_t dimension) {
  return guarded(DG_NEEDS(out, dimension), [&] { *out = dimension->value.is_fixed(); });
}

dynagraph_status dynagraph_dynamic_dimension_equal(bool* out, const_dynagraph_dynamic_dimension_t dimension,
                                                   const_dynagraph_dynamic_dimension_t other) {
  return guarded(DG_NEEDS(out, dimension, other), [&] { *out = dimension->value == other->value; });
}

dynagraph_status dynagraph_dynamic_dimensions_create(dynagraph_dynamic_dimensions_t* out,
                                                     const const_dynagraph_dynamic_dimension_t* dimensions,
                                                     size_t size) {
  return guarded(DG_NEEDS(out), [&] {
    std::vector<dynagraph_dynamic_dimension> items;
    for (const auto* dimension : array_at(dimensions, size)) items.push_back(*dimension);
    *out = new dynagraph_dynamic_dimensions{values_at(dimensions, size), std::move(items)};
  });
}

dynagraph_status dynagraph_dynamic_dimensions_size(size_t* out,
                                                   const_dynagraph_dynamic_dimensions_t dimensions) {
  return guarded(DG_NEEDS(out, dimensions), [&] { *out = dimensions->items.size(); });
}

dynagraph_status dynagraph_dynamic_dimensions_get(const_dynagraph_dynamic_dimension_t* out,
                                                  const_dynagraph_dynamic_dimensions_t dimensions,
                                                  size_t index) {
  return guarded(DG_NEEDS(out, dimensions), [&] { *out = &item_at(dimensions->items, index); });
}

dynagraph_status dynagraph_shape_create(dynagraph_shape_t* out, dynagraph_shape_datatype_t type,
                                        const size_t* lengths, size_t lengths_size) {
  return guarded(DG_NEEDS(out), [&] { *out = new dynagraph_shape{{type, array_at(lengths, lengths_size)}}; });
}

dynagraph_status dynagraph_shape_create_with_strides(dynagraph_shape_t* out, dynagraph_shape_datatype_t type,
                                                     const size_t* lengths, size_t lengths_size,
                                                     const size_t* strides, size_t strides_size) {
  return guarded(DG_NEEDS(out), [&] {
    *out = new dynagraph_shape{{type, array_at(lengths, lengths_size), array_at(strides, strides_size)}};
  });
}

dynagraph_status dynagraph_shape_create_scalar(dynagraph_shape_t* out, dynagraph_shape_datatype_t type) {
  return guarded(DG_NEEDS(out), [&] { *out = new dynagraph_shape{dynagraph::shape(type)}; });
}

dynagraph_status dynagraph_shape_create_dynamic(dynagraph_shape_t* out, dynagraph_shape_datatype_t type,
                                                const_dynagraph_dynamic_dimensions_t dimensions) {
  return guarded(DG_NEEDS(out, dimensions), [&] { *out = new dynagraph_shape{{type, dimensions->value}}; });
}

dynagraph_status dynagraph_shape_type(dynagraph_shape_datatype_t* out, const_dynagraph_shape_t shape) {
  return guarded(DG_NEEDS(out, shape), [&] { *out = shape->value.type(); });
}

dynagraph_status dynagraph_shape_lengths(const size_t** out, size_t* out_size,
                                         const_dynagraph_shape_t shape) {
  return guarded(DG_NEEDS(out, out_size, shape), [&] {
    *out = shape->value.lengths().data();
    *out_size = shape->value.ndim();
  });
}

dynagraph_status dynagraph_shape_strides(const size_t** out, size_t* out_size,
                                         const_dynagraph_shape_t shape) {
  return guarded(DG_NEEDS(out, out_size, shape), [&] {
    *out = shape->strides.data();
    *out_size = shape->strides.size();
  });
}

dynagraph_status dynagraph_shape_dyn_dims(dynagraph_dynamic_dimensions_t* out,
                                          const_dynagraph_shape_t shape) {
  return guarded(DG_NEEDS(out, shape),
                 [&] { *out = new dynagraph_dynamic_dimensions{shape->value.dyn_dims()}; });
}

dynagraph_status dynagraph_shape_ndim(size_t* out, const_dynagraph_shape_t shape) {
  return guarded(DG_NEEDS(out, shape), [&] { *out = shape->value.ndim(); });
}

dynagraph_status dynagraph_shape_elements(size_t* out, const_dynagraph_shape_t shape) {
  return guarded(DG_NEEDS(out, shape), [&] { *out = shape->value.elements(); });
}

dynagraph_status dynagraph_shape_bytes(size_t* out, const_dynagraph_shape_t shape) {
  return guarded(DG_NEEDS(out, shape), [&] { *out = shape->value.bytes(); });
}

dynagraph_status dynagraph_shape_standard(bool* out, const_dynagraph_shape_t shape) {
  return guarded(DG_NEEDS(out, shape), [&] { *out = shape->value.standard(); });
}

dynagraph_status dynagraph_shape_dynamic(bool* out, const_dynagraph_shape_t shape) {
  return guarded(DG_NEEDS(out, shape), [&] { *out = shape->value.dynamic(); });
}

dynagraph_status dynagraph_shape_index(size_t* out, const_dynagraph_shape_t shape, size_t element) {
  return guarded(DG_NEEDS(out, shape), [&] {
    check_index(element, shape->value.elements());
    *out = shape->value.index(element);
  });
}

dynagraph_status dynagraph_shape_equal(bool* out, const_dynagraph_shape_t shape,
                                       const_dynagraph_shape_t other) {
  return guarded(DG_NEEDS(out, shape, other), [&] { *out = shape->value == other->value; });
}

dynagraph_status dynagraph_shape_to_string(dynagraph_string_t* out, const_dynagraph_shape_t shape) {
  return guarded(DG_NEEDS(out, shape), [&] { *out = new dynagraph_string{dg::cat(shape->value)}; });
}

dynagraph_status dynagraph_shapes_size(size_t* out, const_dynagraph_shapes_t shapes) {
  return guarded(DG_NEEDS(out, shapes), [&] { *out = shapes->items.size(); });
}

dynagraph_status dynagraph_shapes_names(const char** out, const_dynagraph_shapes_t shapes) {
  return guarded(DG_NEEDS(shapes), [&] { write_names(out, shapes->value.names()); });
}

dynagraph_status dynagraph_shapes_get(const_dynagraph_shape_t* out, const_dynagraph_shapes_t shapes,
                                      size_t index) {
  return guarded(DG_NEEDS(out, shapes), [&] { *out = &item_at(shapes->items, index); });
}

dynagraph_status dynagraph_program_parameter_shapes_size(size_t* out,
                                                         const_dynagraph_program_parameter_shapes_t shapes) {
  return guarded(DG_NEEDS(out, shapes), [&] { *out = shapes->shapes.items.size(); });
}

dynagraph_status dynagraph_program_parameter_shapes_names(const char** out,
                                                          const_dynagraph_program_parameter_shapes_t shapes) {
  return guarded(DG_NEEDS(shapes), [&] { write_names(out, shapes->shapes.value.names()); });
}

dynagraph_status dynagraph_program_parameter_shapes_get(const_dynagraph_shape_t* out,
                                                        const_dynagraph_program_parameter_shapes_t shapes,
                                                        const char* name) {
  return guarded(DG_NEEDS(out, shapes, name),
                 [&] { *out = &shapes->shapes.items[position_of(shapes->shapes.value, name)]; });
}
