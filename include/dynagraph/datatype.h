#pragma once

/* The element types, for both dynagraph.h and dynagraph.hpp. Their numbers never change. */

#pragma GCC visibility push(default)

#ifdef __cplusplus
enum dynagraph_shape_datatype_t : int {
#else
enum dynagraph_shape_datatype_t {
#endif
  dynagraph_shape_bool_type,
  dynagraph_shape_int8_type,
  dynagraph_shape_int16_type,
  dynagraph_shape_int32_type,
  dynagraph_shape_int64_type,
  dynagraph_shape_uint8_type,
  dynagraph_shape_uint16_type,
  dynagraph_shape_uint32_type,
  dynagraph_shape_uint64_type,
  dynagraph_shape_half_type,
  dynagraph_shape_bf16_type,
  dynagraph_shape_float_type,
  dynagraph_shape_double_type,
};
typedef enum dynagraph_shape_datatype_t dynagraph_shape_datatype_t;

#pragma GCC visibility pop
