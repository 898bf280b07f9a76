#include "provider/fused_node.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace dg::provider {
namespace {

size_t position_of(const std::string& name, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw InternalError() << "onnxruntime's fused node and its program disagree about '" << name << "'";
  return found - names.begin();
}

}  // namespace

PortNames names_in(const Signature& signature) {
  PortNames names;
  for (const Port& port : signature.inputs) names.inputs.push_back(port.name);
  for (const Port& port : signature.outputs) names.outputs.push_back(port.name);
  return names;
}

FusedNode::FusedNode(Ort::ConstNode node, std::shared_ptr<const Program> program, const PortNames& names,
                     const Residence& residence)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      program_(std::move(program)),
      residence_(residence) {
  std::vector<std::string> given;
  for (const Ort::ConstValueInfo& value : node.GetInputs()) given.push_back(value.GetName());
  for (const std::string& name : names.inputs) inputs_.push_back(position_of(name, given));
  for (const Ort::ConstValueInfo& value : node.GetOutputs())
    outputs_.push_back(position_of(value.GetName(), names.outputs));

  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext* /*context*/, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo* /*self*/, void* /*state*/) {};
  Compute = [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) {
    return status_of([&] { static_cast<FusedNode*>(self)->compute(Ort::KernelContext(context)); });
  };
}

PortValue FusedNode::read_input(Ort::ConstValue value, void* stream) const {
  if (static_cast<const OrtValue*>(value) == nullptr || !value.HasValue()) return {};
  if (value.IsTensor()) {
    const Tensor tensor = tensor_of(value);
    const bool is_readable = tensor.memory() == Memory::kHost || residence_.is_targets;
    return is_readable ? tensor : residence_.memory->download(tensor, stream);
  }
  if (residence_.memory != nullptr)
    throw InputError() << "onnxruntime gives a plug-in no sequence in device memory";
  Sequence elements;
  for (size_t i = 0; i < value.GetCount(); ++i)
    elements.push_back(
        tensor_of(value.GetValue(static_cast<int>(i), Ort::AllocatorWithDefaultOptions())).copy());
  return elements;
}

void FusedNode::compute(Ort::KernelContext context) const {
  // onnxruntime has a stream only if another provider on this GPU has given it one. Otherwise this is the
  // default stream, which follows the work that PyTorch and CuPy have queued.
  void* const ambient = residence_.memory != nullptr ? context.GetGPUComputeStream() : nullptr;
  void* const stream = ambient != nullptr ? ambient : residence_.stream.value_or(nullptr);
  PortValues inputs;
  for (const size_t position : inputs_) inputs.push_back(read_input(context.GetInput(position), stream));

  RunOptions options;
  if (residence_.is_targets) options = {.results = Memory::kDevice, .stream = stream};
  const std::vector<Tensor> results = program_->prepare(std::move(inputs)).start(options).finish();

  // onnxruntime allocates an output once it is told the true size, and cannot adopt a buffer.
  std::vector<Copy> copies;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Tensor& result = results[outputs_[i]];
    const OrtValue* output = context.GetOutput(i, result.extents());
    if (output == nullptr) continue;
    const Tensor place = tensor_of(output);
    if (place.dtype() != result.dtype()) {
      throw ModelError() << "the output '" << program_->signature().outputs[outputs_[i]].name << "' is "
                         << result.dtype() << ", but onnxruntime expects " << place.dtype();
    }
    if (result.bytes() == 0) continue;
    if (place.memory() == Memory::kHost && result.memory() == Memory::kHost) {
      std::memcpy(place.data(), result.data(), result.bytes());
    } else {
      copies.push_back({result, place});
    }
  }
  if (!copies.empty()) residence_.memory->copy(copies, stream);
}

}  // namespace dg::provider
