#include <gmock/gmock.h>

#include <atomic>
#include <dynagraph/dynagraph.hpp>
#include <thread>

#include "base/file.hpp"

namespace dynagraph {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// See make_model.py.
constexpr const char* kModel = "test/api/pick.onnx";

template <class T>
argument vector_of(dynagraph_shape_datatype_t type, const std::vector<T>& values) {
  const auto kept = std::make_shared<std::vector<T>>(values);
  return {shape(type, {values.size()}), kept->data(), memory::host, kept};
}

argument floats(const std::vector<float>& values) { return vector_of(dynagraph_shape_float_type, values); }

program_parameters inputs(const std::vector<float>& values, int64_t position) {
  return {{"at", vector_of<int64_t>(dynagraph_shape_int64_type, {position})}, {"values", floats(values)}};
}

class OnTarget : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      where.emplace(GetParam());
    } catch (const device_error& absent) {
      GTEST_SKIP() << absent.what();
    }
    model.compile(*where);
  }

  bool has_device() const { return where->backend() != "ref" && where->backend() != "cpu"; }

  std::optional<target> where;
  program model = parse_onnx(kModel);
};

TEST_P(OnTarget, OutputsGoIntoTheCallersBuffersInTheirTrueShapes) {
  for (const bool on_device : {false, has_device()}) {
    const auto buffer = [&](size_t room) {
      const argument values = floats(std::vector<float>(room, -7));
      return on_device ? where->to_device(values) : values;
    };
    // Room for the bound, and for the result alone.
    for (const size_t room : {4, 2}) {
      const argument given = buffer(room);
      const arguments outputs =
          model.run_async_into(inputs({1, -2, 3, -4}, 1), {{"positive", given}}, nullptr);
      where->synchronize();
      EXPECT_THAT(where->to_host(given).as_vector<float>(), testing::IsSupersetOf({1, 3}));
      EXPECT_EQ(outputs["positive"].data(), given.data());
      EXPECT_THAT(outputs["positive"].get_shape().lengths(), ElementsAre(2));
      EXPECT_THAT(outputs["picked"].as_vector<float>(), ElementsAre(-2));
    }
    EXPECT_THAT(
        [&] { model.eval_into(inputs({1, -2, 3, -4}, 1), {{"positive", buffer(1)}}); },
        ThrowsMessage<input_error>(HasSubstr("output 'positive' is [2], but its buffer has room for 1")));
  }
}

TEST_P(OnTarget, AnOutputMayOverwriteAnInput) {
  const argument values = where->to_device(floats({-1, 2, -3, 4}));
  const arguments outputs =
      model.eval_into({{"values", values}, {"at", inputs({}, 0)["at"]}}, {{"positive", values}});
  EXPECT_THAT(where->to_host(outputs["positive"]).as_vector<float>(), ElementsAre(2, 4));
  EXPECT_THAT(outputs["picked"].as_vector<float>(), ElementsAre(-1));
}

TEST_P(OnTarget, BuffersThatCannotServeAreRefusedByName) {
  const argument room = floats({0, 0});
  const auto expect_refusal = [&](const program_parameters& buffers, const std::string& text) {
    EXPECT_THAT([&] { model.eval_into(inputs({1}, 0), buffers); },
                ThrowsMessage<input_error>(HasSubstr(text)));
  };
  expect_refusal({{"postive", room}}, "no output 'postive'; it has ");
  expect_refusal({{"picked", vector_of<int64_t>(dynagraph_shape_int64_type, {0})}},
                 "'picked' is i64, not f32");
  expect_refusal({{"picked", room}, {"positive", room}}, "overlap");
  expect_refusal({{"picked", {shape(dynagraph_shape_float_type, {2}, {0}), room.data()}}}, "must be dense");
}

INSTANTIATE_TEST_SUITE_P(Api, OnTarget, testing::Values("ref", "cpu", "sim", "gpu"),
                         [](const auto& test) { return test.param; });

TEST_P(OnTarget, OutputsHaveNamesAndTrueShapesAndOutliveLaterRuns) {
  const arguments first = model.eval(inputs({1, -2, 3}, 1));
  const arguments second = model.eval(inputs({-5, -6}, 0));
  model = program();
  EXPECT_THAT(first.names(), ElementsAre("positive", "picked"));
  EXPECT_THAT(first["positive"].as_vector<float>(), ElementsAre(1, 3));
  EXPECT_THAT(first[1].as_vector<float>(), ElementsAre(-2));
  EXPECT_EQ(second.front().get_shape(), shape(dynagraph_shape_float_type, {0}));
  EXPECT_THROW(first[2], input_error);
}

