#include <algorithm>

#include "base/file.hpp"
#include "base/switches.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"
#include "onnx/generated.hpp"
#include "onnx/models.hpp"
#include "onnx/part.hpp"

namespace dg::test {
namespace {

using testing::HasSubstr;
using testing::Not;

Module import_file(const std::string& name, const onnx::ImportOptions& options = {}) {
  return onnx::import_model(*onnx::load_model(generated(name)), options);
}

std::string import_error(const std::string& name, const onnx::ImportOptions& options = {}) {
  return error_of([&] { import_file("files/" + name + ".onnx", options); });
}

void expect_import_errors(const std::vector<std::pair<std::string, std::string>>& files_and_errors) {
  for (const auto& [file, error] : files_and_errors)
    EXPECT_THAT(import_error(file), HasSubstr(error)) << file;
}

template <class T>
std::vector<const Instruction*> all_of_kind(const Module& module) {
  std::vector<const Instruction*> found;
  for (const auto& instruction : module.instructions) {
    if (instruction->as<T>() != nullptr) found.push_back(instruction.get());
  }
  return found;
}

void expect_adds(const onnx::Model& model, const Tensor& weights) {
  EXPECT_TRUE(same_tensors(run(onnx::import_model(model), {f32({0, 0, 0})}), {weights}));
}

TEST(LoadModel, SaysWhatAWrongFileIs) {
  expect_import_errors({
      {"absent", "No such file"},
      {"empty", "it is empty"},
      {"text", "text.onnx': not an ONNX model"},
      {"lfs", "Git LFS pointer"},
      {"page", "HTML page"},
      {"checkpoint", "PyTorch checkpoint"},
      {"cut", "cut off: it has 50 of at least"},
      {"flatbuffer", "onnxruntime's own .ort format"},
  });
}

TEST(LoadModel, DoesNotTakeTheProducerForAnotherFormat) {
  expect_adds(*onnx::load_model(generated("files/ort_module.onnx")), f32({1, 2, 3}));
}

TEST(LoadModel, RefusesBrokenGraphs) {
  expect_import_errors({
      {"cycle", "the graph has a cycle: Add 'a'"},
      {"dangling_input", "Add 'y': it reads 'ghost', which no node"},
      {"dangling_capture", "If 'y': it reads 'ghost'"},
      {"dangling_output", "defines the output 'ghost'"},
      {"defined_twice", "Abs 'y': its output 'y' is defined twice"},
      {"short_tensor", "tensor 'w': it has 8 bytes of data, but f32[1099511627776] takes"},
      {"huge_tensor", "is too large"},
      {"negative_tensor", "has a negative size"},
      {"many_axes", "tensor 'w': it has 65 axes, but the limit is 64"},
      {"string_input", "input 'x': the element type string is not supported"},
  });
}

TEST(LoadModel, SurvivesDamageToAnyByte) {
  const std::string bytes = read_file(generated("models/loop_appends_to_a_sequence/model.onnx"));
  size_t refused = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 1 << (at % 8);
    try {
      onnx::import_model(*onnx::parse_model(damaged, ""));
    } catch (const ModelError&) {
      ++refused;
    } catch (const InputError&) {
      ++refused;
    }
    EXPECT_THROW(onnx::import_model(*onnx::parse_model(bytes.substr(0, at / 2), "")), ModelError);
  }
  EXPECT_GT(refused, bytes.size() / 2);
}

TEST(LoadModel, SortsALongChain) {
  EXPECT_TRUE(same_tensors(run(import_file("files/long.onnx"), {f32({}, {2})}), {f32({}, {-2})}));
}

TEST(LoadModel, ReadsSparseWeights) {
  for (const int index_bits : {8, 16, 32, 64})
    expect_adds(*onnx::load_model(generated(cat("files/sparse_", index_bits, ".onnx"))), f32({0, 0, 5}));
}

TEST(LoadModel, ReadsPackedWeights) {
  for (const char* storage : {"raw", "typed", "external"}) {
    const auto model = onnx::load_model(generated(cat("files/int4_", storage, ".onnx")));
    expect_adds(*model, f32({1, 2, -3}));
    expect_adds(*onnx::parse_model(onnx::serialize(*model), ""), f32({1, 2, -3}));
    const std::filesystem::path copy = generated(cat("files/int4_", storage, "_saved.onnx"));
    onnx::save_model(*model, copy);
    expect_adds(*onnx::load_model(copy), f32({1, 2, -3}));
  }
  expect_import_errors({{"int4_unpacked", "tensor 'w': it has 3 bytes of packed data, but int4[3] takes 2"}});
}

TEST(ExternalData, IsFoundBesideTheModelAndInAHubCache) {
  expect_adds(*onnx::load_model(generated("files/external/MODÈLE 1.ONNX")), f32({1, 2, 3}));
  expect_adds(*onnx::load_model(generated("files/hub/snapshots/main/model.onnx")), f32({1, 2, 3}));
}

TEST(ExternalData, TravelsWithASerialisedModel) {
  const std::filesystem::path path = generated("files/external/MODÈLE 1.ONNX");
  const std::string bytes = onnx::serialize(*onnx::load_model(path));
  expect_adds(*onnx::parse_model(bytes, ""), f32({1, 2, 3}));
  EXPECT_EQ(onnx::serialize(*onnx::parse_model(bytes, "")), bytes);
  EXPECT_THROW(onnx::parse_model(bytes.substr(0, bytes.size() - 1), ""), ModelError);
  EXPECT_THAT(error_of([&] { onnx::parse_model(read_file(path), ""); }), HasSubstr("no folder is given"));
}

TEST(ExternalData, MustBeWholeAndInsideTheFolder) {
  expect_import_errors({
      {"external/missing", "absent.bin' is missing"},
      {"external/short", "cut off after 16 bytes"},
      {"external/offset", "the offset of its external data, '-4', is not a size"},
      {"external/lfs", "Git LFS pointer"},
      {"external/parent", "must be a path inside the model's folder"},
      {"external/absolute", "must be a path inside the model's folder"},
      {"external/link", "is a link that leaves the model's folder"},
  });
}

TEST(Import, NamesTheNodeAndItsFault) {
  expect_import_errors({
      {"wrong_attribute", "Concat 'y': the attribute 'axis' must be an integer"},
      {"missing_attribute", "Concat 'y': the attribute 'axis' is missing"},
      {"wrong_choice", "'mode' is 'mirror', but must be one of constant, reflect, edge, wrap"},
      {"wrong_axis", "Concat 'y': axis 1 is out of range for a tensor of rank 1"},
      {"missing_input", "Add 'y': input 1 is missing"},
      {"extra_output", "it has 2 outputs, but gives only 1"},
      {"mixed_types", "Add 'y': "},
      {"float_indices", "Gather 'y': indices must be integers, not f32"},
      {"impossible_reshape", "Reshape 'y': cannot reshape [6] to [4, 1]"},
      {"overflowing_shape", "overflows"},
      {"complex_cast", "Cast 'y': the element type complex64 is not supported"},
      {"sequence_output", "output 'y' is a sequence"},
      {"vector_for_an_image", "QLinearConv 'y': expected a tensor of [batch, spatial..., channels]"},
      {"countless_coordinates", "GatherND 'y': the indices address 9223372036854775807 axes"},
      {"taken_name", "Squeeze 's': the importer needs the name 's (whether a size is 1)'"},
  });
}

TEST(Import, ListsAllUnsupportedOperatorsThatAreUsed) {
  const std::string error = import_error("unsupported");
  EXPECT_THAT(error, HasSubstr("not supported: Hidden, ProposalLayer_TRT, com.microsoft.nchwc.Conv."));
  EXPECT_THAT(error, HasSubstr("TensorRT plugins"));
  EXPECT_THAT(error, HasSubstr("ORT_ENABLE_EXTENDED"));
  EXPECT_THAT(import_error("unsupported", {.outputs = {"a"}}), Not(HasSubstr("nchwc")));
}

TEST(Import, HasLimitsThatCanBeRaised) {
  expect_import_errors(
      {{"deep", "nested more than 64 deep"}, {"recursive_function", "nested more than 64 deep"}});
  const ScopedSwitch deeper("MAX_NESTING", "80");
  EXPECT_TRUE(same_tensors(run(import_file("files/deep.onnx"), {f32({}, {2})}), {f32({}, {-2})}));
  const ScopedSwitch fewer("MAX_NODES", "1000");
  expect_import_errors({{"exploding_functions", "too many nodes"}});
}

TEST(Import, RefusesMuchWorkFromASmallFile) {
  expect_import_errors({
      {"huge_sparse", "would take 4398046511104 bytes"},
      {"long_shape", "too many for a list of sizes"},
      {"long_axes", "a list of 1000 axes is too long"},
      {"growing_rank", "'w' has 65 axes, but the limit is 64"},
      {"long_split", "too many nodes"},
      {"long_slices", "too many nodes"},
      {"many_skips", "too many nodes"},
  });
  // Its 3,000 nodes fit, but not the copies of the sequence.
  const ScopedSwitch fewer("MAX_NODES", "5000");
  expect_import_errors({{"growing_sequence", "too many nodes"}});
}

TEST(Import, NamesTheNodeThatFailsARun) {
  EXPECT_EQ(error_of([] { run(import_file("files/division.onnx"), {i64({1}), i64({0})}); }),
            "Div 'y': integer division by zero");
  const ScopedSwitch fewer("MAX_LOOP_ITERATIONS", "10");
  EXPECT_THAT(error_of([] { run(import_file("files/endless_loop.onnx"), {f32({}, {1})}); }),
              HasSubstr("Loop 'y': it has not ended after 10 iterations"));
}

TEST(Import, EndsAnUnrolledLoopThatDoesNotEnd) {
  const ScopedSwitch fewer("MAX_NEEDED_VALUES", "8");
  const auto model = onnx::load_model(generated("models/staged_loop_changes_a_rank/model.onnx"));
  onnx::ImportOptions options;
  EXPECT_THAT(error_of([&] { run_model(*model, {f32({}, {0}), bools({1}).reshaped({})}, options); }),
              HasSubstr("too many ranks, axes or iterations depend on data"));
}

TEST(Import, ChecksAtRunTimeWhatItCannotProve) {
  EXPECT_EQ(error_of([] { run(import_file("files/top_k.onnx"), {f32({1, 2}), i64({3})}); }),
            "TopK 'y': k is 3, but axis 0 has 2 elements");
  const Module branches = import_file("models/if_with_an_impossible_branch/model.onnx");
  EXPECT_EQ(error_of([&] { run(branches, {seeded(DType::kF32, {6}, 1), bools({1}).reshaped({})}); }),
            "If 'y': Reshape 'p': cannot reshape [6] to [7]");
  const Module reshape = import_file("models/reshape_by_data/model.onnx");
  EXPECT_THAT(error_of([&] { run(reshape, {seeded(DType::kF32, {2, 3, 4}, 1), i64({-1, -1, 4})}); }),
              HasSubstr("at most one size can be -1"));
}

TEST(Import, GivesInputsTheirSizes) {
  const Module open = import_file("files/named_sizes.onnx");
  EXPECT_EQ(open.parameters[0].dim(0), open.parameters[1].dim(0));
  EXPECT_NE(open.parameters[1].dim(1), open.parameters[2].dim(0));

  const Module sized = import_file(
      "files/named_sizes.onnx",
      {.input_sizes = {{"c", {{5, 5}}}}, .named_sizes = {{"batch", {1, 8}}}, .default_size = {2, 2}});
  EXPECT_EQ(sized.parameters[0].dim(0).interval(), (Interval{1, 8}));
  EXPECT_EQ(sized.outputs[0].shape(), (Shape{sized.input_sizes.at(0), 5}));
  EXPECT_EQ(sized.parameters[2].shape(), Shape{5});
}

TEST(Import, ATypicalSizeIsAnOptimalOrThatOfABatch) {
  const auto typical_sizes = [](const std::string& name, const onnx::ImportOptions& options) {
    Extents sizes;
    const Module module = import_file(cat("files/", name, ".onnx"), options);
    for (const Dim& size : module.input_sizes) sizes.push_back(typical(size));
    return sizes;
  };
  // Only the second input shows that `batch` is one.
  EXPECT_EQ(typical_sizes("named_sizes", {}), (Extents{4, 512, 512}));
  EXPECT_EQ(typical_sizes("named_sizes", {.default_size = {1, 3}}), (Extents{3, 3, 3}));
  EXPECT_EQ(
      typical_sizes("named_sizes", {.named_sizes = {{"batch", {1, 64, 99}}}, .default_size = {1, 50, 7}}),
      (Extents{64, 7, 7}));
  EXPECT_EQ(
      typical_sizes("named_sizes", {.input_sizes = {{"b", {{1, 9, 6}, {2, 2}}}}, .default_size = {1, 9}}),
      (Extents{6, 9}));
  EXPECT_EQ(typical_sizes("no_rank", {.input_sizes = {{"x", {{1, 99}, {2, 2}}}}}), Extents{99});
  EXPECT_EQ(typical_sizes("no_rank", {.input_sizes = {{"x", {{1, 99}, {2, 2}, {2, 2}}}}}), Extents{4});
}

TEST(Import, RefusesOptionsThatDoNotSuitTheModel) {
  EXPECT_THAT(import_error("named_sizes", {.input_sizes = {{"d", {}}}}), HasSubstr("its inputs are a, b, c"));
  EXPECT_THAT(import_error("named_sizes", {.input_sizes = {{"a", {{1, 1}}}}}),
              HasSubstr("has 2 dimensions, but 1"));
  EXPECT_THAT(import_error("named_sizes", {.default_size = {3, 2}}), HasSubstr("3 to 2 is not a range"));
  EXPECT_THAT(import_error("named_sizes", {.outputs = {"ghost"}}), HasSubstr("no value named 'ghost'"));
  EXPECT_THAT(import_error("no_rank"), HasSubstr("does not give the rank of input 'x'"));
  EXPECT_EQ(import_file("files/no_rank.onnx", {.input_sizes = {{"x", {{4, 4}}}}}).outputs[0].shape(),
            Shape{4});
}

TEST(Import, AsksForTheValueThatDecidesAnAxis) {
  try {
    import_file("models/staged_computed_axis/model.onnx");
    FAIL() << "it needs no value";
  } catch (const onnx::NeedsValue& needs) {
    EXPECT_EQ(needs.value, "axes");
  }
}

TEST(Import, KeepsSizesAsExpressions) {
  for (const char* name : {"sizes_through_int32", "reshape_copies_for_a_computed_zero", "split_unevenly"}) {
    const Module module = import_file(cat("models/", name, "/model.onnx"), {.default_size = {0, 1 << 20}});
    EXPECT_THAT(all_of_kind<op::ReadSize>(module), testing::IsEmpty()) << name;
  }
  // Flattening gives the plain count, although the reshape before it may copy a size.
  const Module copies = import_file("models/reshape_copies_for_a_computed_zero/model.onnx");
  EXPECT_EQ(copies.outputs[1].shape(), Shape{copies.input_sizes[0] * 6});
  const Module attention = import_file("models/sizes_through_attention/model.onnx");
  EXPECT_EQ(attention.outputs[0].shape(), (Shape{attention.input_sizes[0], 2, attention.input_sizes[1], 2}));
  // Only the condition is read.
  EXPECT_EQ(all_of_kind<op::ReadSize>(import_file("models/if_gives_sizes/model.onnx")).size(), 1);
}

TEST(Import, BoundsTheDetectionsOfARealModel) {
  const Module module = onnx::import_model(*onnx::load_model("examples/retinanet_shapes/model.onnx"));
  EXPECT_THAT(all_of_kind<op::ReadSize>(module), testing::IsEmpty());
  ASSERT_THAT(all_of_kind<op::TopK>(module), Not(testing::IsEmpty()));
  for (const Instruction* top_k : all_of_kind<op::TopK>(module)) {
    EXPECT_LE(top_k->as<op::TopK>()->k.interval().max, 1000);
    EXPECT_EQ(top_k->origins.at(0).type, "TopK");
  }
  EXPECT_LE(module.outputs[0].dim(0).interval().max, 300);
}

TEST(Import, StacksWhatALoopAppendsToASequence) {
  const Module module = import_file("models/loop_appends_to_a_sequence/model.onnx");
  EXPECT_EQ(all_of_kind<op::Loop>(module).at(0)->as<op::Loop>()->carried, 0);
}

}  // namespace
}  // namespace dg::test
