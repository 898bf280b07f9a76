#include "targets/gpu/solvers/attention_writer.hpp"

#include "ir/ops/attention.hpp"
#include "targets/gpu/solvers/contraction_writer.hpp"

namespace dg::gpu {
namespace {

Code score_lambda(ElementWriter& code, const Problem& problem) {
  const Module& scores = problem.instruction->modules[0];
  for (size_t i = 1; i < scores.parameters.size(); ++i)
    code.aliases[scores.parameters[i]] = problem.instruction->inputs[op::Attention::kOperands + i - 1];
  return code.lambda("score", {"Index", "Index", "Index", "f32"}, "f32", [&](const Names& at) {
    const Shape& shape = scores.outputs[0].shape();
    const Index head =
        code.index_of(axes_of(shape, 0, std::ssize(shape) - 2), code.index(at[0], problem.instances));
    const Dim query = code.index(at[1], problem.batch);
    const Dim key = code.index(at[2], problem.attention->keys);
    const Index score = {joined(head.coordinates, {query, key}),
                         (head.offset * problem.batch + query) * problem.attention->keys + key};
    code.remember(scores.parameters[0], score.offset, at[3]);
    return code.element(scores.outputs[0], score);
  });
}

Code store_lambda(ElementWriter& code, const Site& site, int64_t width) {
  const Problem& problem = site.problem;
  return code.procedure(
      "store", {"Index", "Index", "int", instance("Vec", {"f32", width})}, [&](const Names& at) {
        const Matrices& result = problem.attention->result;
        const Dim start = result.offset + offset_along(result.batch, code.index(at[0], problem.instances)) +
                          code.index(at[1], problem.batch) * result.row_step;
        const Dim column =
            code.index(cat("u32(", at[2], ") / ", width), floor_div(problem.filters, width)) * width;
        Lanes lanes;
        Names values = elements_of_vector(at[3], width);
        for (int64_t lane = 0; lane < width; ++lane) {
          lanes.push_back({{}, start + column + lane});
          values[lane] = call("convert", {problem.result_dtype()}, {values[lane]});
        }
        code.store(site.buffers.result, lanes, values);
      });
}

}  // namespace

KernelWriter start_attention(const Site& site, int threads, int64_t width) {
  constexpr std::array kZeroed = {"Zeroed::kNone", "Zeroed::kMasked", "Zeroed::kUndefined"};
  const Problem& problem = site.problem;
  KernelWriter writer(site.plan, site.info, threads, &site.buffers.fusion);
  writer.include("kernels/attention.hpp");
  writer.line("using Index = ", problem.has_small_offsets() ? "i32" : "i64", ";");
  ElementWriter code(writer, site.buffers.bindings);
  const auto heads = [&](const Operand& operand) {
    return matrices_of(code, site.stored(operand), problem.instances, "Index");
  };
  const auto zeroed = static_cast<size_t>(problem.instruction->as<op::Attention>()->zeroed);
  writer.assign(
      "const auto problem",
      call("attention",
           {problem.channels.constant(), problem.filters.constant(), width, kZeroed[zeroed], "Index"},
           {writer.size(problem.instances), writer.size(problem.batch), writer.size(problem.attention->keys),
            heads(problem.x), heads(problem.attention->k), heads(problem.attention->v),
            score_lambda(code, problem), store_lambda(code, site, width)}));
  return writer;
}

}  // namespace dg::gpu
