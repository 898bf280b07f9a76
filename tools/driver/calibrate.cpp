#include "calibrate.hpp"

#include <filesystem>

#include "base/error.hpp"
#include "engine/calibration.hpp"
#include "verify/data_set.hpp"

namespace dg::driver {

void choose_quantization(const CommandLine& line, Recipe& recipe) {
  const std::string_view flag = line.one_of({"--int8", "--fp8"});
  line.require_for("--calibration", !flag.empty() || recipe.quantization, "--int8 or --fp8");
  if (flag.empty()) return;
  if (!recipe.quantization && !line.has("--calibration")) {
    throw InputError()
        << flag << " needs sample inputs, to find the ranges of the activations. Give "
        << "--calibration DIR, where DIR holds input_0.npy or input_0.pb and so on, or several "
        << "test_data_set_N folders of those";
  }
  if (!recipe.quantization) recipe.quantization.emplace();
  recipe.quantization->format = flag == "--int8" ? Quantization::Format::kInt8 : Quantization::Format::kFp8;
}

void calibrate(const CommandLine& line, Recipe& recipe) {
  if (!line.has("--calibration")) return;
  // On the host, so that every target gets the same ranges, and a GPU need not be present.
  Calibration calibration(recipe, open_target("cpu"));
  for (const std::filesystem::path& folder : find_data_sets(*line.text("--calibration"))) {
    try {
      calibration.add(read_inputs(folder, calibration.signature()));
    } catch (Error& fault) {
      fault.prepend(cat("calibration data ", folder.string()));
      throw;
    }
  }
  recipe.quantization = calibration.finish();
}

}  // namespace dg::driver
