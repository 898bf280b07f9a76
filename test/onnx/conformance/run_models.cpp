// run_models TARGET ATOL RTOL FOLDER...
//
// Compiles each folder's model.onnx once, runs all its data sets and prints one line: "ok", or what went
// wrong. Exits with 77 if the machine has no such target. A folder's tolerances.txt, if it has one, holds a
// number for each output, which serves as both tolerances.
#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>
#include <iterator>

#include "engine/program.hpp"
#include "verify/compare.hpp"
#include "verify/data_set.hpp"
#include "verify/output_pairs.hpp"

namespace dg {
namespace {

constexpr int kSkipped = 77;

std::vector<double> read_tolerances(const std::filesystem::path& folder) {
  std::ifstream file(folder / "tolerances.txt");
  return {std::istream_iterator<double>(file), {}};
}

// Tensor files give true as 1, but callers' memory holds it as any byte except 0.
std::vector<Tensor> with_any_true_bytes(std::vector<Tensor> inputs) {
  constexpr std::array<uint8_t, 7> kTrueBytes = {255, 2, 1, 128, 254, 1, 16};
  for (const Tensor& input : inputs) {
    if (input.dtype() != DType::kBool) continue;
    for (int64_t i = 0; i < input.count(); ++i) input.data<uint8_t>()[i] *= kTrueBytes[i % kTrueBytes.size()];
  }
  return inputs;
}

std::string first_difference(const OutputPairs& pairs, const Tolerance& usual,
                             const std::vector<double>& own) {
  const auto& [names, actual, expected, mismatches] = pairs;
  if (!mismatches.empty()) return mismatches[0];
  for (size_t i = 0; i < actual.size(); ++i) {
    const Tolerance tolerance = i < own.size() ? Tolerance{.atol = own[i], .rtol = own[i]} : usual;
    const Difference difference = compare(actual[i], expected[i], tolerance);
    if (!difference.passed) return cat("output ", i, ": ", describe(difference, actual[i], expected[i]));
  }
  return "";
}

std::string outcome(const std::filesystem::path& folder, const ChosenTarget& target,
                    const Tolerance& tolerance) {
  try {
    Program program({.model = onnx::load_model(folder / "model.onnx")});
    program.compile(target);
    program.repeat_random_numbers();
    const std::vector<Port>& ports = program.signature().outputs;
    for (const std::filesystem::path& data : find_data_sets(folder)) {
      Call call = program.prepare(read_inputs(data, program.signature()));
      call.inputs = with_any_true_bytes(std::move(call.inputs));
      const std::string difference = first_difference({ports, call.run(), read_outputs(data, ports)},
                                                      tolerance, read_tolerances(folder));
      if (!difference.empty()) return cat(data.filename().string(), ", ", difference);
    }
    return "ok";
  } catch (const InternalError& error) {
    return cat("internal error: ", error.what());
  } catch (const Error& error) {
    return error.what();
  }
}

int run_models(std::span<char*> arguments) {
  if (arguments.size() < 3) {
    std::cerr << "usage: run_models TARGET ATOL RTOL FOLDER...\n";
    return 2;
  }
  ChosenTarget target;
  try {
    target = open_target(arguments[0]);
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    const bool absent = dynamic_cast<const DeviceError*>(&error) != nullptr;
    return absent && std::string_view(arguments[0]) == "gpu" ? kSkipped : 2;
  }
  const Tolerance tolerance = {.atol = std::stod(arguments[1]), .rtol = std::stod(arguments[2])};
  for (const char* folder : arguments.subspan(3)) {
    std::string line = outcome(folder, target, tolerance);
    std::ranges::replace(line, '\n', ' ');
    std::cout << line << '\n' << std::flush;
  }
  return 0;
}

}  // namespace
}  // namespace dg

int main(int argc, char** argv) { return dg::run_models({argv + 1, argv + argc}); }
