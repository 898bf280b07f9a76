#include "ir/ops/selection.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>

#include "base/stop.hpp"
#include "base/threads.hpp"
#include "ir/ops/lanes.hpp"
#include "ir/ops/pointwise.hpp"
#include "targets/cpu/blocks.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/ranking.hpp"
#include "targets/cpu/recycler.hpp"

namespace dg::cpu {
namespace {

// Eight flags at a time, each of which is 0 or 1.
template <class Visit>
void for_each_true(const uint8_t* flags, int64_t count, const Visit& visit) {
  static_assert(std::endian::native == std::endian::little);
  int64_t at = 0;
  for (uint64_t word = 0; at + 8 <= count; at += 8) {
    std::memcpy(&word, flags + at, sizeof word);
    for (; word != 0; word &= word - 1) visit(at + (std::countr_zero(word) / 8));
  }
  for (; at < count; ++at) {
    if (flags[at] != 0) visit(at);
  }
}

// Finds where a mask is true. Each term of a conjunction is read only where the earlier ones hold.
class Sieve {
 public:
  Sieve(Value mask, const Frame& frame) { add_terms(mask, frame); }

  // Calls `visit` with the true positions of each tile that has any.
  void scan(int64_t begin, int64_t end, const std::function<void(const Positions&)>& visit) {
    for (int64_t at = begin; at < end; at += kTile) {
      left_.assign({at, std::min(kTile, end - at)});
      for (size_t i = 0; i < terms_.size() && left_.count() > 0; ++i) keep_true(*terms_[i]);
      if (left_.count() > 0) visit(left_);
    }
  }

 private:
  void add_terms(Value mask, const Frame& frame) {
    mask = skip_reshapes(mask, frame);
    const auto* pointwise = !frame.is_at_hand(mask) ? mask.as<op::Pointwise>() : nullptr;
    if (pointwise != nullptr && pointwise->fn == Fn::kAnd && mask.input(0).rank() == mask.input(1).rank() &&
        terms_.size() < kMostTerms) {
      add_terms(mask.input(0), frame);
      add_terms(mask.input(1), frame);
    } else {
      terms_.push_back(make_reader(mask, frame));
    }
  }

  void keep_true(Reader& term) {
    const auto* flags = static_cast<const uint8_t*>(term.read(left_, flags_.data()));
    passed_.clear();
    for (const Run& run : left_.runs()) {
      for_each_true(flags, run.count, [&](int64_t i) { passed_.add({run.start + (i * run.stride), 1}); });
      flags += run.count;
    }
    std::swap(left_, passed_);
  }

  static constexpr size_t kMostTerms = 8;

  std::vector<std::unique_ptr<Reader>> terms_;
  TileBuffer flags_;
  Positions left_;
  Positions passed_;
};

void set_positions(Frame& frame, Value result, std::span<const int64_t> positions) {
  const Tensor tensor = frame.allocate(result);
  std::ranges::copy(positions, tensor.data<int64_t>());
  frame.set(result, tensor);
}

void nonzero(const Instruction& instruction, Frame& frame) {
  std::mutex mutex;
  std::map<int64_t, Extents> parts;
  parallel_for(frame.count(instruction.inputs[0]), 1, [&](int64_t begin, int64_t end) {
    Extents found;
    Sieve(instruction.inputs[0], frame).scan(begin, end, [&](const Positions& at) {
      for_each_position(at, [&](int64_t, int64_t position) { found.push_back(position); });
    });
    const std::scoped_lock lock(mutex);
    parts[begin] = std::move(found);
  });
  Extents positions;
  for (const auto& [begin, part] : parts) {
    check_stop();
    positions.insert(positions.end(), part.begin(), part.end());
  }
  frame.sizes.bind(instruction.symbols[0], std::ssize(positions));
  set_positions(frame, instruction.result(), positions);
}

void select_segment(const Instruction& instruction, size_t segment, Frame& frame) {
  const op::SelectTopK& select = *instruction.as<op::SelectTopK>();
  const Value mask = instruction.inputs[2 * segment];
  const Value keys = instruction.inputs[(2 * segment) + 1];
  const Ranking empty(keys.dtype(), frame.sizes.evaluate(select.limits[segment]), select.largest);
  std::mutex mutex;
  Ranking best = empty;
  int64_t passed = 0;
  parallel_for(frame.count(mask), 1, [&](int64_t begin, int64_t end) {
    const std::unique_ptr<Reader> reader = make_reader(keys, frame);
    const TileBuffer buffer;
    Ranking own = empty;
    int64_t count = 0;
    Sieve(mask, frame).scan(begin, end, [&](const Positions& at) {
      own.add(at, reader->read(at, buffer.data()));
      count += at.count();
    });
    const std::scoped_lock lock(mutex);
    best.merge(own);
    passed += count;
  });

  frame.sizes.bind(instruction.symbols[segment], passed);
  const Tensor values = frame.allocate(instruction.result(2 * segment));
  best.sort();
  if (values.count() > 0) best.write_keys(*make_reader(keys, frame), values.data());
  frame.set(instruction.result(2 * segment), values);
  set_positions(frame, instruction.result((2 * segment) + 1), best.take_positions());
}

void select_topk(const Instruction& instruction, Frame& frame) {
  for (size_t segment = 0; segment < instruction.symbols.size(); ++segment)
    select_segment(instruction, segment, frame);
}

void topk(const Instruction& instruction, Frame& frame) {
  const op::TopK& topk = *instruction.as<op::TopK>();
  const Tensor values = frame.allocate(instruction.result(0));
  const Tensor indices = frame.allocate(instruction.result(1));
  const Lanes from(frame.extents(instruction.inputs[0]), topk.axis);
  const Lanes to(values.extents(), topk.axis);
  const size_t width = size_of(values.dtype());
  parallel_for(to.length > 0 ? to.count() : 0, from.length, [&](int64_t begin, int64_t end) {
    const std::unique_ptr<Reader> reader = make_reader(instruction.inputs[0], frame);
    const TileBuffer buffer;
    const Tensor kept = frame.recycler->tensor(values.dtype(), {to.length});
    Ranking best(values.dtype(), to.length, topk.largest, frame.recycler);
    best.reserve(from.length);
    Positions tile;
    for (int64_t lane = begin; lane < end; ++lane) {
      for (int64_t at = 0; at < from.length; at += kTile) {
        check_stop();
        tile.assign({from.offset(lane, at), std::min(kTile, from.length - at), from.inner});
        best.add(tile, reader->read(tile, buffer.data()));
      }
      best.sort();
      best.write_keys(*reader, kept.data());
      const std::span<const int64_t> positions = best.take_positions();
      const int64_t first = to.offset(lane, 0);
      const int64_t origin = from.offset(lane, 0);
      copy_block(values.data() + (first * width), to.inner, kept.data(), {0, 1, 1, to.length, 1}, width);
      for (int64_t i = 0; i < to.length; ++i)
        indices.data<int64_t>()[first + (i * to.inner)] = (positions[i] - origin) / from.inner;
    }
  });
  frame.set(instruction.result(0), values);
  frame.set(instruction.result(1), indices);
}

}  // namespace

std::optional<Operation> selection_operation(const Instruction& instruction) {
  void (*run)(const Instruction&, Frame&) = nullptr;
  if (instruction.as<op::NonZero>()) run = nonzero;
  if (instruction.as<op::TopK>()) run = topk;
  if (instruction.as<op::SelectTopK>()) run = select_topk;
  if (run == nullptr) return std::nullopt;
  return operation_of(instruction, run, true);
}

}  // namespace dg::cpu
