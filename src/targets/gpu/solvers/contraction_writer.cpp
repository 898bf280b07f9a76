#include "targets/gpu/solvers/contraction_writer.hpp"

#include <cstring>

#include "ir/ops/contraction.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"

namespace dg::gpu {
namespace {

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

// Adds a kernel that writes a dense tensor of that type, and returns its buffer.
BufferId copy_on_device(const Site& site, const std::string& name, const TensorType& type,
                        const std::function<Names(ElementWriter&, const Lanes&)>& elements) {
  const BufferId copy = site.plan.add_scratch(type.dtype, site.plan.bound(type.count()));
  KernelWriter writer(site.plan, {name, "", site.info.origins}, kLoopThreads, &site.buffers.fusion);
  ElementWriter code(writer, site.buffers.bindings);
  const int64_t width = loop_width(type);
  const Lanes lanes = code.open_grid_loop(type.shape, width);
  code.store(copy, lanes, elements(code, lanes));
  code.close();
  std::move(writer).launch({loop_blocks(site.plan, type.count(), width), 1, 1});
  return copy;
}

BufferId copy_weights(const Site& site, const Dim& rows, const Dim& columns, bool swaps) {
  const Value weights = site.problem.instruction->inputs[1];
  const Dim& count = site.problem.instances;
  const Shape given = swaps ? Shape{count, columns, rows} : Shape{count, rows, columns};
  return copy_on_device(site, "copy_weights", {weights.dtype(), {count, rows, columns}},
                        [&](ElementWriter& code, const Lanes& lanes) {
                          Lanes sources;
                          for (const Index& lane : lanes) {
                            Shape at = lane.coordinates;
                            if (swaps) std::swap(at[1], at[2]);
                            sources.push_back(code.index_of(weights.shape(), index_at(given, at).offset));
                          }
                          return code.elements(weights, sources);
                        });
}

Code geometry_values(KernelWriter& writer, const Site& site, const Problem& shape) {
  const auto sizes = [&](const std::vector<Dim>& dims) {
    Terms values;
    for (const Dim& size : dims)
      values.emplace_back(size.is_constant() ? writer.size(size) : call("Index", {writer.size(size)}));
    return values;
  };
  Terms axes;
  for (const Problem::Axis& axis : shape.axes)
    axes.emplace_back(
        aggregate("", sizes({axis.input, axis.output, axis.taps, axis.stride, axis.dilation, axis.pad})));
  Terms members = sizes({shape.instances, shape.batch, shape.groups, shape.channels, shape.filters});
  members.emplace_back(aggregate("", axes));
  Terms parameters = {"Index", shape.axes.size(), shape.transposed};
  if (shape.row_groups) {
    parameters.emplace_back(shape.row_groups->count);
    members.emplace_back(writer.read(site.buffer_of(shape.row_groups->ends)));
  }
  return aggregate(instance("Geometry", parameters), members);
}

// The three functions of a dgk::Contraction's epilogue.
class EpilogueWriter {
 public:
  EpilogueWriter(const Site& site, ElementWriter& code, int64_t width)
      : site_(site),
        epilogue_(site.problem.epilogue),
        code_(code),
        width_(width),
        sum_type_(sum_type(site.problem.dtype)),
        // Half products leave bits to spare in their sums, which can therefore start from the residual.
        starts_with_residual_(epilogue_.residual && is_half(site.problem.dtype)) {}

  Code start() {
    return code_.lambda("start", {"Index", "Index"}, sums(), [&](const Names& at) {
      const auto [row, filter] = place(at);
      Names first(width_, call(type_name(sum_type_), {0}));
      if (site_.problem.bias_source)
        first = widened(code_.load(site_.bias(), code_.lanes_at({columns()}, filter, width_)));
      if (!starts_with_residual_) return vector_of(first);
      const Names residual =
          widened(code_.elements(epilogue_.residual, lanes(epilogue_.residual, row + filter)));
      for (int64_t lane = 0; lane < width_; ++lane)
        first[lane] = site_.problem.bias_source ? cat(first[lane], " + ", residual[lane]) : residual[lane];
      return vector_of(first);
    });
  }

  Code finish() {
    return code_.lambda("finish", {"Index", "Index", sums()}, results(), [&](const Names& at) {
      const auto [row, filter] = place(at);
      const Value given =
          starts_with_residual_ ? epilogue_.with_residual : site_.problem.instruction->result();
      Names values = elements_of_vector(at[2], width_);
      for (Code& value : values) value = code_.let(given.dtype(), call("convert", {given.dtype()}, {value}));
      code_.remember(given, lanes(given, row + filter), values);
      const Dim first = floor_div(row + filter, epilogue_.sums_per_result());
      for (const Value& half : epilogue_.halves) {
        const Names pairs = code_.elements(half.input(0), lanes(half.input(0), row + filter));
        for (int64_t lane = 0; lane < width_ / 2; ++lane)
          code_.remember(half, first + lane, pairs[(2 * lane) + half.as<op::Slice>()->start.constant()]);
      }
      return vector_of(code_.elements(epilogue_.result, result_lanes(first)));
    });
  }

  Code store() {
    return code_.procedure("store", {"Index", "Index", results()}, [&](const Names& at) {
      const auto [row, filter] = place(at);
      const Lanes own = result_lanes(floor_div(row + filter, epilogue_.sums_per_result()));
      code_.store(site_.buffers.result, own, elements_of_vector(at[2], own.size()));
    });
  }

