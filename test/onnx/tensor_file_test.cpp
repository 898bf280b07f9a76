#include "onnx/tensor_file.hpp"

#include <numeric>

#include "base/file.hpp"
#include "onnx/generated.hpp"
#include "onnx/models.hpp"

namespace dg::test {
namespace {

using testing::HasSubstr;

Tensor read(const std::string& name) { return onnx::read_tensor_file(generated("files/" + name)).tensor; }

Tensor counting() {
  std::vector<double> values(24);
  std::iota(values.begin(), values.end(), 0);
  return f32({2, 3, 4}, values);
}

TEST(TensorFile, ReadsEveryLayoutOfNpy) {
  for (const char* name : {"plain.npy", "fortran.npy", "big_endian.npy", "version_2.npy", "version_3.npy"}) {
    EXPECT_TRUE(same_tensors({read(name)}, {counting()})) << name;
  }
}

TEST(TensorFile, ReadsEveryElementType) {
  const std::map<std::string, DType> types = {
      {"bool", DType::kBool},   {"int8", DType::kI8},     {"int64", DType::kI64},
      {"uint16", DType::kU16},  {"uint32", DType::kU32},  {"uint64", DType::kU64},
      {"float16", DType::kF16}, {"float32", DType::kF32}, {"float64", DType::kF64}};
  for (const auto& [name, dtype] : types) {
    const Tensor expected = i64({0, 1, 100}).converted(dtype);
    EXPECT_TRUE(same_tensors({read(name + ".npy"), read(name + ".pb")}, {expected, expected})) << name;
  }
}

TEST(TensorFile, ReadsNpz) {
  EXPECT_TRUE(onnx::read_tensors(generated("files/none.npz")).empty());
  for (const std::string name : {"stored.npz", "deflated.npz"}) {
    const std::vector<onnx::NamedTensor> arrays = onnx::read_tensors(generated("files/" + name));
    ASSERT_EQ(arrays.size(), 2);
    EXPECT_EQ(arrays[0].name, "in/x:0");
    EXPECT_TRUE(same_tensors({arrays[0].tensor, arrays[1].tensor}, {counting(), i64({}, {7})}));
    EXPECT_THAT(error_of([&] { read(name); }), HasSubstr("holds 2 arrays"));
  }
}

TEST(TensorFile, NamesTheCauseOfAFailure) {
  const std::map<std::string, std::string> errors = {
      {"objects.npy", "type '|O' is not supported"},
      {"complex.npy", "type '<c8' is not supported"},
      {"cut.npy", "cut.npy': it has 92 bytes of data, but f32[2, 3, 4] takes 96"},
      {"cut.npz", "damaged or cut off"},
      {"overlapping.npz", "damaged or cut off"},
      {"checkpoint.onnx", "PyTorch checkpoint"},
      {"lfs.onnx", "Git LFS pointer"},
      {"text.onnx", "neither a NumPy file nor an ONNX TensorProto"}};
  for (const auto& entry : errors) {
    EXPECT_THAT(error_of([&] { read(entry.first); }), HasSubstr(entry.second));
    EXPECT_THROW(read(entry.first), InputError);
  }
}

TEST(TensorFile, NeverMisreadsADamagedArchive) {
  const std::string bytes = read_file(generated("files/deflated.npz"));
  size_t refused = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 0x55;
    try {
      const std::vector<onnx::NamedTensor> arrays = onnx::parse_tensors(damaged);
      ASSERT_EQ(arrays.size(), 2) << at;
      EXPECT_TRUE(identical(arrays[0].tensor, counting())) << at;
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, bytes.size() / 2);
}

TEST(TensorFile, WritesWhatNumPyWrites) {
  onnx::write_npy(generated("written.npy"), counting());
  EXPECT_EQ(read_file(generated("written.npy")), read_file(generated("files/plain.npy")));
}

TEST(TensorFile, ReadsBackWhatItWrites) {
  const std::filesystem::path path = generated("round_trip");
  for (const DType dtype : {DType::kBool, DType::kI16, DType::kU64, DType::kBF16, DType::kF64}) {
    for (const Extents& extents : {Extents{}, Extents{3}, Extents{2, 0, 2}}) {
      const Tensor tensor = seeded(dtype, extents, 1, 0, 100);
      onnx::write_pb(path, {"a/b", tensor});
      EXPECT_EQ(onnx::read_tensor_file(path).name, "a/b");
      EXPECT_TRUE(identical(onnx::read_tensor_file(path).tensor, tensor));
      onnx::write_npy(path, tensor);
      EXPECT_TRUE(identical(onnx::read_tensor_file(path).tensor,
                            tensor.converted(dtype == DType::kBF16 ? DType::kF32 : dtype)));
    }
  }
}

}  // namespace
}  // namespace dg::test
