#include "targets/cpu/reader.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "ir/faults.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "targets/cpu/blocks.hpp"
#include "targets/cpu/kernels.hpp"
#include "targets/cpu/views.hpp"

namespace dg::cpu {
namespace {

class Stored : public Reader {
 public:
  Stored(const Slab* slab, DType dtype) : slab_(slab), width_(size_of(dtype)) {}
  // Of that value of the frame or, with none, a tensor of its own.
  Stored(const Tensor& tensor, Value value)
      : value_(value),
        owner_(value ? nullptr : tensor.owner()),
        whole_{tensor.data()},
        slab_(&whole_),
        width_(size_of(tensor.dtype())) {}

  void rebind(const Frame& frame) override {
    if (value_) whole_.data = frame.find(value_)->data();
  }

  const void* read(const Positions& at, void* buffer) override {
    if (at.runs().size() == 1 && at.runs()[0].stride == 1)
      return slab_->data + ((at.runs()[0].start - slab_->first) * width_);
    // Scattered rows then miss the caches together, and not one after another.
    for (const Run& run : at.runs()) {
      const std::byte* row = slab_->data + ((run.start - slab_->first) * width_);
      const size_t lines = run.stride == 1 ? run.count * width_ / kCacheLine : 0;
      for (size_t line = 0; line < lines; ++line) __builtin_prefetch(row + (line * kCacheLine), 0, 2);
    }
    auto* to = static_cast<std::byte*>(buffer);
    for (const auto [start, count, stride] : at.runs()) {
      if (stride == 1) {
        std::memcpy(to, slab_->data + ((start - slab_->first) * width_), count * width_);
      } else {
        copy_block(to, count, slab_->data, {start - slab_->first, count, stride}, width_);
      }
      to += count * width_;
    }
    return buffer;
  }

  const Slab* slab() const override { return slab_; }

 private:
  static constexpr size_t kCacheLine = 64;

  Value value_;
  std::shared_ptr<void> owner_;
  Slab whole_;
  const Slab* slab_;
  size_t width_;
};

class Counter : public Reader {
 public:
  void rebind(const Frame& /*frame*/) override {}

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

void check_divisors(const Instruction& division, const void* divisors, int64_t count) {
  const auto has_zero = [&]<class T>(const T* all) { return std::find(all, all + count, 0) != all + count; };
  if (division.types[0].dtype == DType::kI32 ? has_zero(static_cast<const int32_t*>(divisors))
                                             : has_zero(static_cast<const int64_t*>(divisors))) {
    throw division_fault(division.place());
  }
}

// Elementwise instructions that all read the same positions, so that each is computed once for a tile.
class Formula : public Reader {
 public:
  Formula(Value result, const Frame& frame) {
    terms_.reserve(16);
    add(result, false, frame);
    find_rows();
    assign_buffers();
  }

  void rebind(const Frame& frame) override {
    for (Term& term : terms_) {
      if (term.source) term.source->rebind(frame);
      term.rows.kept = -1;
    }
    scalars_filled_ = 0;
  }

  const void* read(const Positions& at, void* buffer) override {
    if (at.count() > scalars_filled_) fill_scalars(at.count());
    terms_.back().buffer = buffer;
    const Run* range = at.runs().size() == 1 && at.runs()[0].stride == 1 ? at.runs().data() : nullptr;
    for (Term& term : terms_) {
      if (term.kernel != nullptr) {
        compute(term, at.count(), range != nullptr);
      } else if (term.rows.length > 0 && range != nullptr) {
        read_rows(term, *range);
      } else if (!term.is_scalar) {
        term.elements = term.source->read(at, term.buffer);
      }
    }
    return buffer;
  }

 private:
  // Of a source whose rows each repeat one element, as a norm's mean does. A range reads that once for each.
  struct Rows {
    int64_t length = 0;  // 0 if it is not read in this way
    int64_t lead = 0;    // what the range has of its first row
    int64_t kept = -1;   // the row that `element` is of
    float element = 0;
  };

