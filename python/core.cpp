// dynagraph._core: the C++ API as it is, and DLPack. What Python users see is in dynagraph/*.py.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <dynagraph/dynagraph.hpp>

#include "base/text.hpp"
#include "stopping.hpp"

namespace dynagraph {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using Code = nb::dlpack::dtype_code;
using Sizes = std::vector<size_t>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

struct ElementType {
  const char* name;
  Code code;
  uint8_t bits;

  nb::dlpack::dtype dlpack() const { return {static_cast<uint8_t>(code), bits, 1}; }
};

// In the order of dynagraph_shape_datatype_t.
constexpr auto kTypes = std::to_array<ElementType>({
    {"bool_type", Code::Bool, 8},
    {"int8_type", Code::Int, 8},
    {"int16_type", Code::Int, 16},
    {"int32_type", Code::Int, 32},
    {"int64_type", Code::Int, 64},
    {"uint8_type", Code::UInt, 8},
    {"uint16_type", Code::UInt, 16},
    {"uint32_type", Code::UInt, 32},
    {"uint64_type", Code::UInt, 64},
    {"half_type", Code::Float, 16},
    {"bf16_type", Code::Bfloat, 16},
    {"float_type", Code::Float, 32},
    {"double_type", Code::Float, 64},
});

template <class Predicate>
dynagraph_shape_datatype_t find_type(const Predicate& matches, const std::string& wanted) {
  const auto found = std::ranges::find_if(kTypes, matches);
  if (found == kTypes.end()) throw input_error(wanted + " is not an element type that dynagraph has");
  return static_cast<dynagraph_shape_datatype_t>(found - kTypes.begin());
}

using TypeOrName = std::variant<std::string, dynagraph_shape_datatype_t>;

dynagraph_shape_datatype_t type_of(const TypeOrName& given) {
  const auto* name = std::get_if<std::string>(&given);
  if (name == nullptr) return std::get<dynagraph_shape_datatype_t>(given);
  return find_type([&](const ElementType& t) { return t.name == *name || t.name == *name + "_type"; }, *name);
}

shape make_shape(dynagraph_shape_datatype_t type, const Sizes& lengths, const std::optional<Sizes>& strides,
                 const std::optional<dynamic_dimensions>& dimensions) {
  if (dimensions) return {type, *dimensions};
  return strides ? shape(type, lengths, *strides) : shape(type, lengths);
}

// The stride and length of each axis that has more than one element, unless the shape is standard.
std::vector<std::pair<size_t, size_t>> strided_axes(const shape& layout) {
  std::vector<std::pair<size_t, size_t>> axes;
  const Sizes strides = layout.strides();
  for (size_t axis = 0; axis < layout.ndim() && !layout.standard(); ++axis) {
    if (layout.lengths()[axis] > 1) axes.emplace_back(strides[axis], layout.lengths()[axis]);
  }
  return axes;
}

// Its elements fill their memory, each once.
bool is_packed(const shape& layout) {
  auto axes = strided_axes(layout);
  std::ranges::sort(axes);
  size_t covered = 1;
  for (const auto& [stride, length] : axes) {
    if (stride != covered) return false;
    covered *= length;
  }
  return true;
}

bool repeats(const std::pair<size_t, size_t>& axis) { return axis.first == 0; }

bool is_transposed(const shape& layout) {
  auto axes = strided_axes(layout);
  std::erase_if(axes, repeats);
  return !std::ranges::is_sorted(axes, std::greater(), &std::pair<size_t, size_t>::first);
}

// One element, however often it is repeated.
bool is_scalar(const shape& layout) {
  if (layout.standard()) return layout.ndim() == 0 && !layout.dynamic();
  return std::ranges::all_of(strided_axes(layout), repeats);
}

argument import_array(const nb::ndarray<nb::ro>& array) {
  Sizes lengths;
  Sizes strides;
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    if (array.stride(axis) < 0 && array.shape(axis) > 1) throw input_error("strides must not be negative");
    lengths.push_back(array.shape(axis));
    strides.push_back(array.stride(axis));
  }
  const auto type =
      find_type([&](const ElementType& t) { return t.dlpack() == array.dtype(); }, "the array's dtype");
  const int kind = array.device_type();
  const bool host = kind == nb::device::cpu::value || kind == nb::device::cuda_host::value ||
                    kind == nb::device::rocm_host::value;
  return {shape(type, lengths, strides), array.data(), host ? memory::host : memory::device,
          std::make_shared<nb::ndarray<nb::ro>>(array)};
}

