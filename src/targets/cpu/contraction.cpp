#include "targets/cpu/contraction.hpp"

#include <algorithm>

#include "base/threads.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/sources.hpp"
#include "targets/cpu/codes.hpp"
#include "targets/cpu/kernels.hpp"
#include "targets/cpu/onednn.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/reader.hpp"
#include "targets/cpu/store.hpp"
#include "targets/cpu/winograd.hpp"

namespace dg::cpu {
namespace {

// So the same columns share a step of the kernel on any number of threads.
constexpr int64_t kColumnsTogether = 128;

Tensor sums_for(Value product, Value root, const Tensor& result, const Frame& frame) {
  if (size_of(root.dtype()) != size_of(product.dtype()) || root.count() != product.count())
    return {product.dtype(), frame.extents(product)};
  return {product.dtype(), frame.extents(product), result.data(), Memory::kHost, result.owner()};
}

// What the method declines, and empty tensors, are left to the reference evaluation.
void run_contraction(const Instruction& instruction, Value root, const Method& method, Frame& frame) {
  const Value product = instruction.result();
  const Tensor result = frame.allocate(root);
  if (result.count() == 0) return frame.set(root, result);
  Values inputs = instruction.inputs;
  if (inputs[1].as<op::Dequantize>() != nullptr) inputs[1] = inputs[1].input(0);
  const Operands operands{frame.tensors(inputs), sums_for(product, root, result, frame),
                          root == product ? Value() : root, result, frame};
  frame.set(product, operands.sums);
  if (operands.inputs[0].count() > 0 && method.compute(operands)) return frame.set(root, result);
  frame.evaluate(instruction);
  store(root, frame);
}

// Empty if the product is large enough to repay setting up its blocks.
Replay bind_product(const Instruction& instruction, Value root, const Method& method, Frame& frame) {
  constexpr int64_t kMostProducts = 1 << 22;
  if (frame.count(instruction.result()) > kMostProducts / frame.extents(instruction.inputs[0]).back())
    return {};
  const Tensor result = frame.allocate(root);
  const Tensor sums = sums_for(instruction.result(), root, result, frame);
  frame.set(instruction.result(), sums);
  const Replay finish = root != instruction.result() ? bind_reader(root, result, frame) : Replay();
  const Value a = skip_reshapes(instruction.inputs[0], frame);
  const Value bias = instruction.inputs.size() == 3 ? skip_reshapes(instruction.inputs[2], frame) : Value();
  return [=, &frame, multiply_rows = method.multiply_rows, rows = sums.count() / sums.extents().back()] {
    multiply_rows(frame.find(a)->data<float>(), rows, bias ? frame.find(bias)->data() : nullptr,
                  sums.data<float>());
    if (finish) finish();
  };
}

void multiply_unpacked(const Product& product) {
  parallel_for((product.n + kColumnsTogether - 1) / kColumnsTogether,
               product.m * product.k * kColumnsTogether / 16, [&](int64_t begin, int64_t end) {
                 product_kernels().multiply_unpacked(product, begin * kColumnsTogether,
                                                     std::min(end * kColumnsTogether, product.n));
               });
}

Method convolution(const Instruction& instruction, const op::Conv& conv, PreparedWeights& prepared) {
  const Tensor* weights = constant_weights(instruction);
  if (weights == nullptr ||
      !Winograd::suits(conv, weights->extents(), static_cast<double>(typical(instruction.result().count()))))
    return direct_method(instruction, prepared);
  const auto packing = packing_for<Packing<Winograd>>(instruction, "winograd", prepared);
  return {"winograd", [&instruction, &conv, packing](const Operands& run) {
            packing->get(instruction, [&] { return Winograd(run.inputs[1]); })
                ->run(run.inputs[0], run.frame.sizes.evaluate(conv.window.pads), run.sums,
                      [&] { return run.finisher(Operands::kLacksBias); });
            return true;
          }};
}

// With several products, each thread takes whole ones.
void multiply_each(const Tensor& a, const Tensor& b, bool transposed_b, const Tensor& result) {
  const int64_t batch = product(b.extents(), 0, b.rank() - 2);
  const int64_t k = a.extents().back();
  const int64_t n = result.extents().back();
  const int64_t m = a.count() / k / batch;
  parallel_for(batch, m * std::max(n, k), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      multiply({a.data<float>() + (i * m * k), b.data<float>() + (i * k * n), transposed_b,
                result.data<float>() + (i * m * n), m, n, k});
    }
  });
}

