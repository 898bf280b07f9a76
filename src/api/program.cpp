#include <iostream>

#include "api/access.hpp"
#include "base/error.hpp"
#include "base/file.hpp"
#include "base/protected_files.hpp"
#include "engine/saved_program.hpp"
#include "engine/version.hpp"

namespace dynagraph {
namespace {

using detail::access;

shapes shapes_of(const std::vector<dg::Port>& ports) {
  shapes all;
  for (const dg::Port& port : ports) all.add(port.name, access::make_shape(port));
  return all;
}

std::vector<port> ports_of(const std::vector<dg::Port>& ports) {
  std::vector<port> all;
  for (const dg::Port& one : ports)
    all.push_back({one.name, access::make_shape(one), one.container.sequence, one.container.optional});
  return all;
}

dg::Call prepare(const dg::Program& model, const program_parameters& inputs) {
  return model.prepare(values_of(inputs, model.signature(), model.target()));
}

arguments start(const program& handle, const program_parameters& inputs, std::optional<void*> stream,
                std::optional<memory> results) {
  return with_public_errors([&] {
    const dg::Program& model = inner(handle);
    const dg::RunOptions options = {.results = results ? memory_of(*results) : model.recipe().results,
                                    .stream = stream};
    return access::make_arguments({access::state(handle), &model}, prepare(model, inputs).start(options));
  });
}

template <class Read>
program parse(const onnx_options& options, const Read& read) {
  return with_public_errors([&] {
    const auto& [import, data_folder, initializers, own_switches] = *access::state(options);
    const dg::Switches switches = dg::current_switches(own_switches);
    const dg::SwitchScope scope(switches);
    std::shared_ptr<const dg::onnx::Model> model = read(data_folder);
    if (!initializers.empty()) model = dg::onnx::with_initializers(*model, initializers);
    return access::make_program(
        dg::Program({.model = std::move(model), .import = import, .switches = own_switches}));
  });
}

}  // namespace

dg::Program& inner(const program& handle) {
  if (!access::state(handle)) throw input_error("the program is empty; get one from parse_onnx or load");
  return access::state(handle)->program;
}

dg::PortValues values_of(const program_parameters& inputs, const dg::Signature& signature,
                         const dg::ChosenTarget& target) {
  dg::PortValues values(signature.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t position = signature.input_position(inputs.names()[i]);
    if (position >= values.size()) values.resize(position + 1);
    values[position] = access::make_value(inputs[i], &target);
  }
  return values;
}

program access::make_program(dg::Program inner) {
  program handle;
  handle.state_ = std::make_shared<program::state>(program::state{std::move(inner)});
  return handle;
}

void program::compile(const target& where, const compile_options& options) {
  const auto& chosen = *access::state(options);
  with_public_errors([&] { inner(*this).compile(*access::state(where), chosen.compile, chosen.results); });
}

bool program::is_compiled() const { return state_ && state_->program.is_compiled(); }

target program::get_target() const {
  return with_public_errors([&] { return access::make_target(inner(*this).target()); });
}

program_parameter_shapes program::get_parameter_shapes() const {
  return shapes_of(inner(*this).signature().inputs);
}

shapes program::get_output_shapes() const { return shapes_of(inner(*this).signature().outputs); }

std::vector<port> program::get_input_ports() const { return ports_of(inner(*this).signature().inputs); }
std::vector<port> program::get_output_ports() const { return ports_of(inner(*this).signature().outputs); }

shapes program::get_overridable_initializers() const { return shapes_of(inner(*this).signature().defaulted); }

shapes program::get_initializers() const {
  std::vector<dg::Port> ports;
  for (const dg::onnx::ValueInfo& initializer : dg::onnx::initializers_of(*inner(*this).recipe().model))
    ports.push_back(dg::declared_input(initializer, {}));
  return shapes_of(ports);
}

model_metadata program::get_metadata() const {
  const dg::onnx::ModelInfo& info = dg::onnx::info(*inner(*this).recipe().model);
  return {info.producer, info.graph_name, info.domain, info.description, info.version, info.metadata};
}

arguments program::eval(const program_parameters& inputs, std::optional<memory> results) const {
  arguments outputs = start(*this, inputs, std::nullopt, results);
  outputs.wait();
  return outputs;
}

arguments program::run_async(const program_parameters& inputs, void* stream,
                             std::optional<memory> results) const {
  return start(*this, inputs, stream, results);
}

run_statistics program::profile(const program_parameters& inputs) const {
  return with_public_errors([&] {
    const dg::Program& model = inner(*this);
    dg::RunStats stats;
    prepare(model, inputs).start({.results = model.recipe().results}).finish(&stats);
    return run_statistics{static_cast<size_t>(stats.kernel_launches), static_cast<size_t>(stats.host_syncs),
                          static_cast<size_t>(stats.stages), stats.device_bytes};
  });
}

void program::print() const { std::cout << *this; }

std::ostream& operator<<(std::ostream& out, const program& printed) {
  return out << with_public_errors([&] { return inner(printed).text(); });
}

program parse_onnx(const std::string& path, const onnx_options& options) {
  return parse(options,
               [&](const std::string& data_folder) { return dg::onnx::load_model(path, data_folder); });
}

program parse_onnx_buffer(const void* data, size_t size, const onnx_options& options) {
  return parse(options, [&](const std::string& data_folder) {
    return dg::onnx::parse_model({static_cast<const char*>(data), size}, data_folder);
  });
}

void save(const program& model, const std::string& path) {
  with_public_errors([&] {
    dg::refuse_overwrite(path, dg::onnx::info(*inner(model).recipe().model).files);
    dg::write_file(path, save_buffer(model));
  });
}

std::string save_buffer(const program& model) {
  return with_public_errors([&] { return dg::save_program(inner(model)); });
}

program load(const std::string& path, const std::optional<target>& where) {
  return load_buffer(with_public_errors([&] { return dg::read_file(path); }), where);
}

program load_buffer(std::string_view bytes, const std::optional<target>& where) {
  return with_public_errors([&] {
    std::optional<dg::ChosenTarget> chosen;
    if (where) chosen = *access::state(*where);
    return access::make_program(dg::load_program(bytes, chosen));
  });
}

std::vector<std::string> get_onnx_operators() { return dg::onnx::supported_operators(); }

std::string version() { return dg::version(); }

}  // namespace dynagraph
