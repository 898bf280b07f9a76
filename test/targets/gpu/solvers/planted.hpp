#pragma once

#include <string>

#include "targets/gpu/solvers/contraction_writer.hpp"

// Faulty solvers, for tests of whatever should catch them.
namespace dg::gpu {

// The plain kernel, and then a kernel of 64 blocks with the line `fault`, in which `y` is the result.
// It takes the f32 problems that `takes` accepts.
inline Solver planted_solver(const std::string& name, const std::string& fault,
                             const std::function<bool(const Problem&)>& takes) {
  const auto propose = [=](const Problem& problem, const Machine& machine) -> std::vector<Candidate> {
    if (problem.dtype != DType::kF32 || !takes(problem)) return {};
    const Candidate plain = all_solvers().front().propose(problem, machine).front();
    const auto lower = [=](const Site& site) {
      plain.lower(site);
      KernelWriter writer(site.plan, site.info, 1, &site.buffers.fusion);
      writer.line("const auto y = ", writer.write(site.buffers.result), ";");
      writer.line(fault);
      std::move(writer).launch({64, 1, 1});
    };
    return {{"", 0, lower}};
  };
  return {name, propose};
}

inline Solver wrong_solver(const std::function<bool(const Problem&)>& takes) {
  return planted_solver("wrong", "if (block_id() == 0 && y.size > 0) y[y.size / 2] += 0.25F;", takes);
}

// The order of its blocks shows in the last bits of a value.
inline Solver racy_solver(const std::function<bool(const Problem&)>& takes) {
  return planted_solver("racy",
                        "if (y.size > 0) y[0] = bit_cast<f32>(bit_cast<u32>(y[0]) ^ (bit_cast<u32>(y[0]) * 6 "
                        "+ block_id()) % 251);",
                        takes);
}

}  // namespace dg::gpu