  // It has a source or a kernel.
  struct Term {
    Value value;
    bool is_scalar = false;  // its one element stands at every position
    bool divides = false;    // integers
    std::unique_ptr<Reader> source;
    Rows rows;
    Kernel kernel = nullptr;
    RowKernel row_kernel = nullptr;
    std::array<size_t, 3> operands{};
    size_t last_user = 0;
    void* buffer = nullptr;
    const void* elements = nullptr;
  };

  size_t add(Value value, bool is_scalar, const Frame& frame) {
    value = skip_reshapes(value, frame);
    for (size_t i = 0; i < terms_.size(); ++i) {
      if (terms_[i].value == value && terms_[i].is_scalar == is_scalar) return i;
    }
    Term term{value, is_scalar};
    if (!is_scalar && !frame.is_at_hand(value)) term.kernel = kernel_of(*value.instruction);
    if (term.kernel == nullptr) {
      term.source = make_reader(value, frame);
    } else {
      const Values& inputs = value.instruction->inputs;
      const auto* pointwise = value.as<op::Pointwise>();
      term.divides = pointwise != nullptr && is_division(pointwise->fn) && !is_float(value.dtype());
      for (size_t i = 0; i < inputs.size(); ++i) {
        const size_t operand = add(inputs[i], inputs[i].rank() < value.rank(), frame);
        std::fill(term.operands.begin() + i, term.operands.end(), operand);
      }
      for (const size_t operand : term.operands) terms_[operand].last_user = terms_.size();
    }
    terms_.push_back(std::move(term));
    return terms_.size() - 1;
  }

  void find_rows() {
    constexpr int64_t kLeastLength = 32;
    for (Term& term : terms_) {
      if (term.source && !term.is_scalar && term.source->repeats() >= kLeastLength)
        term.rows.length = term.source->repeats();
      if (term.kernel == nullptr) continue;
      const auto* pointwise = term.value.as<op::Pointwise>();
      if (pointwise != nullptr && term.value.dtype() == DType::kF32)
        term.row_kernel = kernels().by_rows(pointwise->fn);
      const Term& first = terms_[term.operands[0]];
      if (term.row_kernel != nullptr && (pointwise->fn == Fn::kAdd || pointwise->fn == Fn::kMul) &&
          (first.is_scalar || first.rows.length > 0))
        term.operands = {term.operands[1], term.operands[0], term.operands[0]};
      // Any other use needs all the elements.
      for (size_t i = 0; i < (term.row_kernel != nullptr ? 1 : term.operands.size()); ++i)
        terms_[term.operands[i]].rows.length = 0;
    }
  }

  void read_rows(Term& term, const Run& range) {
    Rows& rows = term.rows;
    const int64_t first = range.start / rows.length;
    rows.lead = ((first + 1) * rows.length) - range.start;
    const int64_t count = rows.lead >= range.count ? 1 : 2 + ((range.count - rows.lead - 1) / rows.length);
    term.elements = &rows.element;
    if (count == 1 && first == rows.kept) return;
    term.elements = term.source->read(starts_.assign({first * rows.length, count, rows.length}), term.buffer);
    rows.kept = first + count - 1;
    rows.element = static_cast<const float*>(term.elements)[count - 1];
  }

  void compute(Term& term, int64_t count, bool is_range) {
    const Term& second = terms_[term.operands[1]];
    const std::array operands = {terms_[term.operands[0]].elements, second.elements,
                                 terms_[term.operands[2]].elements};
    if (term.divides) check_divisors(*term.value.instruction, operands[1], count);
    if (term.row_kernel != nullptr && (second.is_scalar || (is_range && second.rows.length > 0))) {
      term.row_kernel(static_cast<float*>(term.buffer), static_cast<const float*>(operands[0]),
                      static_cast<const float*>(operands[1]), count,
                      second.is_scalar ? count : second.rows.lead, second.rows.length);
    } else {
      term.kernel(term.buffer, operands.data(), count);
    }
    term.elements = term.buffer;
  }

