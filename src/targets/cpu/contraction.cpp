#include "ir/ops/contraction.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ir/ops/sources.hpp"
#include "targets/cpu/fusion.hpp"
#include "targets/cpu/kernels.hpp"
#include "targets/cpu/onednn.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/threads.hpp"
#include "targets/cpu/winograd.hpp"

namespace dg::cpu {
namespace {

// The tensors of one run, none of them empty.
struct Operands {
  // The epilogue is ours and not oneDNN's, whose relu and clip turn NaN into a number.
  void finish_rows(int64_t first, int64_t rows) const {
    const int64_t columns = result.extents().back();
    kernels().finish(result.data<float>() + (first * columns),
                     epilogue.bias ? inputs[2].data<float>() : nullptr,
                     epilogue.residual ? inputs.back().data<float>() + (first * columns) : nullptr, rows,
                     columns, epilogue);
  }

  void finish() const {
    if (inputs.size() == 2 && epilogue.activation == Epilogue::Activation::kNone) return;
    const int64_t columns = result.extents().back();
    parallel_for(result.count() / columns, columns,
                 [&](int64_t begin, int64_t end) { finish_rows(begin, end - begin); });
  }

  const Epilogue& epilogue;
  std::vector<Tensor> inputs;
  Tensor result;
  const SizeValues& sizes;
};

// What `compute` declines, and empty tensors, are left to the reference evaluation.
Operation operation(const Instruction& instruction, const Epilogue& epilogue, std::string solver,
                    const std::function<bool(const Operands&)>& compute) {
  const auto run = [&instruction, &epilogue, compute](Frame& frame) {
    const Operands operands{epilogue, frame.tensors(instruction.inputs), frame.allocate(instruction.result()),
                            frame.sizes};
    if (operands.inputs[0].count() > 0 && operands.result.count() > 0 && compute(operands)) {
      frame.set(instruction.result(), operands.result);
    } else {
      frame.evaluate(instruction);
    }
  };
  return {.run = run, .solver = std::move(solver)};
}

template <class Make, class Form = std::invoke_result_t<Make>>
Form shared(PreparedWeights& prepared, const Instruction& user, const std::string& form, const Make& make) {
  std::any& entry = prepared[{user.inputs[1].instruction, form}];
  if (!entry.has_value()) entry = make();
  return std::any_cast<Form>(entry);
}

const Tensor* constant_weights(const Instruction& instruction) {
  const auto* constant = instruction.inputs[1].as<op::Constant>();
  return constant != nullptr && constant->value.count() > 0 ? &constant->value : nullptr;
}

// Where there are rows enough, the threads share them out evenly, and finish each block while it is in the
// cache. Otherwise oneDNN shares out the columns, so that no thread reads all the weights for a few rows.
bool multiply_rows(const PackedMatrix& weights, const Operands& run) {
  constexpr int64_t kBlockElements = 128 << 10;
  constexpr int64_t kLeastBlockRows = 96;
  constexpr int64_t kLeastSharedProducts = 1 << 16;
  const int64_t k = run.inputs[0].extents().back();
  const int64_t n = run.result.extents().back();
  const int64_t rows = run.result.count() / n;
  float* a = run.inputs[0].data<float>();
  if (rows < kLeastBlockRows * thread_count()) {
    const ScopedThreads threads(rows * k * n < kLeastSharedProducts ? 1 : thread_count());
    weights.multiply(a, run.result.data<float>(), rows);
    run.finish();
    return true;
  }
  const int64_t wanted_rows = std::max(kBlockElements / (k + n), kLeastBlockRows);
  parallel_for(rows, k + n, [&](int64_t begin, int64_t end) {
    const ScopedThreads alone(1);
    const int64_t blocks = std::max<int64_t>((end - begin) / wanted_rows, 1);
    const int64_t block = (end - begin + blocks - 1) / blocks;
    for (int64_t first = begin; first < end; first += block) {
      const int64_t count = std::min(block, end - first);
      weights.multiply(a + (first * k), run.result.data<float>() + (first * n), count);
      run.finish_rows(first, count);
    }
  });
  return true;
}

Operation packed_product(const Instruction& instruction, const Epilogue& epilogue,
                         const PackedMatrix& weights) {
  return operation(instruction, epilogue, "onednn",
                   [weights](const Operands& run) { return multiply_rows(weights, run); });
}

bool is_product(const op::Conv& conv, const Instruction& instruction, const Tensor& weights) {
  const Window& window = conv.window;
  return conv.groups == 1 && product(weights.extents(), 1, weights.rank() - 1) == 1 &&
         window.strides == Extents(window.rank(), 1) && window.pads == Shape(window.rank(), 0) &&
         window.output == axes_of(instruction.inputs[0].shape(), 1, window.rank() + 1);
}

Operation winograd_convolution(const Instruction& instruction, const op::Conv& conv,
                               const Winograd& winograd) {
  return operation(instruction, conv.epilogue, "winograd", [&conv, winograd](const Operands& run) {
    winograd.run(run.inputs[0], run.sizes.evaluate(conv.window.pads), run.result,
                 [&](int64_t first, int64_t pixels) { run.finish_rows(first, pixels); });
    return true;
  });
}

Operation convolution(const Instruction& instruction, const op::Conv& conv, PreparedWeights& prepared) {
  const auto prepare = [&conv](const Tensor& filters) {
    return Convolution({filters, conv.window.strides, conv.window.dilations, conv.groups, conv.transposed});
  };
  std::optional<Convolution> fixed;
  if (const Tensor* weights = constant_weights(instruction)) {
    if (is_product(conv, instruction, *weights)) {
      const auto pack = [&] {
        return PackedMatrix(weights->reshaped({weights->extent(0), weights->extents().back()}));
      };
      return packed_product(instruction, conv.epilogue, shared(prepared, instruction, "rows", pack));
    }
    if (Winograd::suits(conv, weights->extents(), likely_count(instruction.result()))) {
      return winograd_convolution(
          instruction, conv, shared(prepared, instruction, "winograd", [&] { return Winograd(*weights); }));
    }
    const std::string form =
        cat(conv.window.strides, conv.window.dilations, conv.groups, ' ', conv.transposed);
    fixed = shared(prepared, instruction, form, [&] { return prepare(*weights); });
  }
  return operation(instruction, conv.epilogue, "onednn", [&conv, prepare, fixed](const Operands& run) {
    const Convolution convolution = fixed ? *fixed : prepare(run.inputs[1]);
    if (!convolution.run(run.inputs[0], run.sizes.evaluate(conv.window.pads), run.result)) return false;
    run.finish();
    return true;
  });
}

Tensor transposed(const Tensor& matrix) {
  Tensor other(DType::kF32, {matrix.extent(1), matrix.extent(0)});
  const float* from = matrix.data<float>();
  for (int64_t row = 0; row < matrix.extent(0); ++row) {
    for (int64_t at = row; at < other.count(); at += matrix.extent(0)) other.data<float>()[at] = *from++;
  }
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
      multiply(a.data<float>() + (i * m * k), b.data<float>() + (i * k * n), transposed_b,
               result.data<float>() + (i * m * n), m, n, k);
    }
  });
}

