#include "targets/cpu/contraction.hpp"

#include <algorithm>

#include "ir/ops/sources.hpp"
#include "targets/cpu/blocks.hpp"
#include "targets/cpu/kernels.hpp"
#include "targets/cpu/onednn.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/reader.hpp"
#include "targets/cpu/store.hpp"
#include "targets/cpu/threads.hpp"
#include "targets/cpu/winograd.hpp"

namespace dg::cpu {
namespace {

// Up to so many rows, a product waits for its second operand, and gains nothing from packing that.
constexpr int64_t kFewRows = 3;

// What the method declines, and empty tensors, are left to the reference evaluation.
void run_contraction(const Instruction& instruction, Value root, const Method& method, Frame& frame) {
  const Value product = instruction.result();
  const Tensor result = frame.allocate(root);
  const bool in_place = size_of(root.dtype()) == size_of(product.dtype()) && root.count() == product.count();
  const Extents extents = frame.extents(product);
  const Operands operands{frame.tensors(instruction.inputs),
                          in_place
                              ? Tensor(product.dtype(), extents, result.data(), Memory::kHost, result.owner())
                              : Tensor(product.dtype(), extents),
                          root == product ? Value() : root, result, frame};
  frame.set(product, operands.sums);
  if (operands.inputs[0].count() > 0 && result.count() > 0 && method.compute(operands))
    return frame.set(root, result);
  frame.evaluate(instruction);
  store(root, frame);
}

void multiply_few_rows(const Product& product) {
  // The same columns share a step of the kernel on any number of threads.
  constexpr int64_t kColumns = 64;
  parallel_for((product.n + kColumns - 1) / kColumns, product.m * product.k * kColumns / 16,
               [&](int64_t begin, int64_t end) {
                 product_kernels().multiply_unpacked(product, begin * kColumns,
                                                     std::min(end * kColumns, product.n));
               });
}

// Where there are rows enough, the threads share them out evenly, and finish each block while it is in the
// cache. Otherwise oneDNN shares out the columns, so that no thread reads all the weights for a few rows.
bool multiply_rows(const PackedMatrix& weights, const Operands& run) {
  constexpr int64_t kBlockElements = 128 << 10;
  constexpr int64_t kLeastBlockRows = 96;
  constexpr int64_t kLeastSharedProducts = 1 << 16;
  const int64_t k = run.inputs[0].extents().back();
  const int64_t n = run.sums.extents().back();
  const int64_t rows = run.sums.count() / n;
  float* a = run.inputs[0].data<float>();
  if (rows < kLeastBlockRows * thread_count()) {
    const ScopedThreads threads(rows * k * n < kLeastSharedProducts ? 1 : thread_count());
    weights.multiply(a, run.sums.data<float>(), rows);
    run.finish();
    return true;
  }
  const int64_t wanted_rows = std::max(kBlockElements / (k + n), kLeastBlockRows);
  parallel_for(rows, k + n, [&](int64_t begin, int64_t end) {
    const ScopedThreads alone(1);
    const Finish finish = run.finisher();
    const int64_t blocks = std::max<int64_t>((end - begin) / wanted_rows, 1);
    const int64_t block = (end - begin + blocks - 1) / blocks;
    for (int64_t first = begin; first < end; first += block) {
      const int64_t count = std::min(block, end - first);
      weights.multiply(a + (first * k), run.sums.data<float>() + (first * n), count);
      finish(first, count);
    }
  });
  return true;
}

// `weights` has that matrix as it is packed.
Method packed_product(const PackedMatrix& weights, bool transposed_b) {
  return {
      "onednn", [weights, transposed_b](const Operands& run) {
        const int64_t n = run.sums.extents().back();
        if (run.sums.count() > kFewRows * n) return multiply_rows(weights, run);
        multiply_few_rows({run.inputs[0].data<float>(), run.inputs[1].data<float>(), transposed_b,
                           run.sums.data<float>(), run.sums.count() / n, n, run.inputs[0].extents().back()});
        run.finish();
        return true;
      }};
}

bool is_product(const op::Conv& conv, const Instruction& instruction, const Tensor& weights) {
  const Window& window = conv.window;
  return conv.groups == 1 && product(weights.extents(), 1, weights.rank() - 1) == 1 &&
         window.strides == Extents(window.rank(), 1) && window.pads == Shape(window.rank(), 0) &&
         window.output == axes_of(instruction.inputs[0].shape(), 1, window.rank() + 1);
}

Method winograd_convolution(const op::Conv& conv, const Winograd& winograd) {
  return {"winograd", [&conv, winograd](const Operands& run) {
            winograd.run(run.inputs[0], run.frame.sizes.evaluate(conv.window.pads), run.sums,
                         [&] { return run.finisher(); });
            return true;
          }};
}

Method convolution(const Instruction& instruction, const op::Conv& conv, PreparedWeights& prepared) {
  const auto prepare = [&conv](const Tensor& filters) {
    return Convolution({filters, conv.window.strides, conv.window.dilations, conv.groups, conv.transposed,
                        !conv.transposed && product_kernels().has_wide_panels});
  };
  std::optional<Convolution> fixed;
  if (const Tensor* weights = constant_weights(instruction)) {
    if (is_product(conv, instruction, *weights)) {
      const auto pack = [&] {
        return PackedMatrix(weights->reshaped({weights->extent(0), weights->extents().back()}));
      };
      return packed_product(shared(prepared, *weights, "rows", pack), true);
    }
    if (Winograd::suits(conv, weights->extents(),
                        static_cast<double>(typical(instruction.result().count())))) {
      return winograd_convolution(conv,
                                  shared(prepared, *weights, "winograd", [&] { return Winograd(*weights); }));
    }
    const std::string form =
        cat(conv.window.strides, conv.window.dilations, conv.groups, ' ', conv.transposed);
    fixed = shared(prepared, *weights, form, [&] { return prepare(*weights); });
  }
  const Method ours = conv.transposed ? Method() : panel_method(instruction, prepared);
  return {"onednn", [&conv, prepare, fixed, ours](const Operands& run) {
            const Convolution convolution = fixed ? *fixed : prepare(run.inputs[1]);
            if (!convolution.run(run.inputs[0], run.frame.sizes.evaluate(conv.window.pads), run.sums))
              return ours.compute && ours.compute(run);
            run.finish();
            return true;
          }};
}

Tensor transposed(const Tensor& matrix) {
  Tensor other(DType::kF32, {matrix.extent(1), matrix.extent(0)});
  copy_block(other.data(), matrix.extent(0), matrix.data(),
             {0, matrix.extent(0), matrix.extent(1), matrix.extent(1), 1}, sizeof(float));
  return other;
}

// With several products, each thread takes whole ones; oneDNN then starts no threads of its own.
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
  if (const Tensor* weights = constant_weights(instruction); weights != nullptr && weights->rank() == 2) {
    const auto pack = [&] { return PackedMatrix(matmul.transposed_b ? *weights : transposed(*weights)); };
    return packed_product(shared(prepared, *weights, matmul.transposed_b ? "rows" : "columns", pack),
                          matmul.transposed_b);
  }
  return {"sgemm", [&matmul](const Operands& run) {
            multiply_each(run.inputs[0], run.inputs[1], matmul.transposed_b, run.sums);
            run.finish();
            return true;
          }};
}

}  // namespace

