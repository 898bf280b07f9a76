#include "targets/gpu/solvers/contraction_writer.hpp"

#include <cstring>

namespace dg::gpu {
namespace {

constexpr std::array<std::string_view, 6> kActivations = {"kNone",      "kRelu",    "kClip",
                                                          "kLeakyRelu", "kSigmoid", "kSilu"};

// [count, rows, columns] -> [count, columns, rows].
Tensor transpose_matrices(const Tensor& from, int64_t rows, int64_t columns) {
  const Tensor to(from.dtype(), {from.count()});
  const size_t bytes = size_of(from.dtype());
  // Bands of columns keep both sides in the cache.
  constexpr int64_t kBand = 32;
  for (int64_t start = 0; start < from.count(); start += rows * columns) {
    for (int64_t band = 0; band < columns; band += kBand) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = band; column < std::min(band + kBand, columns); ++column) {
          std::memcpy(to.data() + (start + column * rows + row) * bytes,
                      from.data() + (start + row * columns + column) * bytes, bytes);
        }
      }
    }
  }
  return to;
}

BufferId transpose_on_device(const Site& site, const Dim& rows, const Dim& columns) {
  constexpr int kThreads = 256;
  const Problem& problem = site.problem;
  const Dim count = problem.instances * rows * columns;
  const BufferId transposed = site.plan.add_scratch(problem.dtype, site.plan.bound(count));
  KernelWriter writer(site.plan, {"transpose_weights", "", site.info.origins}, kThreads);
  writer.include("kernels/contraction_simple.hpp");
  writer.covers(site.buffers.instruction);
  writer.line("transpose_matrices<", kThreads, ">(", writer.read(site.buffers.inputs[1]), ", ",
              writer.write(transposed), ", ", writer.size(problem.instances), ", ", writer.size(rows), ", ",
              writer.size(columns), ");");
  launch_striding(std::move(writer), ceil_div(count, kThreads));
  return transposed;
}

std::string geometry_values(KernelWriter& writer, const Problem& shape) {
  const auto list = [&](const std::vector<Dim>& sizes) {
    std::vector<std::string> values;
    for (const Dim& size : sizes) {
      values.push_back(size.is_constant() ? writer.size(size) : cat("Index(", writer.size(size), ')'));
    }
    return join(values);
  };
  std::vector<std::string> axes;
  for (const Problem::Axis& axis : shape.axes) {
    axes.push_back('{' + list({axis.input, axis.output, axis.taps, axis.stride, axis.dilation, axis.pad}) +
                   '}');
  }
  return cat('{', list({shape.instances, shape.batch, shape.groups, shape.channels, shape.filters}), ", {",
             join(axes), "}}");
}

std::string epilogue_values(KernelWriter& writer, const Site& site) {
  const Epilogue& epilogue = site.problem.epilogue;
  const DType sum = sum_type(site.problem.dtype);
  const std::string bias = epilogue.bias ? writer.read(site.buffers.inputs[2]) : "{}";
  const std::string residual = epilogue.residual ? writer.read(site.buffers.inputs.back()) : "{}";
  return cat('{', bias, ", ", residual, ", ", writer.write(site.buffers.result), ", ",
             literal(sum, epilogue.alpha), ", ", literal(sum, epilogue.beta), '}');
}

}  // namespace

BufferId Site::weights(bool filters_last) const {
  const Dim filters = problem.groups * problem.filters;
  if (filters_last == problem.filters_last || filters == 1 || problem.depth() == 1) return buffers.inputs[1];
  const Dim rows = filters_last ? filters : problem.depth();
  const Dim columns = filters_last ? problem.depth() : filters;
  if (!problem.weights) return transpose_on_device(*this, rows, columns);
  return repack(*problem.weights, cat("transposed ", rows, 'x', columns), [&](const Tensor& weights) {
    return transpose_matrices(weights, rows.constant(), columns.constant());
  });
}

BufferId Site::repack(const Tensor& constant, const std::string& form,
                      const std::function<Tensor(const Tensor&)>& repack) const {
  const std::pair key(constant.data(), cat(form, ' ', constant.dtype(), constant.extents()));
  if (!repacked.contains(key)) repacked.emplace(key, repack(constant));
  return plan.add_weights(repacked.at(key));
}

KernelWriter start_contraction(const Site& site, const Problem& shape, BufferId weights, int threads) {
  const Epilogue& epilogue = shape.epilogue;
  KernelWriter writer(site.plan, site.info, threads);
  writer.include("kernels/contraction.hpp");
  writer.covers(site.buffers.instruction);
  writer.line("using Index = ", shape.has_small_offsets() ? "i32" : "i64", ";");
  writer.line("using Shape = Geometry<Index, ", shape.axes.size(), ", ", std::boolalpha, shape.transposed,
              ">;");
  writer.line("using Ending = Epilogue<", type_name(shape.result_dtype), ", ", type_name(shape.bias_dtype),
              ", ", std::boolalpha, epilogue.bias, ", ", epilogue.residual,
              ", Activation::", kActivations[static_cast<size_t>(epilogue.activation)], ">;");
  writer.line("const Shape shape = ", geometry_values(writer, shape), ";");
  writer.line("const Ending ending = ", epilogue_values(writer, site), ";");
  writer.line("const Contraction<", type_name(shape.dtype), ", Shape, Ending> problem = {shape, ",
              writer.read(site.buffers.inputs[0]), ", ", writer.read(weights), ", ending};");
  return writer;
}

void launch_striding(KernelWriter&& writer, const Dim& work, int shared_bytes) {
  // A block with nothing to do still costs its start, so a bound may only ask for enough to fill a GPU.
  const int64_t most = writer.plan().host_known(work) ? kMostBlocks : 2048;
  const Dim blocks = min(writer.plan().bound(work), most);
  std::move(writer).launch({blocks, 1, 1}, shared_bytes);
}

}  // namespace dg::gpu