template <class... Framework>
nb::ndarray<Framework...> export_array(const argument& value, nb::dlpack::dtype dtype, int device_type,
                                       int device_id) {
  const shape& layout = value.get_shape();
  const Sizes unsigned_strides = layout.strides();
  const std::vector<int64_t> strides(unsigned_strides.begin(), unsigned_strides.end());
  return nb::ndarray<Framework...>(value.data(), layout.ndim(), layout.lengths().data(), nb::find(value),
                                   strides.data(), dtype, device_type, device_id);
}

// The start of DLPack's DLManagedTensorVersioned, whose flags nanobind keeps to itself.
struct VersionedTensor {
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kCopied = 2;

  // Null for a capsule with no version.
  static VersionedTensor* in(nb::handle capsule) {
    constexpr const char* kName = "dltensor_versioned";
    if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
    return static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  }

  std::array<uint32_t, 2> version;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
};

bool is_read_only(nb::handle capsule) {
  const VersionedTensor* tensor = VersionedTensor::in(capsule);
  return tensor != nullptr && (tensor->flags & VersionedTensor::kReadOnly) != 0;
}

nb::object export_capsule(const argument& value, std::pair<int, int> device, nb::handle max_version,
                          bool read_only, bool copied) {
  const nb::object array = nb::cast(export_array<nb::array_api>(
      value, kTypes[value.get_shape().type()].dlpack(), device.first, device.second));
  const nb::object capsule = array.attr("__dlpack__")("max_version"_a = max_version);
  if (VersionedTensor* tensor = VersionedTensor::in(capsule))
    tensor->flags = (read_only ? VersionedTensor::kReadOnly : 0) | (copied ? VersionedTensor::kCopied : 0);
  return capsule;
}

nb::object export_view(const argument& value, bool read_only) {
  // NumPy has no bf16, and gets its bits.
  const dynagraph_shape_datatype_t type = value.get_shape().type();
  const nb::dlpack::dtype seen =
      kTypes[type == dynagraph_shape_bf16_type ? dynagraph_shape_uint16_type : type].dlpack();
  return read_only ? nb::cast(export_array<nb::numpy, nb::ro>(value, seen, nb::device::cpu::value, 0))
                   : nb::cast(export_array<nb::numpy>(value, seen, nb::device::cpu::value, 0));
}

std::vector<port> ports_of(const shapes& list) {
  std::vector<port> ports;
  for (size_t i = 0; i < list.size(); ++i) ports.push_back({list.names()[i], list[i]});
  return ports;
}

using Inputs = std::vector<std::pair<std::string, argument>>;

program_parameters parameters_of(const Inputs& inputs) {
  program_parameters parameters;
  for (const auto& [name, value] : inputs) parameters.add(name, value);
  return parameters;
}

std::optional<memory> memory_if(std::optional<bool> device) {
  return device ? std::optional(*device ? memory::device : memory::host) : std::nullopt;
}

bool is_dense(const nb::ndarray<nb::ro>& array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0; stride *= static_cast<int64_t>(array.shape(axis))) {
    if (array.shape(axis) != 1 && array.stride(axis) != stride) return false;
  }
  return true;
}

// A whole run on NumPy's arrays, with no Python in between: a small model would take less time than that.
// Empty, with nothing run, unless all are dense arrays of types that we have.
std::optional<nb::list> eval_arrays(const program& model, const nb::dict& feed, nb::handle array_type) {
  program_parameters inputs;
  for (const auto [key, given] : feed) {
    std::string name;
    nb::ndarray<nb::ro> array;
    if (!given.type().is(array_type) || !nb::try_cast(key, name) || !nb::try_cast(given, array, false) ||
        !is_dense(array) || std::ranges::count(kTypes, array.dtype(), &ElementType::dlpack) == 0)
      return std::nullopt;
    inputs.add(name, import_array(array));
  }
  nb::list arrays;
  for (const argument& result : stoppable([&] { return model.eval(inputs, memory::host); })) {
    const nb::object owner = nb::cast(result, nb::rv_policy::copy);
    arrays.append(export_view(nb::cast<const argument&>(owner), false));
  }
  return arrays;
}

