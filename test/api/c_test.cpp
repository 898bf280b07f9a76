#include <dynagraph/dynagraph.h>
#include <gmock/gmock.h>

#include <dynagraph/dynagraph.hpp>
#include <thread>

#include "base/file.hpp"
#include "engine/saved_program.hpp"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kPickModel = "test/api/pick.onnx";

#define OK(call) EXPECT_EQ(dynagraph_##call, dynagraph_status_success) << dynagraph_get_last_error_message()
#define FAILS(call, status, cause)                        \
  EXPECT_EQ(dynagraph_##call, dynagraph_status_##status); \
  EXPECT_THAT(dynagraph_get_last_error_message(), HasSubstr(cause))

template <class Handle, dynagraph_status (*Destroy)(Handle)>
struct Owned {
  Owned() = default;
  Owned(const Owned&) = delete;
  ~Owned() { Destroy(handle); }
  operator Handle() const { return handle; }
  Handle* out() { return &handle; }

  Handle handle = nullptr;
};
#define OWNED(name) Owned<dynagraph_##name##_t, dynagraph_##name##_destroy>

// The result of a function that has one.
template <class T, class... Parameters, class... Arguments>
T got(dynagraph_status (*function)(T*, Parameters...), const Arguments&... arguments) {
  T result{};
  EXPECT_EQ(function(&result, arguments...), dynagraph_status_success) << dynagraph_get_last_error_message();
  return result;
}

std::string text_of(const_dynagraph_string_t string) {
  const char* data = nullptr;
  size_t size = 0;
  OK(string_data(&data, &size, string));
  return {data, size};
}

std::string text_of(const_dynagraph_shape_t shape) {
  OWNED(string) text;
  OK(shape_to_string(text.out(), shape));
  return text_of(text);
}

std::vector<float> floats_of(const_dynagraph_argument_t argument) {
  const auto* first = reinterpret_cast<const float*>(got(dynagraph_argument_buffer, argument));
  return {first, first + got(dynagraph_shape_elements, got(dynagraph_argument_shape, argument))};
}

class CApi : public testing::Test {
 protected:
  CApi() {
    OK(parse_onnx(program.out(), kPickModel, nullptr));
    OK(program_parameters_create(inputs.out()));
    feed("values", dynagraph_shape_float_type, values.size(), values.data());
    feed("at", dynagraph_shape_int64_type, 1, &at);
  }

  void feed(const char* name, dynagraph_shape_datatype_t type, size_t length, const void* data) {
    OWNED(shape) shape;
    OWNED(argument) argument;
    OK(shape_create(shape.out(), type, &length, 1));
    OK(argument_create(argument.out(), shape, data));
    OK(program_parameters_add(inputs, name, argument));
  }

  void compile(const char* name) {
    OWNED(target) target;
    OK(target_create(target.out(), name));
    OK(program_compile(program, target, nullptr));
  }

  std::vector<float> positive(const_dynagraph_program_t of) {
    OWNED(arguments) outputs;
    OK(program_run(outputs.out(), of, inputs));
    return floats_of(got(dynagraph_arguments_get_by_name, outputs, "positive"));
  }

  std::vector<float> values = {3, -1, 4};
  int64_t at = 1;
  OWNED(program) program;
  OWNED(program_parameters) inputs;
};

TEST_F(CApi, OutputsHaveTheirTrueSizes) {
  for (const char* target : {"ref", "cpu", "sim"}) {
    compile(target);
    feed("values", dynagraph_shape_float_type, 3, values.data());
    EXPECT_THAT(positive(program), ElementsAre(3, 4));
    const std::array<float, 2> negative = {-1, -2};
    feed("values", dynagraph_shape_float_type, 2, negative.data());
    EXPECT_THAT(positive(program), ElementsAre());
  }
}

TEST_F(CApi, EachFailureHasItsStatusAndCause) {
  OWNED(target) target;
  OWNED(program) other;
  OWNED(arguments) outputs;
  OWNED(shape) shape;
  FAILS(target_create(target.out(), "tpu"), unknown_target, "no target 'tpu'");
  FAILS(target_create(target.out(), "gpu:99"), device_error, "no GPU 99");
  FAILS(target_create(target.out(), nullptr), bad_param, "dynagraph_target_create: `name` is null");
  FAILS(parse_onnx(other.out(), "absent.onnx", nullptr), bad_param, "absent.onnx");
  FAILS(parse_onnx_buffer(other.out(), "junk", 4, nullptr), model_error, "");
  FAILS(parse_onnx_buffer(other.out(), nullptr, 4, nullptr), bad_param, "null");
  FAILS(shape_create(shape.out(), dynagraph_shape_float_type, nullptr, 2), bad_param, "null");
  FAILS(shape_create_scalar(shape.out(), static_cast<dynagraph_shape_datatype_t>(99)), bad_param, "99");
  EXPECT_EQ(target.handle, nullptr);
  EXPECT_EQ(other.handle, nullptr);

  compile("ref");
  at = 3;
  FAILS(program_run(outputs.out(), program, inputs), run_error, "pick");
  std::thread([] { EXPECT_STREQ(dynagraph_get_last_error_message(), ""); }).join();
  at = 0;
  EXPECT_THAT(positive(program), ElementsAre(3, 4));
}

TEST_F(CApi, AQueuedRunFailsAtEachUse) {
  compile("sim");
  at = 3;
  OWNED(arguments) outputs;
  OK(program_run_async(outputs.out(), program, inputs, nullptr, "ihipStream_t"));
  const_dynagraph_argument_t output = nullptr;
  FAILS(arguments_wait(outputs), run_error, "pick");
  FAILS(arguments_get(&output, outputs, 0), run_error, "pick");
  FAILS(arguments_get_by_name(&output, outputs, "picked"), run_error, "pick");
}

TEST_F(CApi, ResultsStayOnTheDevice) {
  compile("sim");
  OWNED(arguments) outputs;
  OWNED(target) target;
  OWNED(argument) on_host;
  OK(program_parameters_set_results_on_device(inputs, true));
  OK(program_run(outputs.out(), program, inputs));
  std::vector<const char*> names(got(dynagraph_arguments_size, outputs));
  OK(arguments_names(names.data(), outputs));
  EXPECT_THAT(names, ElementsAre(testing::StrEq("positive"), testing::StrEq("picked")));
  const_dynagraph_argument_t picked = got(dynagraph_arguments_get, outputs, 1);
  EXPECT_TRUE(got(dynagraph_argument_on_device, picked));
  OK(program_get_target(target.out(), program));
  EXPECT_STREQ(got(dynagraph_target_backend, target), "sim");
  OK(target_to_host(on_host.out(), target, picked));
  EXPECT_THAT(floats_of(on_host), ElementsAre(-1));
  FAILS(arguments_get(&picked, outputs, 2), bad_param, "no item 2 among 2");

  size_t launches = 0, waits = 1, stages = 0, bytes = 0;
  OK(program_profile(&launches, &waits, &stages, &bytes, program, inputs));
  EXPECT_GT(launches, 0);
  EXPECT_EQ(waits, 0);
  EXPECT_EQ(stages, 1);
}

TEST_F(CApi, OptimalsAndSwitchesReachTheProgram) {
  const size_t usual = 300;
  OWNED(optimals) optimals;
  OWNED(dynamic_dimension) range;
  OWNED(dynamic_dimensions) ranges;
  OWNED(onnx_options) parsing;
  OK(optimals_create(optimals.out(), &usual, 1));
  OK(dynamic_dimension_create_min_max_optimals(range.out(), 1, 4096, optimals));
  OK(dynamic_dimensions_create(ranges.out(), &range.handle, 1));
  OK(onnx_options_create(parsing.out()));
  OK(onnx_options_set_dyn_input_parameter_shape(parsing, "values", ranges));
  OK(onnx_options_set_dim_param(parsing, "n", range));
  OK(onnx_options_set_default_dyn_dim_value(parsing, range));
  OK(onnx_options_set_switch(parsing, "MAX_NODES", "77"));

  OWNED(compile_options) compiling;
  OK(compile_options_create(compiling.out()));
  OK(compile_options_set_switch(compiling, "DISABLE_PASSES", "layout"));
  FAILS(compile_options_set_switch(compiling, "MAX_NODE", "1"), bad_param, "did you mean MAX_NODES");

  OWNED(program) parsed;
  OWNED(target) target;
  OWNED(string) saved;
  OK(parse_onnx(parsed.out(), kPickModel, parsing));
  OK(target_create(target.out(), "ref"));
  OK(program_compile(parsed, target, compiling));
  OK(save_buffer(saved.out(), parsed));
  const dg::Recipe recipe = dg::read_saved_program(text_of(saved)).recipe;
  EXPECT_EQ(recipe.import.input_sizes.at("values").at(0).typical, usual);
  EXPECT_EQ(recipe.import.named_sizes.at("n").typical, usual);
  EXPECT_EQ(recipe.import.default_size.typical, usual);
  EXPECT_EQ(recipe.switches, (dg::Switches{{"MAX_NODES", "77"}}));
  EXPECT_EQ(recipe.compile.switches, (dg::Switches{{"DISABLE_PASSES", "layout"}}));
}

TEST_F(CApi, DescribesTheModel) {
  OWNED(dynamic_dimension) range;
  OWNED(onnx_options) options;
  OWNED(onnx_options) copy;
  OK(dynamic_dimension_create_min_max(range.out(), 2, 8));
  OK(onnx_options_create(options.out()));
  OK(onnx_options_create(copy.out()));
  OK(onnx_options_set_dim_param(options, "n", range));
  OK(onnx_options_assign_to(copy, options));
  const size_t length = 5;
  OK(onnx_options_set_input_parameter_shape(options, "values", &length, 1));

  OWNED(program) ranged;
  OWNED(program_parameter_shapes) shapes;
  OWNED(dynamic_dimensions) dimensions;
  const std::string bytes = dg::read_file(kPickModel);
  OK(parse_onnx_buffer(ranged.out(), bytes.data(), bytes.size(), copy));
  OK(program_get_parameter_shapes(shapes.out(), ranged));
  EXPECT_EQ(text_of(got(dynagraph_program_parameter_shapes_get, shapes, "at")), "i64[1]");
  OK(shape_dyn_dims(dimensions.out(), got(dynagraph_program_parameter_shapes_get, shapes, "values")));
  const_dynagraph_dynamic_dimension_t n = got(dynagraph_dynamic_dimensions_get, dimensions, 0);
  EXPECT_TRUE(got(dynagraph_dynamic_dimension_equal, n, range));
  EXPECT_STREQ(got(dynagraph_dynamic_dimension_name, n), "n");

  OWNED(model_metadata) metadata;
  const char* key = nullptr;
  const char* value = nullptr;
  OK(program_get_metadata(metadata.out(), program));
  EXPECT_STREQ(got(dynagraph_model_metadata_graph_name, metadata), "pick");
  OK(model_metadata_properties_get(&key, &value, metadata, 0));
  EXPECT_STREQ(key, "purpose");
  EXPECT_STREQ(value, "tests");
  EXPECT_EQ(got(dynagraph_version), dynagraph::version());
  EXPECT_EQ(got(dynagraph_get_onnx_operator_name_at_index, got(dynagraph_get_onnx_operators_size) - 1),
            dynagraph::get_onnx_operators().back());
}

TEST_F(CApi, SavesAndLoads) {
  OWNED(string) saved;
  OWNED(file_options) options;
  OWNED(target) target;
  OWNED(program) loaded;
  OK(save_buffer(saved.out(), program));
  OK(file_options_create(options.out()));
  FAILS(file_options_set_file_format(options, "json"), bad_param, "json");
  OK(target_create(target.out(), "ref"));
  OK(file_options_set_target(options, target));
  const std::string bytes = text_of(saved);
  OK(load_buffer(loaded.out(), bytes.data(), bytes.size(), options));
  EXPECT_THAT(positive(loaded), ElementsAre(3, 4));
  FAILS(quantize_fp16(loaded), bad_param, "already compiled");
}

TEST(CApiQuantization, TakesCalibrationDataOperatorNamesAndPatterns) {
  const std::array<size_t, 4> lengths = {1, 3, 160, 160};
  const std::vector<float> grey(size_t{3} * 160 * 160, 0.5F);
  OWNED(shape) shape;
  OWNED(argument) image;
  OWNED(program_parameters) data;
  OWNED(target) target;
  OWNED(program) program;
  OK(shape_create(shape.out(), dynagraph_shape_float_type, lengths.data(), lengths.size()));
  OK(argument_create(image.out(), shape, grey.data()));
  OK(program_parameters_create(data.out()));
  OK(program_parameters_add(data, "images", image));
  OK(target_create(target.out(), "cpu"));
  OK(parse_onnx(program.out(), "examples/retinanet_shapes/model.onnx", nullptr));
  const auto saved = [&] {
    OWNED(string) bytes;
    OK(save_buffer(bytes.out(), program));
    return *dg::read_saved_program(text_of(bytes)).recipe.quantization;
  };

  OWNED(quantize_fp8_options) fp8;
  OK(quantize_fp8_options_create(fp8.out()));
  FAILS(quantize_fp8(program, target, fp8), bad_param, "add_calibration_data");
  OK(quantize_fp8_options_add_calibration_data(fp8, data));
  OK(quantize_fp8(program, target, fp8));
  const dg::Quantization whole = saved();
  EXPECT_STREQ(whole.name(), "fp8");

  OWNED(quantize_int8_options) int8;
  OWNED(quantize_int8_options) copy;
  OK(quantize_int8_options_create(int8.out()));
  OK(quantize_int8_options_create(copy.out()));
  OK(quantize_int8_options_assign_to(copy, int8));
  OK(quantize_int8_options_add_calibration_data(int8, data));
  FAILS(quantize_int8(program, target, copy), bad_param, "add_calibration_data");
  FAILS(quantize_int8_options_add_op_name(int8, "add"), bad_param, "not 'add'");
  OK(quantize_int8_options_add_op_name(int8, "convolution"));
  const char* const head = "/model/head/*";
  OK(quantize_int8_except(program, target, int8, &head, 1));
  const dg::Quantization backbone = saved();
  EXPECT_STREQ(backbone.name(), "int8");
  EXPECT_FALSE(backbone.matrix_products);
  EXPECT_THAT(backbone.ranges.size(), testing::AllOf(testing::Gt(0), testing::Lt(whole.ranges.size())));
}

TEST_F(CApi, AnOwnerIsReleasedOnceAfterItsLastUse) {
  int releases = 0;
  const auto release = [](void* count) { ++*static_cast<int*>(count); };
  OWNED(shape) shape;
  OK(shape_create_scalar(shape.out(), dynagraph_shape_float_type));
  {
    OWNED(argument) sequence;
    {
      OWNED(argument) tensor;
      FAILS(argument_create_with_owner(tensor.out(), shape, nullptr, false, release, &releases), bad_param,
            "null");
      OK(argument_create_with_owner(tensor.out(), shape, values.data(), false, release, &releases));
      OK(argument_create_sequence(sequence.out(), tensor.out(), 1));
    }
    EXPECT_EQ(got(dynagraph_argument_sub_objects_size, sequence), 1);
    OK(argument_assign_to(sequence, got(dynagraph_argument_sub_objects_get, sequence, 0)));
    EXPECT_THAT(floats_of(sequence), ElementsAre(3));
    EXPECT_EQ(releases, 0);
  }
  EXPECT_EQ(releases, 1);
}

TEST_F(CApi, ACallbackStopsALongCall) {
  OWNED(program) detector;
  OWNED(target) target;
  OK(parse_onnx(detector.out(), "examples/retinanet_shapes/model.onnx", nullptr));
  OK(target_create(target.out(), "ref"));
  OK(program_compile(detector, target, nullptr));
  OWNED(argument) image;
  OWNED(program_parameters) picture;
  OWNED(arguments) outputs;
  OK(argument_load(image.out(), "examples/retinanet_shapes/test_data_set_0/input_0.pb"));
  OK(program_parameters_create(picture.out()));
  OK(program_parameters_add(picture, "images", image));
  bool stop = true;
  OK(set_stop_callback([](void* flag) { return *static_cast<bool*>(flag); }, &stop));
  FAILS(program_run(outputs.out(), detector, picture), stopped, "stopped");
  OK(set_stop_callback(nullptr, nullptr));
}

}  // namespace