TEST_P(OnTarget, AFaultNamesItsNodeAndLeavesTheProgramUsable) {
  EXPECT_THAT([&] { model.eval(inputs({1, 2}, 2)); }, ThrowsMessage<run_error>(HasSubstr("Gather 'pick'")));
  EXPECT_THAT(model.eval(inputs({1, 2}, 1))["picked"].as_vector<float>(), ElementsAre(2));
}

TEST_P(OnTarget, AsyncRunsOverlapAndReportFaultsWhenAsked) {
  const arguments bad = model.run_async(inputs({1}, 5), nullptr);
  const arguments good = model.run_async(inputs({7, -1}, 0), nullptr);
  model.run_async(inputs({8}, 0), nullptr);
  EXPECT_THAT(good["positive"].as_vector<float>(), ElementsAre(7));
  EXPECT_THROW(bad.wait(), run_error);
  EXPECT_THROW(bad.size(), run_error);
}

TEST_P(OnTarget, ThreadsShareOneProgram) {
  std::vector<std::jthread> threads;
  for (int count = 1; count <= 4; ++count) {
    threads.emplace_back([this, count] {
      const std::vector<float> values(count, static_cast<float>(count));
      for (int run = 0; run < 20; ++run)
        EXPECT_EQ(model.eval(inputs(values, 0)).front().as_vector<float>(), values);
    });
  }
}

TEST_P(OnTarget, DeviceMemoryGoesInAndComesOut) {
  const argument placed = where->to_device(floats({4, -1, 6}));
  program_parameters given = inputs({}, 2);
  given.add("values", argument(placed.get_shape(), placed.data()));  // not said to be device memory
  const arguments outputs = model.eval(given, memory::device);
  EXPECT_EQ(outputs.front().location(), has_device() ? memory::device : memory::host);
  EXPECT_THAT(where->to_host(outputs.front()).as_vector<float>(), ElementsAre(4, 6));
  EXPECT_EQ(model.profile(given).stages, 1);
}

TEST_P(OnTarget, CopiesGoInEveryDirection) {
  const argument first = where->to_device(floats({0, 0}));
  const argument second = where->to_device(floats({0, 0}));
  const argument last = floats({0, 0});
  where->copy(floats({1, 2}), first);
  where->copy(first, second);
  where->copy(second, last);
  EXPECT_THAT(last.as_vector<float>(), ElementsAre(1, 2));
  EXPECT_THROW(where->copy(floats({1, 2, 3}), first), input_error);
}

TEST_P(OnTarget, SavedProgramIsReadyToRunAndSaysNothing) {
  const std::string bytes = save_buffer(model);
  testing::internal::CaptureStderr();
  const program loaded = load_buffer(bytes);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(loaded.get_target().description(), where->description());
  EXPECT_THAT(loaded.eval(inputs({-1, 2}, 0)).front().as_vector<float>(), ElementsAre(2));
}

program on_ref(const onnx_options& options = {}) {
  program model = parse_onnx(kModel, options);
  model.compile(target("ref"));
  return model;
}

TEST(Program, DescribesItself) {
  onnx_options options;
  options.set_dim_param("n", {2, 9});
  const program model = parse_onnx_buffer(dg::read_file(kModel), options);
  EXPECT_EQ(testing::PrintToString(model.get_parameter_shapes()["values"]), "f32[n in 2..9]");
  EXPECT_EQ(model.get_output_shapes()["positive"].dyn_dims()[0].max, 9);
  EXPECT_EQ(model.get_metadata().properties.at("purpose"), "tests");
  EXPECT_THAT(testing::PrintToString(model), HasSubstr("nonzero("));
}