void bind_errors(nb::module_& m) {
  const nb::exception<error> base(m, "Error", PyExc_RuntimeError);
  const nb::exception<model_error> model(m, "ModelError", base);
  const nb::exception<input_error> input(m, "InputError", base);
  const nb::exception<run_error> run(m, "RunError", base);
  const nb::exception<device_error> device(m, "DeviceError", base);
  const nb::exception<internal_error> internal(m, "InternalError", base);
  const nb::exception<stopped_error> stopped(m, "StoppedError", base);
}

void bind_shape(nb::module_& m) {
  nb::class_<shape> bound(m, "shape");
  nb::enum_<dynagraph_shape_datatype_t> types(bound, "type_t", nb::is_arithmetic());
  for (size_t i = 0; i < kTypes.size(); ++i)
    types.value(kTypes[i].name, static_cast<dynagraph_shape_datatype_t>(i));
  // The struct has no room for optimals, so the Python object holds them.
  const auto keep_optimals = [](nb::handle self, const optimals& sizes) { self.attr("_optimals") = sizes; };
  nb::class_<dynamic_dimension>(bound, "dynamic_dimension", nb::dynamic_attr())
      .def("__init__", [](dynamic_dimension* self) { new (self) dynamic_dimension(0, 0); })
      .def(
          "__init__",
          [=](nb::pointer_and_handle<dynamic_dimension> self, size_t least, size_t most,
              const optimals& sizes) {
            new (self.p) dynamic_dimension(least, most);
            keep_optimals(self.h, sizes);
          },
          "min"_a, "max"_a, "optimals"_a = optimals())
      .def_prop_rw(
          "optimals", [](nb::handle self) { return nb::getattr(self, "_optimals", nb::set()); },
          keep_optimals)
      .def_rw("min", &dynamic_dimension::min)
      .def_rw("max", &dynamic_dimension::max)
      .def_ro("name", &dynamic_dimension::name)
      .def("is_fixed", &dynamic_dimension::is_fixed);
  bound
      .def(
          "__init__",
          [](shape* self, const TypeOrName& type, const Sizes& lens, const std::optional<Sizes>& strides,
             const std::optional<dynamic_dimensions>& dyn_dims) {
            new (self) shape(make_shape(type_of(type), lens, strides, dyn_dims));
          },
          "type"_a = "float_type", "lens"_a = Sizes(), "strides"_a = nb::none(), "dyn_dims"_a = nb::none())
      .def("type_string", [](const shape& self) { return kTypes[self.type()].name; })
      .def("type", &shape::type)
      .def("type_size", [](const shape& self) { return kTypes[self.type()].bits / 8; })
      .def("lens", &shape::lengths)
      .def("strides", &shape::strides)
      .def("ndim", &shape::ndim)
      .def("elements", &shape::elements)
      .def("bytes", &shape::bytes)
      .def("standard", &shape::standard)
      .def("packed", is_packed)
      .def("transposed", is_transposed)
      .def("broadcasted", [](const shape& self) { return std::ranges::any_of(strided_axes(self), repeats); })
      .def("scalar", is_scalar)
      .def("dynamic", &shape::dynamic)
      .def("dyn_dims", &shape::dyn_dims)
      .def(
          "__eq__", [](const shape& a, const shape& b) { return a == b; }, nb::is_operator())
      .def("__repr__", [](const shape& self) { return dg::cat(self); });
}

