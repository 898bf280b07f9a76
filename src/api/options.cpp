#include <algorithm>
#include <cstring>

#include "api/access.hpp"
#include "base/error.hpp"
#include "base/stop.hpp"
#include "runtime/bool_inputs.hpp"
#include "targets/gpu/devices/devices.hpp"

namespace dynagraph {

using detail::access;

namespace {

dg::onnx::SizeRange range_of(const dynamic_dimension& sizes) {
  const dg::Interval ends = interval_of(sizes);
  return {ends.min, ends.max};
}

int64_t typical_of(const optimals& sizes) {
  return sizes.empty() ? 0 : static_cast<int64_t>(std::min<size_t>(*sizes.rbegin(), dg::kUnbounded));
}

}  // namespace

void rethrow_as_public() {
  try {
    throw;
  } catch (const dg::ModelError& cause) {
    throw model_error(cause.what());
  } catch (const dg::InputError& cause) {
    throw input_error(cause.what());
  } catch (const dg::RunError& cause) {
    throw run_error(cause.what());
  } catch (const dg::DeviceError& cause) {
    throw device_error(cause.what());
  } catch (const dg::Stopped& cause) {
    throw stopped_error(cause.what());
  } catch (const error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw run_error("out of host memory");
  } catch (const std::exception& cause) {
    throw internal_error(cause.what());
  }
}

stop_scope::stop_scope(std::function<bool()> requested) {
  if (!requested) throw input_error("a stop_scope needs a function to call");
  state_ = std::make_shared<dg::StopScope>(std::move(requested));
}

stop_scope::~stop_scope() = default;

target::target(const std::string& name)
    : target(with_public_errors([&] { return access::make_target(dg::open_target(name)); })) {}

target access::make_target(const dg::ChosenTarget& chosen) {
  return target(std::make_shared<const target::state>(target::state{chosen}));
}

const std::string& target::backend() const { return state_->backend; }
int target::ordinal() const { return state_->ordinal; }
std::string target::description() const { return state_->target->description(); }

argument target::to_device(const argument& value) const {
  return with_public_errors([&] {
    return access::make_argument(state_->target->to_target(access::make_tensor(value, state_.get())));
  });
}

argument target::to_host(const argument& value) const {
  return with_public_errors([&] {
    void* const default_stream = nullptr;
    const dg::Tensor tensor = state_->to_host(access::make_tensor(value, state_.get()), default_stream);
    if (tensor.memory() != dg::Memory::kHost) throw input_error(description() + " cannot read device memory");
    return access::make_argument(tensor);
  });
}

void target::copy(const argument& from, const argument& to) const {
  if (to.get_shape() != shape(from.get_shape().type(), from.get_shape().lengths())) {
    throw input_error(dg::cat("cannot copy ", from.get_shape(), " into ", to.get_shape()));
  }
  if (to.get_shape().elements() == 0 || (to.data() == from.data() && from.get_shape().standard())) return;
  with_public_errors([&] {
    const dg::Tensor into = access::make_tensor(to, state_.get());
    if (into.memory() == dg::Memory::kHost) {
      std::memmove(to.data(), to_host(from).data(), into.bytes());
    } else if (state_->copy_on_device) {
      state_->copy_on_device(access::make_tensor(to_device(from), nullptr), into);
    } else {
      throw input_error(description() + " cannot write device memory");
    }
  });
}

void target::synchronize() const {
  if (state_->synchronize) with_public_errors(state_->synchronize);
}

void gpu_sync() { with_public_errors(dg::gpu::synchronize_open_devices); }

onnx_options::onnx_options() : state_(std::make_shared<state>()) {}

void onnx_options::set_input_parameter_shape(const std::string& name, const std::vector<size_t>& lengths) {
  set_dyn_input_parameter_shape(name, shape(dynagraph_shape_float_type, lengths).dyn_dims());
}

void onnx_options::set_dyn_input_parameter_shape(const std::string& name,
                                                 const dynamic_dimensions& dimensions) {
  std::vector<dg::onnx::SizeRange> ranges;
  for (const dynamic_dimension& sizes : dimensions) ranges.push_back(range_of(sizes));
  state_->import.input_sizes[name] = std::move(ranges);
}

void onnx_options::set_dim_param(const std::string& name, const dynamic_dimension& sizes) {
  state_->import.named_sizes.insert_or_assign(name, range_of(sizes));
}

void onnx_options::set_default_dyn_dim_value(const dynamic_dimension& sizes) {
  state_->import.default_size = range_of(sizes);
}

void onnx_options::set_input_optimals(const std::string& name, size_t axis, const optimals& sizes) {
  const auto found = state_->import.input_sizes.find(name);
  if (found == state_->import.input_sizes.end() || axis >= found->second.size())
    throw input_error(dg::cat("set a range for axis ", axis, " of input '", name, "' before its optimals"));
  found->second[axis].typical = typical_of(sizes);
}

void onnx_options::set_dim_param_optimals(const std::string& name, const optimals& sizes) {
  const auto found = state_->import.named_sizes.find(name);
  if (found == state_->import.named_sizes.end())
    throw input_error(dg::cat("set a range for the dimension '", name, "' before its optimals"));
  found->second.typical = typical_of(sizes);
}

void onnx_options::set_default_optimals(const optimals& sizes) {
  state_->import.default_size.typical = typical_of(sizes);
}

void onnx_options::set_external_data_path(const std::string& folder) { state_->data_folder = folder; }

void onnx_options::set_initializer(const std::string& name, const argument& value) {
  if (value.location() == memory::device)
    throw input_error(dg::cat("the initializer '", name, "' must be in host memory"));
  state_->initializers[name] =
      with_public_errors([&] { return dg::normalized_bools(access::make_tensor(value, nullptr)).copy(); });
}

void onnx_options::set_switch(const std::string& name, const std::string& value) {
  with_public_errors([&] { dg::set_switch(state_->switches, name, value); });
}

compile_options::compile_options() : state_(std::make_shared<state>()) {}

void compile_options::set_offload_copy(bool value) {
  state_->results = value ? dg::Memory::kHost : dg::Memory::kDevice;
}
void compile_options::set_exhaustive_tune_flag(bool value) { state_->compile.exhaustive_tune = value; }
void compile_options::set_tf32(bool value) { state_->compile.tf32 = value; }
void compile_options::set_fast_math(bool value) { state_->compile.fast_math = value; }

void compile_options::set_switch(const std::string& name, const std::string& value) {
  with_public_errors([&] { dg::set_switch(state_->compile.switches, name, value); });
}

void compile_options::set_threads(size_t count) {
  constexpr size_t kMost = dg::CompileOptions::kMostThreads;
  if (count > kMost) throw input_error(dg::cat(count, " threads are more than ", kMost));
  state_->compile.threads = static_cast<int>(count);
}

}  // namespace dynagraph
