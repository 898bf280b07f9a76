#include "engine/calibration.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/log.hpp"
#include "engine/range_probes.hpp"

namespace dg {
namespace {

Recipe measuring(Recipe recipe) {
  recipe.quantization->is_measuring = true;
  recipe.passes.half.reset();
  recipe.compile.tf32 = false;
  recipe.compile.exhaustive_tune = false;
  return recipe;
}

}  // namespace

Calibration::Calibration(const Recipe& recipe, const ChosenTarget& target)
    : program_(measuring(recipe)), found_(*recipe.quantization) {
  found_.ranges.clear();
  program_.repeat_random_numbers();
  program_.compile(target);
}

void Calibration::add(PortValues inputs) {
  const std::vector<Tensor> results = program_.prepare(std::move(inputs)).start().finish();
  for (const Reading& reading : read_probes(results)) {
    const auto [low, high] = reading.range;
    if (!std::isfinite(low) || !std::isfinite(high)) {
      throw InputError() << "the input of " << reading.place << " holds "
                         << (std::isnan(low) || std::isnan(high) ? "NaN" : "an infinity") << ", so it has no "
                         << found_.name() << " range. Leave out this data set, or keep that node in fp32";
    }
    ValueRange& range = found_.ranges[reading.key];
    range = {std::min(range.low, low), std::max(range.high, high)};
    if (reading.is_layer) layers_[reading.key] = reading.place;
  }
}

Quantization Calibration::finish() const {
  std::vector<std::string> idle;
  for (const auto& [key, place] : layers_) {
    if (!found_.ranges.at(key).is_usable()) idle.push_back(place);
  }
  if (!idle.empty()) {
    log(LogLevel::kWarn, cat("the calibration data gave nothing but zeros, or nothing at all, to ", idle[0],
                             idle.size() > 1 ? cat(" and ", idle.size() - 1, " more layers; they are")
                                             : std::string("; it is"),
                             " not in ", found_.name()));
  }
  if (layers_.empty()) {
    log(LogLevel::kWarn,
        cat("nothing is in ", found_.name(),
            ": no convolution or matrix product with constant float weights is left for it"));
  }
  log(LogLevel::kInfo, cat(layers_.size() - idle.size(), " layers are in ", found_.name()));
  return found_;
}

}  // namespace dg