void bind_argument(nb::module_& m) {
  nb::class_<argument>(m, "argument")
      .def_static("from_array", import_array, "array"_a.noconvert())
      .def_static(
          "from_pointer",
          [](const shape& layout, uintptr_t address, std::optional<bool> on_device) {
            const auto* data = reinterpret_cast<const void*>(address);
            return on_device ? argument(layout, data, *memory_if(on_device)) : argument(layout, data);
          },
          "shape"_a, "address"_a, "on_device"_a.none())
      .def_static("zeros", [](const shape& layout) { return argument(layout); })
      .def_static("generate", &argument::generate)
      .def_static("load", &argument::load_argument, WithoutGil())
      .def("save", &argument::save_argument, WithoutGil())
      .def("equals", [](const argument& a, const argument& b) { return a == b; })
      .def_static("sequence", &argument::sequence)
      .def_static("none", &argument::none)
      .def("is_sequence", &argument::is_sequence)
      .def("is_none", &argument::is_none)
      .def("get_sub_objects", &argument::get_sub_objects, nb::rv_policy::copy)
      .def("get_shape", &argument::get_shape, nb::rv_policy::copy)
      .def("data_ptr", [](const argument& self) { return reinterpret_cast<uintptr_t>(self.data()); })
      .def("on_device", [](const argument& self) { return self.location() == memory::device; })
      .def("capsule", export_capsule, "device"_a, "max_version"_a.none(), "read_only"_a, "copied"_a)
      .def("view", export_view, "read_only"_a = false);
  m.def("is_read_only", is_read_only);

  nb::class_<arguments>(m, "arguments")
      .def(
          "wait", [](const arguments& self) { return std::vector<argument>(self.begin(), self.end()); },
          WithoutGil());

  nb::class_<target>(m, "target")
      .def(nb::init<const std::string&>(), WithoutGil())
      .def_prop_ro("backend", &target::backend)
      .def_prop_ro("ordinal", &target::ordinal)
      .def("synchronize", &target::synchronize, WithoutGil())
      .def("__repr__", &target::description);
  m.def("gpu_sync", gpu_sync, WithoutGil());
  m.def("to_device", &target::to_device, WithoutGil());
  m.def("to_host", &target::to_host, WithoutGil());
  m.def("copy", &target::copy, WithoutGil());
}

void bind_options(nb::module_& m) {
  nb::class_<onnx_options>(m, "onnx_options")
      .def(nb::init<>())
      .def("set_dyn_input_parameter_shape", &onnx_options::set_dyn_input_parameter_shape)
      .def("set_dim_param", &onnx_options::set_dim_param)
      .def("set_default_dyn_dim_value", &onnx_options::set_default_dyn_dim_value)
      .def("set_input_optimals", &onnx_options::set_input_optimals)
      .def("set_dim_param_optimals", &onnx_options::set_dim_param_optimals)
      .def("set_default_optimals", &onnx_options::set_default_optimals)
      .def("set_switch", &onnx_options::set_switch)
      .def("set_external_data_path", &onnx_options::set_external_data_path)
      .def("set_initializer", &onnx_options::set_initializer);
  nb::class_<compile_options>(m, "compile_options")
      .def(nb::init<>())
      .def("set_offload_copy", &compile_options::set_offload_copy)
      .def("set_exhaustive_tune_flag", &compile_options::set_exhaustive_tune_flag)
      .def("set_fast_math", &compile_options::set_fast_math)
      .def("set_switch", &compile_options::set_switch)
      .def("set_tf32", &compile_options::set_tf32)
      .def("set_threads", &compile_options::set_threads);
}