Finish Operands::finisher() const {
  const std::shared_ptr<Reader> reader =
      epilogue ? frame.kept->get(epilogue, result.count(), frame) : nullptr;
  const int64_t each = sums.extents().back() / (sums.count() / result.count());
  return [this, reader, each](int64_t first, int64_t rows) {
    if (inputs.size() == 3) kernels().add_bias(sums, inputs[2], first, rows);
    const size_t width = size_of(result.dtype());
    if (reader)
      reader->read_range(first * each, (first + rows) * each, result.data() + (first * each * width), width);
  };
}

void Operands::finish() const {
  if (inputs.size() == 2 && !epilogue) return;
  const int64_t columns = sums.extents().back();
  parallel_for(sums.count() / columns, columns,
               [&](int64_t begin, int64_t end) { finisher()(begin, end - begin); });
}

const Tensor* constant_weights(const Instruction& instruction) {
  const auto* constant = instruction.inputs[1].as<op::Constant>();
  return constant != nullptr && constant->value.count() > 0 ? &constant->value : nullptr;
}

void multiply(const Product& product) {
  // oneDNN takes as long to start as our loop takes over so many.
  constexpr double kFewProducts = 1 << 14;
  const auto [a, b, transposed_b, result, m, n, k] = product;
  if (static_cast<double>(m * n) * static_cast<double>(k) <= kFewProducts)
    return product_kernels().multiply_unpacked(product, 0, n);
  m <= kFewRows ? multiply_few_rows(product) : sgemm(a, b, transposed_b, result, m, n, k);
}

bool has_own_contraction(const Instruction& instruction) {
  if (sums_of(instruction.op) == nullptr) return false;
  const auto* conv = instruction.as<op::Conv>();
  if (instruction.inputs[0].dtype() == DType::kI32)
    return conv == nullptr || (!conv->transposed && conv->window.rank() >= 1);
  return std::ranges::all_of(instruction.inputs, [](Value input) { return input.dtype() == DType::kF32; }) &&
         (conv == nullptr || (conv->window.rank() >= 1 && conv->window.rank() <= 3));
}

Operation contraction_operation(const Instruction& instruction, Value root, PreparedWeights& prepared) {
  const Method method = [&] {
    if (instruction.inputs[0].dtype() == DType::kI32) return panel_method(instruction, prepared);
    if (const auto* matmul = instruction.as<op::MatMul>())
      return matrix_product(instruction, *matmul, prepared);
    return convolution(instruction, *instruction.as<op::Conv>(), prepared);
  }();
  return {.run = [&instruction, root,
                  method](Frame& frame) { run_contraction(instruction, root, method, frame); },
          .solver = method.solver};
}

}  // namespace dg::cpu
