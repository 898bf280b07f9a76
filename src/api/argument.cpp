#include <cstring>

#include "api/access.hpp"
#include "base/error.hpp"
#include "engine/generated_inputs.hpp"
#include "onnx/tensor_file.hpp"
#include "runtime/bool_inputs.hpp"

namespace dynagraph {
namespace {

using detail::access;

// An argument that is no tensor keeps its contents as the deleter of its owner, since the layout of the class
// is fixed.
struct Contents {
  void operator()(void* /*nothing*/) const {}

  std::optional<std::vector<argument>> sequence;
};

argument holding(Contents contents) {
  const bool has_type = contents.sequence && !contents.sequence->empty();
  const shape empty(has_type ? contents.sequence->front().get_shape().type() : dynagraph_shape_float_type,
                    {0});
  return {empty, nullptr, memory::host, std::shared_ptr<void>(nullptr, std::move(contents))};
}

shape static_shape(const shape& layout) {
  return layout.dynamic() ? shape(layout.type(), layout.lengths()) : layout;
}

// Elements that fill the whole span of a shape, whatever its strides.
template <class Make>
argument filled(const shape& layout, const Make& make) {
  return with_public_errors([&] {
    const dg::DType dtype = dtype_of(layout.type());
    const dg::Tensor span =
        make(dtype, dg::Extents{static_cast<int64_t>(layout.bytes() / dg::size_of(dtype))});
    return argument(layout, span.data(), memory::host, span.owner());
  });
}

void require_host(const argument& value) {
  if (value.location() == memory::device)
    throw input_error("the argument is in device memory; call target::to_host first");
}

dg::Tensor host_tensor(const argument& value) {
  require_host(value);
  return dg::normalized_bools(access::make_tensor(value, nullptr));
}

bool equal_tensors(const dg::Tensor& a, const dg::Tensor& b) {
  if (!dg::is_float(a.dtype())) return dg::identical(a, b);
  return a.dtype() == b.dtype() && a.extents() == b.extents() && a.floats() == b.floats();
}

}  // namespace

argument::argument(const shape& layout) : argument(filled(layout, dg::Tensor::zeros)) {}

argument::argument(const shape& layout, const void* data)
    : shape_(static_shape(layout)), data_(static_cast<char*>(const_cast<void*>(data))) {
  if (data == nullptr && layout.elements() > 0)
    throw input_error(dg::cat("a null pointer cannot hold ", layout));
}

argument::argument(const shape& layout, const void* data, memory where, std::shared_ptr<void> owner)
    : argument(layout, data) {
  where_ = where;
  owner_ = std::move(owner);
}

argument argument::generate(const shape& layout, size_t seed) {
  return filled(
      layout, [&](dg::DType dtype, const dg::Extents& span) { return dg::random_tensor(dtype, span, seed); });
}

void argument::save_argument(const argument& value, const std::string& path) {
  with_public_errors([&] { dg::onnx::write_pb(path, {"", host_tensor(value)}); });
}

argument argument::load_argument(const std::string& path) {
  return with_public_errors([&] { return access::make_argument(dg::onnx::read_tensor_file(path).tensor); });
}

bool operator==(const argument& a, const argument& b) {
  if (a.is_none() || b.is_none()) return a.is_none() && b.is_none();
  if (a.is_sequence() || b.is_sequence())
    return a.is_sequence() && b.is_sequence() && a.get_sub_objects() == b.get_sub_objects();
  return with_public_errors([&] { return equal_tensors(host_tensor(a), host_tensor(b)); });
}

argument argument::sequence(std::vector<argument> tensors) { return holding({std::move(tensors)}); }
argument argument::none() { return holding({}); }

bool argument::is_sequence() const {
  const Contents* contents = std::get_deleter<Contents>(owner_);
  return contents != nullptr && contents->sequence;
}

bool argument::is_none() const { return std::get_deleter<Contents>(owner_) != nullptr && !is_sequence(); }

const std::vector<argument>& argument::get_sub_objects() const {
  if (!is_sequence()) throw input_error("the argument is not a sequence");
  return *std::get_deleter<Contents>(owner_)->sequence;
}

argument argument::checked_dense(size_t element_size, bool floating) const {
  require_host(*this);
  const dg::DType dtype = dtype_of(shape_.type());
  // C++17 has no half types, so any type of their size may stand for them.
  if (element_size != dg::size_of(dtype) || (!dg::is_half(dtype) && floating != dg::is_float(dtype))) {
    throw input_error(dg::cat("as_vector was given another type than that of ", shape_));
  }
  return with_public_errors([&] { return access::make_argument(access::make_tensor(*this, nullptr)); });
}

argument access::make_argument(const dg::Tensor& tensor) {
  const shape layout(static_cast<dynagraph_shape_datatype_t>(tensor.dtype()),
                     std::vector<size_t>(tensor.extents().begin(), tensor.extents().end()));
  return {layout, tensor.data(), tensor.memory() == dg::Memory::kHost ? memory::host : memory::device,
          tensor.owner()};
}

dg::Tensor access::make_tensor(const argument& value, const dg::ChosenTarget* target) {
  if (std::get_deleter<Contents>(value.owner_) != nullptr) {
    throw dg::InputError() << "a tensor is needed, but the argument is "
                           << (value.is_none() ? "an empty optional" : "a sequence");
  }
  const shape& layout = value.shape_;
  const dg::DType dtype = dtype_of(layout.type());
  const size_t size = dg::size_of(dtype);
  const bool on_device =
      value.where_ ? value.where_ == memory::device : target && target->holds && target->holds(value.data_);
  if (layout.standard() && reinterpret_cast<uintptr_t>(value.data_) % size == 0) {
    return {dtype, extents_of(layout), value.data_, on_device ? dg::Memory::kDevice : dg::Memory::kHost,
            value.owner_};
  }
  if (on_device)
    throw dg::InputError() << "device memory must be dense, row-major and aligned, unlike this " << layout;
  dg::Tensor dense(dtype, extents_of(layout));
  for (int64_t i = 0; i < dense.count(); ++i)
    std::memcpy(dense.data() + (i * size), value.data_ + (layout.index(i) * size), size);
  return dense;
}

argument access::from_value(const dg::PortValue& value) {
  if (dg::is_absent(value)) return argument::none();
  if (const auto* tensor = std::get_if<dg::Tensor>(&value)) return make_argument(*tensor);
  std::vector<argument> tensors;
  for (const dg::Tensor& tensor : std::get<dg::Sequence>(value)) tensors.push_back(make_argument(tensor));
  return argument::sequence(std::move(tensors));
}

dg::PortValue access::make_value(const argument& value, const dg::ChosenTarget* target) {
  if (value.is_none()) return {};
  if (!value.is_sequence()) return make_tensor(value, target);
  dg::Sequence tensors;
  for (const argument& tensor : value.get_sub_objects()) tensors.push_back(make_tensor(tensor, target));
  return tensors;
}

arguments::arguments() : state_(std::make_shared<state>()) {}

arguments access::make_arguments(std::shared_ptr<const dg::Program> program, dg::Run run) {
  auto pending = std::make_shared<arguments::state>();
  pending->program = std::move(program);
  pending->run.emplace(std::move(run));
  return arguments(std::move(pending));
}

const named_list<argument>& arguments::outputs() const {
  state& run = *state_;
  std::call_once(run.waited, [&] {
    if (!run.run) return;
    try {
      const std::vector<dg::Port>& ports = run.program->signature().outputs;
      const dg::PortValues results =
          with_public_errors([&] { return dg::output_values(ports, run.run->finish()); });
      for (size_t i = 0; i < results.size(); ++i)
        run.outputs.add(ports[i].name, access::from_value(results[i]));
    } catch (...) {
      run.failure = std::current_exception();
    }
    run.run.reset();
    run.program.reset();
  });
  if (run.failure) std::rethrow_exception(run.failure);
  return run.outputs;
}

}  // namespace dynagraph