void bind_program(nb::module_& m) {
  nb::class_<model_metadata>(m, "model_metadata")
      .def_ro("producer_name", &model_metadata::producer_name)
      .def_ro("graph_name", &model_metadata::graph_name)
      .def_ro("domain", &model_metadata::domain)
      .def_ro("description", &model_metadata::description)
      .def_ro("version", &model_metadata::version)
      .def_ro("custom_metadata_map", &model_metadata::properties);
  nb::class_<port>(m, "port")
      .def_ro("name", &port::name)
      .def_ro("layout", &port::layout)
      .def_ro("is_sequence", &port::is_sequence)
      .def_ro("is_optional", &port::is_optional);
  nb::class_<run_statistics>(m, "run_statistics")
      .def_ro("kernel_launches", &run_statistics::kernel_launches)
      .def_ro("host_syncs", &run_statistics::host_syncs)
      .def_ro("stages", &run_statistics::stages)
      .def_ro("device_bytes", &run_statistics::device_bytes);
  nb::class_<program>(m, "program")
      .def("compile",
           [](program& self, const target& where, const compile_options& options) {
             run_stoppably([&] { self.compile(where, options); });
           })
      .def("is_compiled", &program::is_compiled)
      .def("get_target", &program::get_target)
      .def("get_metadata", &program::get_metadata)
      .def("inputs", &program::get_input_ports)
      .def("outputs", &program::get_output_ports)
      .def("overridable", [](const program& self) { return ports_of(self.get_overridable_initializers()); })
      .def("initializers", [](const program& self) { return ports_of(self.get_initializers()); })
      .def(
          "eval",
          [](const program& self, const Inputs& inputs, const Inputs& outputs,
             std::optional<bool> device_results) {
            return stoppable([&] {
              return self.eval_into(parameters_of(inputs), parameters_of(outputs), memory_if(device_results));
            });
          },
          "inputs"_a, "outputs"_a, "device_results"_a.none())
      .def(
          "run_async",
          [](const program& self, const Inputs& inputs, const Inputs& outputs, uintptr_t stream,
             std::optional<bool> device_results) {
            return stoppable([&] {
              return self.run_async_into(parameters_of(inputs), parameters_of(outputs),
                                         reinterpret_cast<void*>(stream), memory_if(device_results));
            });
          },
          "inputs"_a, "outputs"_a, "stream"_a, "device_results"_a.none())
      .def("eval_arrays", eval_arrays)
      .def("profile",
           [](const program& self, const Inputs& inputs) {
             return stoppable([&] { return self.profile(parameters_of(inputs)); });
           })
      .def("__str__", [](const program& self) { return dg::cat(self); });
}

void bind_functions(nb::module_& m) {
  m.def("parse_onnx", [](const std::string& path, const onnx_options& options) {
    return stoppable([&] { return parse_onnx(path, options); });
  });
  m.def("parse_onnx_buffer", [](const nb::bytes& bytes, const onnx_options& options) {
    const std::string_view view(bytes.c_str(), bytes.size());
    return stoppable([&] { return parse_onnx_buffer(view, options); });
  });
  m.def("save", save, WithoutGil());
  m.def("save_buffer", [](const program& model) {
    const std::string bytes = stoppable([&] { return save_buffer(model); });
    return nb::bytes(bytes.data(), bytes.size());
  });
  m.def(
      "load",
      [](const std::string& path, const std::optional<target>& where) {
        return stoppable([&] { return load(path, where); });
      },
      "path"_a, "target"_a.none());
  m.def(
      "load_buffer",
      [](const nb::bytes& bytes, const std::optional<target>& where) {
        const std::string_view view(bytes.c_str(), bytes.size());
        return stoppable([&] { return load_buffer(view, where); });
      },
      "bytes"_a, "target"_a.none());
  m.def("quantize_fp16", quantize_fp16);
  m.def("quantize_bf16", quantize_bf16);
  m.def("quantize_int8",
        [](const program& model, const target& where, const std::vector<Inputs>& data,
           const std::vector<std::string>& op_names, const std::vector<std::string>& keep_fp32) {
          quantize_int8_options options;
          for (const Inputs& inputs : data) options.add_calibration_data(parameters_of(inputs));
          for (const std::string& name : op_names) options.add_op_name(name);
          run_stoppably([&] { quantize_int8(model, where, options, keep_fp32); });
        });
  m.def("quantize_fp8", [](const program& model, const target& where, const std::vector<Inputs>& data,
                           const std::vector<std::string>& keep_fp32) {
    quantize_fp8_options options;
    for (const Inputs& inputs : data) options.add_calibration_data(parameters_of(inputs));
    run_stoppably([&] { quantize_fp8(model, where, options, keep_fp32); });
  });
  m.def("get_onnx_operators", get_onnx_operators);
  m.def("version", version);
  m.def("exchange_stop_condition", exchange_stop_condition, "condition"_a.none());
}

}  // namespace
}  // namespace dynagraph

NB_MODULE(_core, m) {
  // Objects that a script keeps until it exits are no leak.
  nanobind::set_leak_warnings(false);
  dynagraph::bind_errors(m);
  dynagraph::bind_shape(m);
  dynagraph::bind_argument(m);
  dynagraph::bind_options(m);
  dynagraph::bind_program(m);
  dynagraph::bind_functions(m);
}
