#include <gmock/gmock.h>

#include <dynagraph/dynagraph.hpp>

namespace dynagraph {
namespace {

using testing::ElementsAre;

TEST(Shape, FollowsItsStrides) {
  const shape dense(dynagraph_shape_float_type, {2, 3});
  EXPECT_THAT(dense.strides(), ElementsAre(3, 1));
  EXPECT_EQ(dense.bytes(), 24);
  EXPECT_EQ(dense, shape(dynagraph_shape_float_type, {2, 3}, {3, 1}));

  const shape padded(dynagraph_shape_int16_type, {2, 3}, {1, 4});
  EXPECT_FALSE(padded.standard());
  EXPECT_EQ(padded.index(4), 5);
  EXPECT_EQ(padded.bytes(), 20);
  EXPECT_EQ(testing::PrintToString(padded), "i16[2, 3] with strides [1, 4]");
  EXPECT_EQ(shape(dynagraph_shape_float_type, {}).elements(), 1);
}

TEST(Shape, DynamicOneHasUsableLengths) {
  const shape ranged(dynagraph_shape_float_type, dynamic_dimensions{{0, 8, {1, 4}}, {3, 3}, {16, 32}});
  EXPECT_TRUE(ranged.dynamic());
  EXPECT_EQ(testing::PrintToString(ranged), "f32[0..8, 3, 16..32]");
  EXPECT_EQ(argument(ranged).get_shape(), shape(dynagraph_shape_float_type, {1, 3, 16}));
}

TEST(Shape, RefusesNonsense) {
  EXPECT_THROW(shape(dynagraph_shape_float_type, {2, 3}, {1}), input_error);
  EXPECT_THROW(shape(dynagraph_shape_float_type, dynamic_dimensions{{4, 2}}), input_error);
  EXPECT_THROW(argument(shape(dynagraph_shape_float_type, {size_t{1} << 40, size_t{1} << 40})), input_error);
  EXPECT_THROW(argument(shape(dynagraph_shape_float_type, {2}), nullptr), input_error);
  EXPECT_THROW(shape(dynagraph_shape_float_type, {3}, {size_t{1} << 63}), input_error);
  EXPECT_THROW(shape(dynagraph_shape_float_type, {2, size_t{1} << 40, size_t{1} << 40}).strides(),
               input_error);
  EXPECT_THROW(shape(static_cast<dynagraph_shape_datatype_t>(-1)).ndim(), input_error);
}

TEST(Argument, BorrowsAndReadsInRowMajorOrder) {
  std::vector<float> values = {1, 2, 3, 4, 5, 6};
  const argument transposed(shape(dynagraph_shape_float_type, {3, 2}, {1, 3}), values.data());
  values[0] = 9;
  EXPECT_THAT(transposed.as_vector<float>(), ElementsAre(9, 4, 2, 5, 3, 6));
  EXPECT_THROW(transposed.as_vector<int32_t>(), input_error);
  EXPECT_THROW(transposed.as_vector<double>(), input_error);
}

TEST(Argument, GeneratedOnesFollowTheSeed) {
  const shape layout(dynagraph_shape_float_type, {16});
  EXPECT_EQ(argument::generate(layout, 1).as_vector<float>(),
            argument::generate(layout, 1).as_vector<float>());
  EXPECT_NE(argument::generate(layout, 1).as_vector<float>(),
            argument::generate(layout, 2).as_vector<float>());
}

}  // namespace
}  // namespace dynagraph
