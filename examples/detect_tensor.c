/* detect_tensor MODEL TENSOR: runs a detector through the C API, and prints what it finds.
 *
 * TENSOR is the model's "images", as a .npy or .pb file. The model gives "boxes", "scores" and "labels". */
#include <dynagraph/dynagraph.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char* cause) {
  fprintf(stderr, "detect_tensor: %s\n", cause);
  exit(2);
}

static void check(dynagraph_status status) {
  if (status != dynagraph_status_success) fail(dynagraph_get_last_error_message());
}

/* The elements of that output, which last as long as `outputs`. */
static const void* elements_of(const_dynagraph_arguments_t outputs, const char* name,
                               dynagraph_shape_datatype_t expected, size_t* count) {
  const_dynagraph_argument_t output;
  const_dynagraph_shape_t shape;
  dynagraph_shape_datatype_t type;
  char* buffer;
  check(dynagraph_arguments_get_by_name(&output, outputs, name));
  check(dynagraph_argument_shape(&shape, output));
  check(dynagraph_shape_type(&type, shape));
  if (type != expected) fail("an output has an unexpected element type");
  check(dynagraph_shape_elements(count, shape));
  check(dynagraph_argument_buffer(&buffer, output));
  return buffer;
}

int main(int argc, char** argv) {
  if (argc != 3) fail("usage: detect_tensor MODEL TENSOR");

  dynagraph_program_t program;
  dynagraph_target_t target;
  check(dynagraph_parse_onnx(&program, argv[1], NULL));
  check(dynagraph_target_create(&target, "auto"));
  check(dynagraph_program_compile(program, target, NULL));

  dynagraph_argument_t image;
  dynagraph_program_parameters_t inputs;
  dynagraph_arguments_t outputs;
  check(dynagraph_argument_load(&image, argv[2]));
  check(dynagraph_program_parameters_create(&inputs));
  check(dynagraph_program_parameters_add(inputs, "images", image));
  check(dynagraph_program_run(&outputs, program, inputs));

  /* The outputs have one row for each detection, and no padding. */
  size_t rows, corners, label_count;
  const float* scores = elements_of(outputs, "scores", dynagraph_shape_float_type, &rows);
  const float* boxes = elements_of(outputs, "boxes", dynagraph_shape_float_type, &corners);
  const int64_t* labels = elements_of(outputs, "labels", dynagraph_shape_int64_type, &label_count);
  if (corners != 4 * rows || label_count != rows) fail("the outputs differ in their rows");
  printf("%zu detections\n", rows);
  for (size_t row = 0; row < rows; ++row) {
    const float* box = boxes + (4 * row);
    printf("%" PRId64 " %.3f %.1f %.1f %.1f %.1f\n", labels[row], scores[row], box[0], box[1], box[2],
           box[3]);
  }

  dynagraph_arguments_destroy(outputs);
  dynagraph_program_parameters_destroy(inputs);
  dynagraph_argument_destroy(image);
  dynagraph_target_destroy(target);
  dynagraph_program_destroy(program);
  return 0;
}
