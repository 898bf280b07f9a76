#include <algorithm>

#include "api/access.hpp"
#include "base/error.hpp"
#include "engine/calibration.hpp"

namespace dynagraph {

using detail::access;

namespace {

dg::Program& uncompiled(const program& handle) {
  dg::Program& model = inner(handle);
  if (model.is_compiled())
    throw input_error("the program is already compiled; lower its precision before that");
  return model;
}

void add_patterns(std::vector<std::string>& patterns, const std::vector<std::string>& more) {
  for (const std::string& pattern : more) {
    if (std::ranges::count(patterns, pattern) == 0) patterns.push_back(pattern);
  }
}

void lower_precision(const program& handle, dg::DType half, const std::vector<std::string>& keep_fp32) {
  dg::Program& model = uncompiled(handle);
  model.pass_options().half = half;
  // The nodes that a calibration left out have no ranges.
  if (!model.recipe().quantization) model.pass_options().keep_fp32.clear();
  add_patterns(model.pass_options().keep_fp32, keep_fp32);
}

void quantize(const program& handle, const target& where, const dg::Quantization& wanted,
              const std::vector<program_parameters>& data, const std::vector<std::string>& keep_fp32) {
  dg::Program& model = uncompiled(handle);
  if (data.empty()) {
    throw input_error(dg::cat("quantize_", wanted.name(),
                              " needs sample inputs, to find the ranges of the activations. Give some with "
                              "add_calibration_data, or in Python as calibration=[{name: array}, ...]"));
  }
  dg::Recipe recipe = model.recipe();
  recipe.quantization = wanted;
  add_patterns(recipe.passes.keep_fp32, keep_fp32);
  with_public_errors([&] {
    const dg::ChosenTarget& chosen = *access::state(where);
    dg::Calibration calibration(recipe, chosen);
    for (size_t i = 0; i < data.size(); ++i) {
      try {
        calibration.add(values_of(data[i], calibration.signature(), chosen));
      } catch (dg::Error& fault) {
        fault.prepend(dg::cat("calibration data set ", i));
        throw;
      }
    }
    model.set_quantization(calibration.finish());
  });
  model.pass_options() = recipe.passes;
}

}  // namespace

quantize_int8_options::quantize_int8_options() : state_(std::make_shared<state>()) {}

void quantize_int8_options::add_calibration_data(const program_parameters& inputs) {
  state_->data.push_back(inputs);
}

void quantize_int8_options::add_op_name(const std::string& name) {
  if (name != "convolution" && name != "dot")
    throw input_error("the operators that can be quantised are 'convolution' and 'dot', not '" + name + "'");
  state_->op_names.insert(name);
}

quantize_fp8_options::quantize_fp8_options() : state_(std::make_shared<state>()) {}

void quantize_fp8_options::add_calibration_data(const program_parameters& inputs) {
  state_->data.push_back(inputs);
}

void quantize_fp16(const program& model, const std::vector<std::string>& keep_fp32) {
  lower_precision(model, dg::DType::kF16, keep_fp32);
}

void quantize_bf16(const program& model, const std::vector<std::string>& keep_fp32) {
  lower_precision(model, dg::DType::kBF16, keep_fp32);
}

void quantize_int8(const program& model, const target& where, const quantize_int8_options& options,
                   const std::vector<std::string>& keep_fp32) {
  const auto& [data, names] = *access::state(options);
  const dg::Quantization wanted = {.convolutions = names.empty() || names.contains("convolution"),
                                   .matrix_products = names.empty() || names.contains("dot")};
  quantize(model, where, wanted, data, keep_fp32);
}

void quantize_fp8(const program& model, const target& where, const quantize_fp8_options& options,
                  const std::vector<std::string>& keep_fp32) {
  quantize(model, where, {.format = dg::Quantization::Format::kFp8}, access::state(options)->data, keep_fp32);
}

}  // namespace dynagraph