TEST(Program, OtherWidthsAreConvertedIfTheyFit) {
  program_parameters given = {{"values", vector_of<double>(dynagraph_shape_double_type, {0.5, -1})},
                              {"at", vector_of<int32_t>(dynagraph_shape_int32_type, {-2})}};
  EXPECT_THAT(on_ref().eval(given)["picked"].as_vector<float>(), ElementsAre(0.5));
  given.add("at", vector_of<uint64_t>(dynagraph_shape_uint64_type, {~uint64_t{0}}));
  EXPECT_THAT([&] { on_ref().eval(given); }, ThrowsMessage<input_error>(HasSubstr("does not fit")));
  given.add("at", floats({0}));
  EXPECT_THAT([&] { on_ref().eval(given); },
              ThrowsMessage<input_error>(HasSubstr("is f32, but the program takes i64")));
}

auto refused(const std::string& text) { return ThrowsMessage<input_error>(HasSubstr(text)); }

TEST(Program, MistakesAreTypedAndNameTheirCause) {
  EXPECT_THAT([] { parse_onnx("absent.onnx"); }, refused("absent.onnx"));
  EXPECT_THROW(parse_onnx_buffer("this is no model"), model_error);
  EXPECT_THAT([] { target("tpu"); }, refused("no target 'tpu'"));
  EXPECT_THAT([] { program().eval({}); }, refused("empty"));
  EXPECT_THAT([] { parse_onnx(kModel).eval(inputs({1}, 0)); }, refused("not compiled"));
  EXPECT_THAT([] { quantize_fp16(on_ref()); }, refused("already compiled"));
  EXPECT_THAT([] { on_ref().eval({{"value", floats({1})}}); }, refused("did you mean 'values'?"));
  EXPECT_THAT([] { on_ref().eval({{"values", floats({1})}}); }, refused("'at' (i64[1]) is missing"));

  program_parameters on_device = inputs({1}, 0);
  on_device.add("values", argument(shape(dynagraph_shape_float_type, {1}), &on_device, memory::device));
  EXPECT_THAT([&] { on_ref().eval(on_device); }, refused("in device memory"));
}

TEST_P(OnTarget, AStopScopeEndsACompileAndLeavesTheProgramAsItWas) {
  std::atomic<bool> cancelled = false;
  {
    const stop_scope scope([&] { return cancelled.load(); });
    const std::jthread other([&] { cancelled = true; });
    const auto work_for_ever = [&] {
      for (;;) {
        parse_onnx(kModel);
        model.compile(*where);
      }
    };
    EXPECT_THROW(work_for_ever(), stopped_error);
  }
  EXPECT_THAT(model.eval(inputs({1, -2}, 1))["picked"].as_vector<float>(), ElementsAre(-2));
}

TEST(Saved, KeepsTheOptions) {
  onnx_options options;
  options.set_input_parameter_shape("values", {3});
  const program loaded = load_buffer(save_buffer(parse_onnx(kModel, options)));
  EXPECT_FALSE(loaded.is_compiled());
  EXPECT_EQ(loaded.get_parameter_shapes().front(), shape(dynagraph_shape_float_type, {3}));
  quantize_bf16(loaded, {"head/*"});
  EXPECT_EQ(save_buffer(load_buffer(save_buffer(loaded))), save_buffer(loaded));
  EXPECT_TRUE(load_buffer(save_buffer(loaded), target("ref")).is_compiled());
}

TEST(Saved, AnyDamageIsNoticed) {
  const std::string bytes = save_buffer(on_ref());
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] ^= 1;
    EXPECT_THROW(load_buffer(flipped), input_error) << i;
    EXPECT_THROW(load_buffer(bytes.substr(0, i)), input_error) << i;
  }
}

TEST(Program, GivesASequence) {
  program model = parse_onnx("test/cases/sequence_output/model.onnx");
  model.compile(target("ref"));
  EXPECT_TRUE(model.get_output_ports().at(0).is_sequence);
  const std::vector<float> values = {-1, 2};
  const argument levels =
      model.eval({{"x", argument(shape(dynagraph_shape_float_type, {1, 2}), values.data())}})["levels"];
  ASSERT_EQ(levels.get_sub_objects().size(), 2);
  EXPECT_THAT(levels.get_sub_objects()[1].as_vector<float>(), ElementsAre(0, 2));
  EXPECT_THAT([&] { levels.as_vector<float>(); }, refused("is a sequence"));
  EXPECT_THAT([&] { model.eval({{"x", levels}}); }, refused("'x' is a sequence"));
  EXPECT_THAT([&] { model.eval({{"x", argument::none()}}); }, refused("is missing"));
}

}  // namespace
}  // namespace dynagraph
