#pragma once

#include <dynagraph/dynagraph.hpp>
#include <exception>
#include <mutex>
#include <set>

#include "engine/program.hpp"
#include "onnx/initializers.hpp"

// What lies behind the public classes, and the passage between them and the library's own types.
// NOLINTBEGIN(readability-identifier-naming)
namespace dynagraph {

struct target::state : dg::ChosenTarget {};

struct onnx_options::state {
  dg::onnx::ImportOptions import;
  std::string data_folder;
  dg::onnx::TensorsByName initializers;
  dg::Switches switches;
};

struct compile_options::state {
  dg::CompileOptions compile;
  dg::Memory results = dg::Memory::kHost;
};

struct quantize_int8_options::state {
  std::vector<program_parameters> data;
  std::set<std::string> op_names;
};

struct quantize_fp8_options::state {
  std::vector<program_parameters> data;
};

struct program::state {
  dg::Program program;
};

struct arguments::state {
  std::once_flag waited;
  std::shared_ptr<const dg::Program> program;
  std::optional<dg::Run> run;  // until it has been waited for
  std::exception_ptr failure;
  named_list<argument> outputs;
};

// Throws the exception that is being handled as its public kind.
[[noreturn]] void rethrow_as_public();

template <class Action>
auto with_public_errors(const Action& action) {
  try {
    return action();
  } catch (...) {
    rethrow_as_public();
  }
}

inline dg::Memory memory_of(memory where) {
  return where == memory::host ? dg::Memory::kHost : dg::Memory::kDevice;
}
// Throws input_error if the handle is empty.
dg::Program& inner(const program& handle);
// By position in the signature. `target` tells where borrowed pointers point.
dg::PortValues values_of(const program_parameters& inputs, const dg::Signature& signature,
                         const dg::ChosenTarget& target);
dg::DType dtype_of(dynagraph_shape_datatype_t type);
dg::Extents extents_of(const shape& layout);
dg::Interval interval_of(const dynamic_dimension& sizes);

struct detail::access {
  template <class Handle>
  static const auto& state(const Handle& handle) {
    return handle.state_;
  }

  static shape make_shape(const dg::Port& port);
  static argument make_argument(const dg::Tensor& tensor);
  // Dense. `target`, which may be null, tells where a borrowed pointer points.
  static dg::Tensor make_tensor(const argument& value, const dg::ChosenTarget* target);
  static argument from_value(const dg::PortValue& value);
  static dg::PortValue make_value(const argument& value, const dg::ChosenTarget* target);
  static arguments make_arguments(std::shared_ptr<const dg::Program> program, dg::Run run);
  static target make_target(const dg::ChosenTarget& chosen);
  static program make_program(dg::Program inner);
};

}  // namespace dynagraph
// NOLINTEND(readability-identifier-naming)
