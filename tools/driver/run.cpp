#include <iostream>

#include "commands.hpp"
#include "inputs.hpp"
#include "load.hpp"
#include "verify/data_set.hpp"
#include "verify/debug/dump.hpp"
#include "verify/output_pairs.hpp"

namespace dg::driver {
namespace {

void print_output(const std::string& name, const PortValue& value) {
  const auto* tensor = std::get_if<Tensor>(&value);
  std::cout << name << ": " << (tensor != nullptr ? to_string(*tensor, 8) : kind_text(value)) << '\n';
  if (const auto* elements = std::get_if<Sequence>(&value)) {
    for (size_t i = 0; i < elements->size(); ++i) print_output(cat(name, '[', i, ']'), (*elements)[i]);
  }
}

}  // namespace

ExitStatus run_command(const CommandLine& line) {
  line.one_of({"--dump", "--trim"});
  Report report;
  Program program = load_and_compile(line, report);
  // The dump and the outputs come from two runs, which must agree.
  if (line.has("--dump")) program.repeat_random_numbers();
  for_each_data_set(line, program, [&](const DataSet& set) {
    const auto folder = [&](const char* flag) { return std::filesystem::path(*line.text(flag)) / set.name; };
    // These come first, since they are most wanted when the run fails.
    if (line.has("--save-inputs")) write_inputs(folder("--save-inputs"), program.signature(), set.given);
    if (line.has("--dump")) {
      const size_t count = dump_tensors(*set.call.program, set.call.inputs, folder("--dump"));
      std::cout << count << " tensors are listed in " << (folder("--dump") / "index.tsv").string() << '\n';
    }
    RunReport& run = report.runs.emplace_back(RunReport{.data_set = set.name});
    const PortValues outputs = set.call.run(&run.stats);
    const std::vector<Port>& ports = program.signature().outputs;
    for (size_t i = 0; i < outputs.size(); ++i) print_output(ports[i].name, outputs[i]);
    if (line.has("--save-outputs")) write_outputs(folder("--save-outputs"), ports, outputs);
  });
  write_report(line, report);
  return kDone;
}

}  // namespace dg::driver