Operation matrix_product(const Instruction& instruction, const op::MatMul& matmul,
                         PreparedWeights& prepared) {
  if (const Tensor* weights = constant_weights(instruction); weights != nullptr && weights->rank() == 2) {
    const auto pack = [&] { return PackedMatrix(matmul.transposed_b ? *weights : transposed(*weights)); };
    return packed_product(instruction, matmul.epilogue,
                          shared(prepared, instruction, matmul.transposed_b ? "rows" : "columns", pack));
  }
  return operation(instruction, matmul.epilogue, "sgemm", [&matmul](const Operands& run) {
    multiply_each(run.inputs[0], run.inputs[1], matmul.transposed_b, run.result);
    run.finish();
    return true;
  });
}

}  // namespace

std::optional<Operation> contraction_operation(const Instruction& instruction, PreparedWeights& prepared) {
  if (std::ranges::any_of(instruction.inputs, [](Value input) { return input.dtype() != DType::kF32; })) {
    return std::nullopt;
  }
  if (const auto* matmul = instruction.as<op::MatMul>())
    return matrix_product(instruction, *matmul, prepared);
  const auto* conv = instruction.as<op::Conv>();
  if (conv == nullptr || conv->window.rank() < 1 || conv->window.rank() > 3) return std::nullopt;
  return convolution(instruction, *conv, prepared);
}

}  // namespace dg::cpu
