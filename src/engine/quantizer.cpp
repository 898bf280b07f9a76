#include "engine/quantizer.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/log.hpp"
#include "base/stop.hpp"
#include "engine/quantized_sites.hpp"
#include "engine/quantized_values.hpp"
#include "ir/edit.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/movement.hpp"

namespace dg {
namespace {

class Quantizer {
 public:
  Quantizer(Module& module, const Recipe& recipe, std::vector<Site> sites)
      : module_(module),
        recipe_(recipe),
        quantization_(*recipe.quantization),
        sites_(std::move(sites)),
        builder_(module, Builder::OnImpossible::kCheckAtRunTime) {}

  void run() {
    std::vector<Instruction*> instructions;
    for (const auto& instruction : module_.instructions) instructions.push_back(instruction.get());
    for (const Site& site : sites_) {
      if (site.weights && take_range(site)) weights_[site.reader] = &*site.weights;
    }
    find_precise_values(instructions);
    for (const Site& site : sites_) {
      // Rounding a sum's operand saves memory only if no reader needs it in full.
      if (!site.weights && !precise_.contains(site.chain.back())) take_range(site);
    }
    for (Instruction* instruction : instructions) rewrite(*instruction);
    for (Value& output : module_.outputs) output = current(output);
    tidy(module_);
  }

 private:
  bool take_range(const Site& site) {
    const auto found = quantization_.ranges.find(site.key);
    if (found == quantization_.ranges.end() && site.weights) {
      log(LogLevel::kWarn,
          cat(site.reader->place(), " was not calibrated, so it is not in ", quantization_.name()));
    }
    if (found == quantization_.ranges.end() || !found->second.is_usable()) return false;
    for (const Value value : site.chain) ranges_.try_emplace(value, found->second);
    return true;
  }

  // Whether that input may be rounded. The readers of the result must have been looked at.
  bool tolerates(const Instruction& reader, size_t position) const {
    if (weights_.contains(&reader)) return position == 0;
    if (reader.types.size() != 1 || reader.types[0].dtype != DType::kF32 ||
        reader.op.form() == Form::kContraction || precise_.contains(reader.result()) ||
        recipe_.keeps_fp32(reader)) {
      return false;
    }
    // A small divisor would become 0.
    const auto* pointwise = reader.as<op::Pointwise>();
    if (pointwise != nullptr && pointwise->fn == Fn::kDiv && position == 1) return false;
    const Traits traits = reader.traits();
    return traits.precision != Precision::kSensitive && !traits.reads[position].sensitive;
  }

  void find_precise_values(const std::vector<Instruction*>& instructions) {
    precise_.insert(module_.outputs.begin(), module_.outputs.end());
    for (size_t number = instructions.size(); number-- > 0;) {
      const Instruction* reader = instructions[number];
      for (size_t i = 0; i < reader->inputs.size(); ++i) {
        if (!tolerates(*reader, i)) precise_.insert(reader->inputs[i]);
      }
    }
  }

  Value current(Value value) const {
    const auto found = replaced_.find(value);
    return found == replaced_.end() ? value : found->second;
  }

  Value rounded(Value value) {
    Value& result = rounded_[value];
    if (result) return result;
    if (!value.instruction->origins.empty()) builder_.origins = value.instruction->origins;
    return result = rounded_activation(builder_, current(value), ranges_.at(value), quantization_.format);
  }

  void rewrite(Instruction& instruction) {
    // The passes move these into a layer, which another rounding between the two would prevent.
    bool keeps_steps = instruction.as<op::Transpose>() != nullptr || instruction.as<op::Concat>() != nullptr;
    int64_t rounded_inputs = 0;
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      Value& input = instruction.inputs[i];
      builder_.origins = instruction.origins;
      if (ranges_.contains(input) && tolerates(instruction, i)) {
        input = rounded(input);
        ++rounded_inputs;
      } else {
        keeps_steps = keeps_steps && uniform_value(input) == 0;
        input = current(input);
      }
    }
    if (keeps_steps && rounded_inputs == 1) rounded_[instruction.result()] = instruction.result();
    if (weights_.contains(&instruction)) round_weights(instruction);
  }

  void round_weights(Instruction& layer) {
    check_stop();
    const auto* matmul = layer.as<op::MatMul>();
    const bool filters_first = matmul == nullptr || matmul->transposed_b;
    builder_.origins = layer.origins;
    layer.inputs[1] =
        builder_.constant(rounded_weights(*weights_.at(&layer), filters_first, quantization_.format));
    // A layer of a half type now has f32 operands, and its readers still get its own type.
    const DType declared = layer.result().dtype();
    layer.op = layer.op.with_flag("widen", false);
    if (layer.inputs.size() > 2) layer.inputs[2] = builder_.convert(layer.inputs[2], DType::kF32);
    layer.infer();
    replaced_[layer.result()] = builder_.convert(layer.result(), declared);
  }

  Module& module_;
  const Recipe& recipe_;
  const Quantization& quantization_;
  std::vector<Site> sites_;
  Builder builder_;
  std::unordered_map<const Instruction*, const Tensor*> weights_;  // of the layers that are quantised
  std::unordered_map<Value, ValueRange> ranges_;
  std::unordered_set<Value> precise_;  // those that some reader needs unrounded
  std::unordered_map<Value, Value> rounded_, replaced_;
};

}  // namespace

void quantize_layers(Module& module, const onnx::NodeKeys& keys, const Recipe& recipe) {
  std::vector<Site> sites = find_sites(module, keys, recipe);
  for (const auto& instruction : module.instructions) {
    for (Module& body : instruction->modules) quantize_layers(body, keys, recipe);
  }
  if (!sites.empty()) Quantizer(module, recipe, std::move(sites)).run();
}

}  // namespace dg
