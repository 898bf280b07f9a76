#include <iostream>

#include "commands.hpp"
#include "inputs.hpp"
#include "load.hpp"
#include "verify/data_set.hpp"
#include "verify/debug/dump.hpp"

namespace dg::driver {

ExitStatus run_command(const CommandLine& line) {
  line.one_of({"--dump", "--trim"});
  Report report;
  const Program program = load_and_compile(line, report);
  for_each_data_set(line, program, [&](const DataSet& set) {
    const auto folder = [&](const char* flag) { return std::filesystem::path(*line.text(flag)) / set.name; };
    // These come first, since they are most wanted when the run fails.
    if (line.has("--save-inputs")) write_numbered_tensors(folder("--save-inputs"), "input", set.inputs);
    if (line.has("--dump")) {
      const size_t count = dump_tensors(program, set.inputs, folder("--dump"));
      std::cout << count << " tensors are listed in " << (folder("--dump") / "index.tsv").string() << '\n';
    }
    RunReport& run = report.runs.emplace_back(RunReport{.data_set = set.name});
    const std::vector<Tensor> outputs = program.run(set.inputs, {}, &run.stats);
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::cout << program.signature().outputs[i].name << ": " << to_string(outputs[i], 8) << '\n';
    }
    if (line.has("--save-outputs")) write_numbered_tensors(folder("--save-outputs"), "output", outputs);
  });
  write_report(line, report);
  return kDone;
}

}  // namespace dg::driver
