#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "ir/builder.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/selection.hpp"
#include "ir/text.hpp"
#include "support/tensors.hpp"
#include "targets/cpu/cpu_target.hpp"

// Readers cut and join runs of positions, and that can go wrong in more ways than a list could name.
namespace dg::test {
namespace {

class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed) : random_(seed) {
    const Extents extents = {between(1, 6), between(1, 40), between(1, 30)};
    inputs = {seeded(DType::kF32, extents, seed)};
    values_ = {module.add_parameter("x", {DType::kF32, shape_of(extents)})};
    for (int step = 0; step < 9; ++step) {
      const Value next = grow(values_[std::max<int64_t>(std::ssize(values_) - between(1, 2), 0)]);
      if (next.count().constant() < 30000) values_.push_back(next);
    }
    module.outputs = {values_.back(), values_[between(0, std::ssize(values_) - 1)]};
  }

  Module module;
  Tensors inputs;

 private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  Value slice(Value x, int64_t axis, int64_t extent) {
    const int64_t step = between(1, 3);
    const int64_t start = between(0, (extent - 1) / 2);
    const int64_t count = ((extent - 1 - start) / step) + 1;
    return between(0, 1) == 0 ? builder_.slice(x, axis, start, count, step)
                              : builder_.slice(x, axis, extent - 1 - start, count, -step);
  }

  Value gather(Value x, int64_t axis, int64_t extent) {
    const int64_t batch = between(0, axis);
    Extents extents = *static_extents(axes_of(x.shape(), 0, batch));
    extents.push_back(between(1, 2 * extent));
    const Tensor indices = seeded(DType::kI64, extents, random_(), -extent, extent);
    return builder_.add(op::Gather{axis, batch}, {x, builder_.constant(indices)});
  }

  Value grow(Value x) {
    const int64_t axis = between(0, 2);
    const int64_t extent = x.dim(axis).constant();
    Extents axes = {0, 1, 2};
    std::swap(axes[axis], axes[between(0, 2)]);
    switch (between(0, 8)) {
      case 0:
        return builder_.transpose(x, axes);
      case 1:
        return builder_.reshape(x, {x.dim(axes[0]), x.dim(axes[1]), x.dim(axes[2])});
      case 2:
        return slice(x, axis, extent);
      case 3:
        return gather(x, axis, extent);
      case 4:
        return builder_.concat({slice(x, axis, extent), builder_.apply(Fn::kNeg, {x}), x}, axis);
      case 5:
        return builder_.apply(Fn::kSub, {x, builder_.slice(x, axis, extent / 2, 1)});
      case 6:
        return builder_.apply(Fn::kAdd, {x, builder_.reduce(Reduction::kMax, x, {axis})});
      case 7:
        return builder_.add_instruction(op::TopK{axis, (extent + 1) / 2}, {x}).result();
      default:
        return builder_.apply(Fn::kMul, {builder_.apply(Fn::kAbs, {x}), builder_.scalar(DType::kF32, 0.75)});
    }
  }

  std::mt19937_64 random_;
  Builder builder_{module};
  Values values_;
};

TEST(CpuTarget, RandomChainsOfViewsMatchTheReference) {
  if (!cpu::available()) GTEST_SKIP() << "oneDNN is not installed";
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    const RandomGraph graph(seed);
    const auto program = cpu::make_target()->compile(graph.module.clone(), {.threads = 1});
    ASSERT_TRUE(same_tensors(program->make_context()->run(graph.inputs), run(graph.module, graph.inputs)))
        << to_text(graph.module, {.most_elements = 8});
  }
}

}  // namespace
}  // namespace dg::test