  // Terms take turns with few buffers, which then stay in the first level of cache.
  void assign_buffers() {
    std::vector<void*> idle;
    for (size_t number = 0; number + 1 < terms_.size(); ++number) {
      Term& term = terms_[number];
      if (term.is_scalar || idle.empty()) idle.push_back(buffers_.emplace_back().data());
      term.buffer = idle.back();
      idle.pop_back();
      if (term.kernel == nullptr) continue;
      for (const size_t position : term.operands) {
        Term& operand = terms_[position];
        if (operand.is_scalar || operand.last_user != number) continue;
        idle.push_back(operand.buffer);
        operand.last_user = 0;
      }
    }
  }

  void fill_scalars(int64_t count) {
    for (Term& term : terms_) {
      if (!term.is_scalar) continue;
      int64_t one = 0;
      term.source->read_range(0, 1, reinterpret_cast<std::byte*>(&one), size_of(term.value.dtype()));
      copy_block(term.buffer, count, &one, {0, count, 0}, size_of(term.value.dtype()));
      term.elements = term.buffer;
    }
    scalars_filled_ = count;
  }

  std::vector<Term> terms_;
  std::vector<TileBuffer> buffers_;
  Positions starts_;
  int64_t scalars_filled_ = 0;
};

}  // namespace

void Reader::read_into(const Positions& at, void* buffer, size_t width) {
  const void* elements = read(at, buffer);
  if (elements != buffer) std::memcpy(buffer, elements, at.count() * width);
}

void Reader::read_range(int64_t begin, int64_t end, std::byte* to, size_t width) {
  const int64_t most = longest_range();
  for (int64_t at = begin; at < end; at += most)
    read_into(range_.assign({at, std::min(most, end - at)}), to + ((at - begin) * width), width);
}

bool is_fusable(const Instruction& instruction) {
  return keeps_bytes(instruction) || is_view(instruction) || instruction.as<op::Iota>() != nullptr ||
         instruction.as<op::Sizes>() != nullptr || kernel_of(instruction) != nullptr;
}

Value skip_reshapes(Value value, const Frame& frame) {
  while (true) {
    const bool is_parameter = value.as<op::Parameter>() != nullptr;
    if ((!is_parameter && !keeps_bytes(*value.instruction)) || frame.is_at_hand(value)) return value;
    value = is_parameter ? frame.argument_of(value) : value.input(0);
  }
}

std::unique_ptr<Reader> make_reader(Value value, const Frame& frame) {
  value = skip_reshapes(value, frame);
  if (const Slab* slab = frame.slab_of(value)) return std::make_unique<Stored>(slab, value.dtype());
  if (const Tensor* stored = frame.find(value)) return std::make_unique<Stored>(*stored, value);
  if (const auto* sizes = value.as<op::Sizes>()) {
    const Tensor elements =
        Tensor::from_ints(sizes->dtype, sizes->extents, frame.sizes.evaluate(sizes->values));
    return std::make_unique<Stored>(elements, Value());
  }
  if (value.as<op::Iota>() != nullptr) return std::make_unique<Counter>();
  if (is_view(*value.instruction)) return make_view(*value.instruction, frame);
  return std::make_unique<Formula>(value, frame);
}

void KeptReaders::open(Extents sizes) {
  owner_ = std::this_thread::get_id();
  if (sizes != sizes_) readers_.clear();
  sizes_ = std::move(sizes);
}

std::shared_ptr<Reader> KeptReaders::get(Value value, int64_t count, const Frame& frame) {
  if (count > 4 * kTile || std::this_thread::get_id() != owner_) return make_reader(value, frame);
  for (const auto& [kept, reader] : readers_) {
    if (kept != value) continue;
    reader->rebind(frame);
    return reader;
  }
  return readers_.emplace_back(value, make_reader(value, frame)).second;
}

}  // namespace dg::cpu
