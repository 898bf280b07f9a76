#include <iostream>

#include "base/error.hpp"
#include "commands.hpp"
#include "inputs.hpp"
#include "load.hpp"
#include "onnx/tensor_file.hpp"

namespace dg::driver {
namespace {

void save_outputs(const std::filesystem::path& folder, const std::vector<Tensor>& outputs) {
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure)
    throw InputError() << "cannot make the folder '" << folder.string() << "': " << failure.message();
  for (size_t i = 0; i < outputs.size(); ++i) onnx::write_npy(folder / cat("output_", i, ".npy"), outputs[i]);
}

}  // namespace

ExitStatus run_command(const CommandLine& line) {
  Report report;
  const Program program = load_and_compile(line, report);
  for_each_data_set(line, program, [&](const DataSet& set) {
    RunReport& run = report.runs.emplace_back(RunReport{.data_set = set.name});
    const std::vector<Tensor> outputs = program.run(set.inputs, {}, &run.stats);
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::cout << program.signature().outputs[i].name << ": " << to_string(outputs[i], 8) << '\n';
    }
    if (const auto folder = line.text("--save-outputs"))
      save_outputs(std::filesystem::path(*folder) / set.name, outputs);
  });
  write_report(line, report);
  return kDone;
}

}  // namespace dg::driver