 private:
  Dim columns() const { return site_.problem.groups * site_.problem.filters; }
  Code sums() const { return instance("Vec", {sum_type_, width_}); }
  Code results() const {
    return instance("Vec", {epilogue_.result.dtype(), width_ / epilogue_.sums_per_result()});
  }

  // The offset of the row among the sums, and the first filter.
  std::pair<Dim, Dim> place(const Names& at) {
    const Dim row = code_.index(at[0], site_.problem.instances * site_.problem.rows());
    const Dim vectors = floor_div(columns(), width_);
    return {row * vectors * width_,
            code_.index(cat("without_sign(", at[1], ") / ", width_), vectors) * width_};
  }

  Lanes lanes(Value value, const Dim& offset) { return code_.lanes_at(value.shape(), offset, width_); }
  Lanes result_lanes(const Dim& offset) {
    return code_.lanes_at(epilogue_.result.shape(), offset, width_ / epilogue_.sums_per_result());
  }

  Names widened(Names values) const {
    for (Code& value : values) value = call("convert", {sum_type_}, {value});
    return values;
  }

  const Site& site_;
  const Epilogue& epilogue_;
  ElementWriter& code_;
  int64_t width_;
  DType sum_type_;
  bool starts_with_residual_;
};

}  // namespace

BufferId Site::buffer_of(Value source) const {
  const auto* constant = source.as<op::Constant>();
  return constant != nullptr ? plan.add_weights(constant->value) : buffers.bindings.stored.at(source);
}

Stored Site::weights(bool filters_last) const {
  const Dim filters = problem.groups * problem.filters;
  const Dim rows = filters_last ? problem.depth() : filters;
  const Dim columns = filters_last ? filters : problem.depth();
  if (const std::optional<Operand>& wanted = filters_last ? problem.by_depth : problem.by_filter)
    return {problem.weights ? plan.add_weights(*problem.weights) : buffer_of(wanted->source), wanted->at};
  const Matrices dense = Matrices::dense(problem.instances, rows, columns);
  if (problem.weights) {
    const auto transpose = [&](const Tensor& given) {
      return transpose_matrices(given, columns.constant(), rows.constant());
    };
    return {repack(*problem.weights, cat("transposed ", columns, 'x', rows), transpose), dense};
  }
  const auto* matmul = problem.instruction->as<op::MatMul>();
  const bool is_given_filters_last = matmul != nullptr && !matmul->transposed_b;
  return {copy_weights(*this, rows, columns, is_given_filters_last != filters_last), dense};
}

BufferId Site::bias() const {
  return problem.bias ? plan.add_weights(*problem.bias) : buffer_of(problem.bias_source);
}

BufferId Site::at_fixed_address(BufferId buffer) const {
  if (plan.buffer(buffer).has_fixed_address()) return buffer;
  const TensorType type = {plan.buffer(buffer).type.dtype, {plan.buffer(buffer).type.count()}};
  return copy_on_device(*this, "loop_copy", type,
                        [&](ElementWriter& code, const Lanes& lanes) { return code.load(buffer, lanes); });
}

BufferId Site::repack(const Tensor& constant, const std::string& form,
                      const std::function<Tensor(const Tensor&)>& repack) const {
  const std::pair key(constant.data(), cat(form, ' ', constant.dtype(), constant.extents()));
  if (!repacked.contains(key)) repacked.emplace(key, repack(constant));
  return plan.add_weights(repacked.at(key));
}

int64_t widest_store(const Problem& problem) {
  return std::min<int64_t>(16 / static_cast<int64_t>(size_of(problem.result_dtype())), 8) *
         problem.epilogue.sums_per_result();
}

Code matrices_of(ElementWriter& code, const Stored& operand, const Dim& count, const Code& index_type) {
  const Code start = code.lambda("start_of", {index_type}, index_type, [&](const Names& given) {
    return code.text(operand.at.offset + offset_along(operand.at.batch, code.index(given[0], count)));
  });
  KernelWriter& kernel = code.kernel();
  return call("matrices", {index_type},
              {kernel.read(operand.buffer), kernel.size(operand.at.row_step), start});
}

KernelWriter start_contraction(const Site& site, const Problem& shape, const Stored& weights, int threads,
                               int64_t width) {
  width = std::max(width, shape.epilogue.sums_per_result());
  KernelWriter writer(site.plan, site.info, threads, &site.buffers.fusion);
  writer.include("kernels/contraction.hpp");
  if (!shape.row_groups) writer.prefetch(weights.buffer);
  writer.line("using Index = ", shape.has_small_offsets() ? "i32" : "i64", ";");
  ElementWriter code(writer, site.buffers.bindings);
  EpilogueWriter epilogue(site, code, width);
  writer.assign("const auto problem", call("contraction", {width, shape.fill},
                                           {geometry_values(writer, site, shape),
                                            matrices_of(code, site.stored(shape.x), shape.instances, "Index"),
                                            matrices_of(code, weights, shape.weight_matrices(), "Index"),
                                            epilogue.start(), epilogue.finish(), epilogue.store()}));
  return writer;
}

void launch_striding(KernelWriter&& writer, const Dim& work, int shared_bytes) {
  // A block with nothing to do still costs its start, so a bound may only ask for enough to fill a GPU.
  const Dim most = writer.plan().host_known(work) ? kMostBlocks : writer.plan().block_limit(2048);
  const Dim blocks = min(writer.plan().bound(work), most);
  std::move(writer).launch({blocks, 1, 1}, shared_bytes);
}

}  // namespace dg::gpu
