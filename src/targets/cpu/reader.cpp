#include "targets/cpu/reader.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "targets/cpu/kernels.hpp"
#include "targets/cpu/threads.hpp"
#include "targets/cpu/views.hpp"

namespace dg::cpu {
namespace {

template <class Word>
class Stored : public Reader {
 public:
  explicit Stored(const Tensor& tensor) : elements_(tensor.data<Word>()) {}

  const void* read(const Positions& at, void* buffer) override {
    if (at.runs().size() == 1 && at.runs()[0].stride == 1) return elements_ + at.runs()[0].start;
    auto* to = static_cast<Word*>(buffer);
    for (const auto [start, count, stride] : at.runs()) {
      const Word* from = elements_ + start;
      if (stride == 0) {
        std::fill_n(to, count, *from);
      } else if (stride == 1 && count > 1) {
        std::copy_n(from, count, to);
      } else {
        for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
      }
      to += count;
    }
    return buffer;
  }

 private:
  const Word* elements_;
};

std::unique_ptr<Reader> read_stored(const Tensor& tensor) {
  const size_t width = size_of(tensor.dtype());
  if (width == 1) return std::make_unique<Stored<uint8_t>>(tensor);
  if (width == 2) return std::make_unique<Stored<uint16_t>>(tensor);
  if (width == 4) return std::make_unique<Stored<uint32_t>>(tensor);
  return std::make_unique<Stored<uint64_t>>(tensor);
}

class Counter : public Reader {
 public:
  const void* read(const Positions& at, void* buffer) override {
    auto* to = static_cast<int64_t*>(buffer);
    for (const Run& run : at.runs()) {
      for (int64_t i = 0; i < run.count; ++i) *to++ = run.start + (i * run.stride);
    }
    return buffer;
  }
};

Kernel kernel_of(const Instruction& instruction) {
  if (const auto* pointwise = instruction.as<op::Pointwise>()) {
    return kernels().pointwise(pointwise->fn, instruction.inputs.back().dtype());
  }
  const auto* convert = instruction.as<op::Convert>();
  return convert != nullptr ? kernels().convert(instruction.inputs[0].dtype(), convert->dtype) : nullptr;
}

bool keeps_bytes(const Instruction& instruction) {
  return instruction.as<op::Reshape>() != nullptr || instruction.as<op::Bitcast>() != nullptr;
}

// Elementwise instructions that all read the same positions, so that each is computed once for a tile.
class Formula : public Reader {
 public:
  Formula(Value result, const Frame& frame) {
    std::unordered_map<Value, size_t> numbers;
    add(result, frame, numbers);
  }

  const void* read(const Positions& at, void* buffer) override {
    for (Term& term : terms_) {
      void* to = &term == &terms_.back() ? buffer : term.buffer.data();
      if (term.source) term.elements = term.source->read(at, to);
      if (term.kernel == nullptr) continue;
      std::array<const void*, 3> operands{};
      for (size_t i = 0; i < term.operands.size(); ++i) operands[i] = terms_[term.operands[i]].elements;
      term.kernel(to, operands.data(), at.count());
      term.elements = to;
    }
    return buffer;
  }

 private:
  // It has a source, or a kernel, or elements that never change.
  struct Term {
    std::unique_ptr<Reader> source;
    Kernel kernel = nullptr;
    std::vector<size_t> operands;
    TileBuffer buffer;
    const void* elements = nullptr;
  };

  size_t add(Value value, const Frame& frame, std::unordered_map<Value, size_t>& numbers) {
    value = skip_reshapes(value, frame);
    if (const auto found = numbers.find(value); found != numbers.end()) return found->second;
    Term term{.kernel = frame.find(value) == nullptr ? kernel_of(*value.instruction) : nullptr};
    if (term.kernel == nullptr) {
      term.source = make_reader(value, frame);
    } else {
      for (const Value& input : value.instruction->inputs) {
        term.operands.push_back(input.rank() < value.rank() ? add_scalar(input, frame)
                                                            : add(input, frame, numbers));
      }
    }
    terms_.push_back(std::move(term));
    return numbers[value] = terms_.size() - 1;
  }

  size_t add_scalar(Value value, const Frame& frame) {
    Term& term = terms_.emplace_back();
    term.elements = make_reader(value, frame)->read(Positions().assign({0, kTile, 0}), term.buffer.data());
    return terms_.size() - 1;
  }

  std::vector<Term> terms_;
};

// The length of the last axis, if a transpose brought it there and it is too short to make runs worth
// translating, as an image's three colours are. Otherwise 1.
int64_t interleaved_columns(Value value, const Frame& frame) {
  constexpr int64_t kMostColumns = 8;
  value = skip_reshapes(value, frame);
  const auto* transpose = value.as<op::Transpose>();
  if (transpose == nullptr || value.rank() == 0 || transpose->permutation.back() == value.rank() - 1)
    return 1;
  const int64_t columns = frame.extents(value).back();
  return columns > 0 && columns <= kMostColumns ? columns : 1;
}

}  // namespace

void Positions::clear() {
  runs_.clear();
  count_ = 0;
}

const Positions& Positions::assign(Run run) {
  clear();
  add(run);
  return *this;
}

void spread_out(const void* elements, Run places, void* array, size_t width) {
  const auto copy = [&]<class Word>(Word /*word*/) {
    for (int64_t i = 0; i < places.count; ++i)
      static_cast<Word*>(array)[places.start + (i * places.stride)] = static_cast<const Word*>(elements)[i];
  };
  if (width == 1) copy(uint8_t{});
  if (width == 2) copy(uint16_t{});
  if (width == 4) copy(uint32_t{});
  if (width == 8) copy(uint64_t{});
}

void Reader::read_into(const Positions& at, void* buffer, size_t width) {
  const void* elements = read(at, buffer);
  if (elements != buffer) std::memcpy(buffer, elements, at.count() * width);
}

bool is_fusable(const Instruction& instruction) {
  return keeps_bytes(instruction) || is_view(instruction) || instruction.as<op::Iota>() != nullptr ||
         kernel_of(instruction) != nullptr;
}

Value skip_reshapes(Value value, const Frame& frame) {
  while (frame.find(value) == nullptr && keeps_bytes(*value.instruction)) value = value.input(0);
  return value;
}

std::unique_ptr<Reader> make_reader(Value value, const Frame& frame) {
  value = skip_reshapes(value, frame);
  if (const Tensor* stored = frame.find(value)) return read_stored(*stored);
  if (value.as<op::Iota>() != nullptr) return std::make_unique<Counter>();
  if (is_view(*value.instruction)) return make_view(*value.instruction, frame);
  return std::make_unique<Formula>(value, frame);
}

void store(Value value, Frame& frame) {
  const Tensor result = frame.allocate(value);
  const size_t width = size_of(result.dtype());
  const int64_t columns = interleaved_columns(value, frame);
  parallel_for(result.count() / columns, columns, [&](int64_t begin, int64_t end) {
    const std::unique_ptr<Reader> reader = make_reader(value, frame);
    const std::optional<TileBuffer> buffer = columns > 1 ? std::optional(TileBuffer()) : std::nullopt;
    Positions tile;
    for (int64_t row = begin; row < end; row += kTile) {
      for (int64_t at = row * columns; at < (row + 1) * columns; ++at) {
        tile.assign({at, std::min(kTile, end - row), columns});
        if (buffer) {
          spread_out(reader->read(tile, buffer->data()), tile.runs()[0], result.data(), width);
        } else {
          reader->read_into(tile, result.data() + (at * width), width);
        }
      }
    }
  });
  frame.set(value, result);
}

}  // namespace dg::cpu