Method matrix_product(const Instruction& instruction, const op::MatMul& matmul, PreparedWeights& prepared) {
  // Packing would pad narrow matrices of a batch several times over.
  constexpr int64_t kLeastColumns = 16;
  if (constant_weights(instruction) != nullptr &&
      (instruction.inputs[1].rank() == 2 || typical(instruction.result().shape().back()) >= kLeastColumns))
    return direct_method(instruction, prepared);
  return {"sgemm", [&matmul](const Operands& run) {
            multiply_each(run.inputs[0], run.inputs[1], matmul.transposed_b, run.sums);
            run.finish();
            return true;
          }};
}

}  // namespace

Finish Operands::finisher(Progress progress) const {
  const std::shared_ptr<Reader> reader =
      epilogue ? frame.kept->get(epilogue, result.count(), frame) : nullptr;
  const int64_t each = sums.extents().back() / (sums.count() / result.count());
  return [this, reader, each, progress](int64_t first, int64_t rows) {
    if (progress == kLacksBias && bias() != nullptr) kernels().add_bias(sums, inputs[2], first, rows);
    const size_t width = size_of(result.dtype());
    if (reader)
      reader->read_range(first * each, (first + rows) * each, result.data() + (first * each * width), width);
  };
}

void Operands::finish(int64_t first, int64_t end, Progress progress) const {
  if (!epilogue && (progress == kHasBias || bias() == nullptr)) return;
  parallel_for(end - first, sums.extents().back(),
               [&](int64_t begin, int64_t stop) { finisher(progress)(first + begin, stop - begin); });
}

const Tensor* constant_weights(const Instruction& instruction) {
  const auto* constant =
      (reads_codes(instruction) ? instruction.inputs[1].input(0) : instruction.inputs[1]).as<op::Constant>();
  return constant != nullptr && constant->value.count() > 0 ? &constant->value : nullptr;
}

bool suits_unpacked(const Product& product) {
  constexpr int64_t kUnpackedRows = 3;
  // oneDNN takes as long to start as our loop takes over so many.
  constexpr double kFewProducts = 1 << 14;
  return product.m <= kUnpackedRows ||
         static_cast<double>(product.m * product.n) * static_cast<double>(product.k) <= kFewProducts;
}

void multiply(const Product& product) {
  if (product.n <= kColumnsTogether && suits_unpacked(product))
    return product_kernels().multiply_unpacked(product, 0, product.n);
  suits_unpacked(product) ? multiply_unpacked(product) : sgemm(product);
}

bool has_own_contraction(const Instruction& instruction) {
  if (sums_of(instruction.op) == nullptr) return false;
  const auto* conv = instruction.as<op::Conv>();
  const DType dtype = instruction.inputs[0].dtype();
  const auto is_real = [](Value input) { return input.dtype() == DType::kF32; };
  return (conv != nullptr ? conv->window.rank() >= 1 : instruction.as<op::MatMul>() != nullptr) &&
         (dtype == DType::kI8 || dtype == DType::kI32 || std::ranges::all_of(instruction.inputs, is_real));
}

Operation contraction_operation(const Instruction& instruction, Value root, PreparedWeights& prepared) {
  const Method method = [&] {
    const auto* conv = instruction.as<op::Conv>();
    if (conv != nullptr && conv->transposed) return transposed_method(instruction, prepared);
    if (instruction.inputs[0].dtype() != DType::kF32) return direct_method(instruction, prepared);
    if (const auto* matmul = instruction.as<op::MatMul>())
      return matrix_product(instruction, *matmul, prepared);
    return convolution(instruction, *conv, prepared);
  }();
  Operation operation = {.run = [&instruction, root,
                                 method](Frame& frame) { run_contraction(instruction, root, method, frame); },
                         .solver = method.solver};
  if (method.multiply_rows) {
    operation.bind = [&instruction, root, method](Frame& frame) {
      return bind_product(instruction, root, method, frame);
    };
  }
  return operation;
}

}  // namespace dg::cpu
