#include "commands.hpp"

#include <array>
#include <iostream>

#include "onnx/import.hpp"

namespace dg::driver {
namespace {

ExitStatus onnx_command(const CommandLine& /*line*/) {
  std::cout << join(onnx::supported_operators(), "\n") << '\n';
  return kDone;
}

constexpr unsigned kRuns = kLoad | kTarget | kCompile | kInputs;

constexpr auto kCommands = std::to_array<Command>({
    {"read", read_command, kLoad | kPrint, "Import a model, and print or save it.",
     "model.onnx --graphviz -o model.dot"},
    {"params", params_command, kLoad, "Print the name and shape of each input.", "model.onnx --batch 8"},
    {"compile", compile_command, kLoad | kTarget | kCompile | kPrint,
     "Compile a model, and print or save the program.", "model.onnx --gpu --arch gfx90a --fp16 -o model.dgp"},
    {"run", run_command, kRuns | kRun, "Run once, and print or save the outputs.",
     "model.onnx --input images=photo.npy --save-outputs results"},
    {"verify", verify_command, kRuns | kVerify,
     "Compare the outputs with those in --data, or with the reference.",
     "model.onnx --data test_data_set_0 --detections"},
    {"perf", perf_command, kRuns | kTiming | kPerf, "Time each step and the whole run.",
     "model.onnx --fp16 --html profile.html"},
    {"time", time_command, kRuns | kTiming | kTime, "Time whole runs.",
     "model.onnx --fp16 -n 1000 --report times.json"},
    {"onnx", onnx_command, kList, "List the supported ONNX operators.", "--list"},
    {"devices", devices_command, 0, "List the GPUs and targets, and why any is missing.", ""},
    {"selftest", selftest_command, kTarget | kSelftest,
     "Check every kernel family and solver against the reference.", "--gpu"},
});

}  // namespace

std::span<const Command> all_commands() { return kCommands; }

}  // namespace dg::driver
