#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "ir/ops/contraction.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/product_kernels.hpp"

// What the ways to compute a convolution or a product share.
namespace dg::cpu {

// Takes the first of some rows of sums that are complete, and their number.
using Finish = std::function<void(int64_t, int64_t)>;

// The tensors of one run, none of them empty.
struct Operands {
  enum Progress : uint8_t { kLacksBias, kHasBias };

  // Null if there is none.
  const void* bias() const { return inputs.size() == 3 ? inputs[2].data() : nullptr; }
  // Adds the bias to rows of sums, and applies the epilogue while they are in the cache. It serves one
  // thread.
  Finish finisher(Progress progress) const;
  // The same on all threads, for a range of rows or for all.
  void finish(int64_t first, int64_t end, Progress progress) const;
  void finish() const { finish(0, sums.count() / sums.extents().back(), kLacksBias); }

  std::vector<Tensor> inputs;  // for weights that stay packed, their codes
  Tensor sums;
  Value epilogue;  // null if the sums are the result
  Tensor result;
  const Frame& frame;
};

// Computes the sums and finishes them, or declines.
struct Method {
  std::string solver;
  std::function<bool(const Operands&)> compute;
  // If it has this: the sums of so many rows with their bias, which may be null.
  std::function<void(const float* a, int64_t rows, const void* bias, float* sums)> multiply_rows;
};

// These take f32, i8 or i32, and decline integers that do not fit 16 bits.
Method direct_method(const Instruction& instruction, PreparedWeights& prepared);
Method transposed_method(const Instruction& instruction, PreparedWeights& prepared);

// Null unless they are a constant that is not empty. Of weights that stay packed it gives the codes.
const Tensor* constant_weights(const Instruction& instruction);

// Constant weights are packed when they are first needed, and any others each time.
template <class Packed>
class Packing {
 public:
  template <class Pack>
  std::shared_ptr<const Packed> get(const Instruction& instruction, const Pack& pack) {
    if (constant_weights(instruction) == nullptr) return std::make_shared<Packed>(pack());
    const std::scoped_lock lock(mutex_);
    if (!packed_) packed_ = std::make_shared<Packed>(pack());
    return packed_;
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<const Packed> packed_;
};

// The same for all instructions that have one constant in one form.
template <class Packings>
std::shared_ptr<Packings> packing_for(const Instruction& instruction, const std::string& form,
                                      PreparedWeights& prepared) {
  const Tensor* weights = constant_weights(instruction);
  if (weights == nullptr) return std::make_shared<Packings>();
  std::shared_ptr<void>& entry = prepared[{weights->data(), cat(form, weights->extents())}];
  if (!entry) entry = std::make_shared<Packings>();
  return std::static_pointer_cast<Packings>(entry);
}

// Whether packing the second operand would take longer than it saves.
bool suits_unpacked(const Product& product);
// By oneDNN, or by our own loop where that holds.
void multiply(const Product& product);

}  // namespace dg::cpu
