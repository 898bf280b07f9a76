// Non-maximum suppression. The threads share out the classes of the images.

#include <algorithm>
#include <array>

#include "base/stop.hpp"
#include "base/threads.hpp"
#include "ir/ops/selection.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/ranking.hpp"

namespace dg::cpu {
namespace {

struct Corners {
  Corners(const float* box, bool centered) {
    for (int axis = 0; axis < 2; ++axis) {
      low[axis] = centered ? box[1 - axis] - (box[3 - axis] / 2) : std::min(box[axis], box[axis + 2]);
      high[axis] = centered ? box[1 - axis] + (box[3 - axis] / 2) : std::max(box[axis], box[axis + 2]);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  std::array<float, 2> low;
  std::array<float, 2> high;
};

// In groups that one vector loop compares with a candidate. A group's unused places overlap nothing.
class KeptBoxes {
 public:
  void add(const Corners& box) {
    const size_t lane = count_++ % kLanes;
    Group& group = lane == 0 ? groups_.emplace_back() : groups_.back();
    for (int axis = 0; axis < 2; ++axis) {
      group.low[axis][lane] = box.low[axis];
      group.high[axis][lane] = box.high[axis];
    }
    group.areas[lane] = box.area();
  }

  bool suppress(const Corners& box, float threshold) const {
    const float area = box.area();
    return std::ranges::any_of(groups_, [&](const Group& group) {
      int32_t hits = 0;
      for (size_t i = 0; i < kLanes; ++i) {
        const float height = std::min(group.high[0][i], box.high[0]) - std::max(group.low[0][i], box.low[0]);
        const float width = std::min(group.high[1][i], box.high[1]) - std::max(group.low[1][i], box.low[1]);
        const float common = height * width;
        const float share = common / (group.areas[i] + area - common);
        hits |= static_cast<int32_t>(height > 0) & static_cast<int32_t>(width > 0) &
                static_cast<int32_t>(share > threshold);
      }
      return hits != 0;
    });
  }

 private:
  static constexpr size_t kLanes = 16;
  using Numbers = std::array<float, kLanes>;
  struct Group {
    std::array<Numbers, 2> low;
    std::array<Numbers, 2> high;
    Numbers areas;
  };

  std::vector<Group> groups_;
  size_t count_ = 0;
};

// The numbers of the boxes that one class of one image keeps.
Extents suppress_list(const op::Nms& op, const std::vector<Tensor>& inputs, int64_t list, int64_t most) {
  const int64_t count = inputs[1].extent(2);
  const float* scores = inputs[1].data<float>() + (list * count);
  const float* boxes = inputs[0].data<float>() + (list / inputs[1].extent(1) * count * 4);
  const float* floor = inputs.size() > 3 ? inputs[3].data<float>() : nullptr;
  Positions passed;
  std::vector<float> keys;
  for (int64_t at = 0; at < count; ++at) {
    if (floor != nullptr && !(scores[at] > *floor)) continue;
    passed.add({at, 1});
    keys.push_back(scores[at]);
  }
  Ranking ranking(DType::kF32, count, true);
  ranking.add(passed, keys.data());
  KeptBoxes kept;
  Extents numbers;
  ranking.sort();
  for (const int64_t at : ranking.take_positions()) {
    if (std::ssize(numbers) == most) break;
    check_stop();
    const Corners box(boxes + (4 * at), op.centered);
    if (kept.suppress(box, *inputs[2].data<float>())) continue;
    kept.add(box);
    numbers.push_back(at);
  }
  return numbers;
}

void nms(const Instruction& instruction, Frame& frame) {
  const op::Nms& op = *instruction.as<op::Nms>();
  const std::vector<Tensor> inputs = frame.tensors(instruction.inputs);
  const int64_t classes = inputs[1].extent(1);
  const int64_t lists = inputs[1].count() > 0 ? inputs[1].extent(0) * classes : 0;
  const int64_t per_class = frame.sizes.evaluate(op.per_class);
  int64_t room = frame.sizes.evaluate(op.limit);
  Extents rows;
  // In rounds, since the limit may make later lists needless.
  const int64_t round = 4 * thread_count();
  for (int64_t first = 0; first < lists && std::min(room, per_class) > 0; first += round) {
    std::vector<Extents> kept(std::min(round, lists - first));
    parallel_for(std::ssize(kept), 16 * inputs[1].extent(2), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        kept[i] = suppress_list(op, inputs, first + i, std::min(room, per_class));
    });
    for (int64_t i = 0; i < std::ssize(kept); ++i) {
      for (size_t box = 0; box < kept[i].size() && room > 0; ++box, --room)
        rows.insert(rows.end(), {(first + i) / classes, (first + i) % classes, kept[i][box]});
    }
  }
  frame.sizes.bind(instruction.symbols[0], std::ssize(rows) / 3);
  const Tensor result = frame.allocate(instruction.result());
  std::ranges::copy(rows, result.data<int64_t>());
  frame.set(instruction.result(), result);
}

}  // namespace

std::optional<Operation> nms_operation(const Instruction& instruction) {
  if (instruction.as<op::Nms>() == nullptr) return std::nullopt;
  return operation_of(instruction, nms, false);
}

}  // namespace dg::cpu
