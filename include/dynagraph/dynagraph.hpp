#pragma once

// The whole C++ API. It is C++17, and uses MIGraphX's names where it has the same things. See docs/cpp.md.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "datatype.h"

// NOLINTBEGIN(readability-identifier-naming)
namespace dynagraph::detail {
struct access;
}  // namespace dynagraph::detail

#pragma GCC visibility push(default)

namespace dynagraph {

// Every failure is one of the kinds below, and what() gives its cause.
class error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};
// The model is invalid or unsupported.
class model_error : public error {
 public:
  using error::error;
};
// A file, an option or an input is wrong.
class input_error : public error {
 public:
  using error::error;
};
// A check failed on the data of one run, such as an index out of range. The program stays usable.
class run_error : public error {
 public:
  using error::error;
};
// A GPU, its driver or its compiler is missing or has failed.
class device_error : public error {
 public:
  using error::error;
};
// A fault in dynagraph itself.
class internal_error : public error {
 public:
  using error::error;
};

// A stop_scope has ended the call. The program is as it was before.
class stopped_error : public error {
 public:
  using error::error;
};

// While it lives, parsing, loading, compiling and running on this thread call `requested` every 50 ms, on
// this thread, and throw stopped_error once it has returned true. Of nested scopes the innermost counts.
class stop_scope {
 public:
  explicit stop_scope(std::function<bool()> requested);
  stop_scope(const stop_scope&) = delete;
  stop_scope& operator=(const stop_scope&) = delete;
  ~stop_scope();

 private:
  std::shared_ptr<void> state_;
};

enum class memory { host, device };

// The sizes that are expected. One compile serves every size, with kernels chosen for the largest of these.
// A dynamic_dimension does not keep them; give them to onnx_options.
using optimals = std::set<std::size_t>;

// The sizes that a dimension may take, both ends included.
struct dynamic_dimension {
  // The `max` of an input dimension that nothing has limited. A larger one may be set, up to 2^47.
  static constexpr std::size_t unlimited = std::numeric_limits<std::int32_t>::max();

  dynamic_dimension(std::size_t least, std::size_t most, const optimals& /*unused*/ = {})
      : min(least), max(most) {}
  bool is_fixed() const { return min == max; }

  std::size_t min;
  std::size_t max;
  std::string name;  // the model's name for it, if there is one
};
// Their names do not count.
inline bool operator==(const dynamic_dimension& a, const dynamic_dimension& b) {
  return a.min == b.min && a.max == b.max;
}
inline bool operator!=(const dynamic_dimension& a, const dynamic_dimension& b) { return !(a == b); }
using dynamic_dimensions = std::vector<dynamic_dimension>;

// An element type with lengths and strides, in elements. That of a program's input or output may be dynamic;
// that of an argument never is.
class shape {
 public:
  // A scalar.
  explicit shape(dynagraph_shape_datatype_t type = dynagraph_shape_float_type);
  shape(dynagraph_shape_datatype_t type, std::initializer_list<std::size_t> lengths);
  shape(dynagraph_shape_datatype_t type, std::vector<std::size_t> lengths);
  shape(dynagraph_shape_datatype_t type, std::vector<std::size_t> lengths, std::vector<std::size_t> strides);
  shape(dynagraph_shape_datatype_t type, dynamic_dimensions dimensions);

  dynagraph_shape_datatype_t type() const { return type_; }
  // A dynamic dimension counts here, and in all that follows from it, as its allowed size nearest to 1.
  const std::vector<std::size_t>& lengths() const { return lengths_; }
  std::vector<std::size_t> strides() const;
  std::size_t ndim() const { return lengths_.size(); }
  std::size_t elements() const;
  // From the first element to the end of the last.
  std::size_t bytes() const;
  // Whether it is dense and row-major.
  bool standard() const;
  // The offset of the element with that row-major number.
  std::size_t index(std::size_t element) const;

  // With no dimensions, this means that even the rank is known only at run time.
  bool dynamic() const { return dimensions_.has_value(); }
  dynamic_dimensions dyn_dims() const;

 private:
  friend struct detail::access;

  dynagraph_shape_datatype_t type_;
  std::vector<std::size_t> lengths_;
  std::vector<std::size_t> strides_;  // empty if standard
  std::optional<dynamic_dimensions> dimensions_;
};

bool operator==(const shape& a, const shape& b);
inline bool operator!=(const shape& a, const shape& b) { return !(a == b); }
std::ostream& operator<<(std::ostream& out, const shape& printed);

// A tensor in host or device memory. Copies share the elements.
class argument {
 public:
  // Host memory, filled with zeros.
  explicit argument(const shape& layout = shape());
  // Borrows `data`, which must outlive the runs that read it. A GPU program asks its driver where it points.
  argument(const shape& layout, const void* data);
  // Uses `data` where it lies, and keeps `owner` for as long as it does. Device memory must be standard.
  argument(const shape& layout, const void* data, memory where, std::shared_ptr<void> owner = nullptr);

  // Floats in [-1, 1), and integers 0 or 1.
  static argument generate(const shape& layout, std::size_t seed = 0);

  // Writes a tensor in host memory as an ONNX TensorProto, and reads that or NumPy's .npy.
  static void save_argument(const argument& value, const std::string& path);
  static argument load_argument(const std::string& path);

  // An ONNX sequence of those tensors, and an empty optional, which as an input is one that is left out.
  // Neither has elements of its own.
  static argument sequence(std::vector<argument> tensors);
  static argument none();
  bool is_sequence() const;
  bool is_none() const;
  // The tensors of a sequence.
  const std::vector<argument>& get_sub_objects() const;

  const shape& get_shape() const { return shape_; }
  char* data() const { return data_; }
  // Host, unless it is known to be device memory.
  memory location() const { return where_.value_or(memory::host); }

  // The elements in row-major order. It must be in host memory, and T must be its element type.
  template <class T>
  std::vector<T> as_vector() const {
    const argument dense = checked_dense(sizeof(T), std::numeric_limits<T>::is_iec559);
    const T* first = reinterpret_cast<const T*>(dense.data());
    return std::vector<T>(first, first + shape_.elements());
  }

 private:
  friend struct detail::access;
  argument checked_dense(std::size_t element_size, bool floating) const;

  shape shape_;
  char* data_;
  std::optional<memory> where_;
  std::shared_ptr<void> owner_;
};

// Whether types, lengths and values agree, whatever the strides. Both must be in host memory.
bool operator==(const argument& a, const argument& b);
inline bool operator!=(const argument& a, const argument& b) { return !(a == b); }

// Items in order, each with a name. A position or a name that it lacks is an input_error.
template <class T>
class named_list {
 public:
  named_list() = default;
  named_list(std::initializer_list<std::pair<std::string, T>> items) {
    for (const auto& [name, item] : items) add(name, item);
  }

  void add(std::string name, T item) {
    names_.push_back(std::move(name));
    items_.push_back(std::move(item));
  }

  const std::vector<std::string>& names() const { return names_; }
  std::size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  const T& front() const { return (*this)[0]; }
  const T& operator[](std::size_t position) const {
    if (position < size()) return items_[position];
    throw input_error("there is no item " + std::to_string(position) + " among " + std::to_string(size()));
  }
  const T& operator[](const std::string& name) const {
    for (std::size_t i = size(); i-- > 0;) {
      if (names_[i] == name) return items_[i];
    }
    throw input_error("there is no item named '" + name + "'");
  }

 private:
  std::vector<std::string> names_;
  std::vector<T> items_;
};

using shapes = named_list<shape>;
using program_parameter_shapes = named_list<shape>;
// The inputs of a run, in any order. Of two with the same name the later one counts.
using program_parameters = named_list<argument>;

// The outputs of a run, with their true shapes. No later run changes them. After `run_async`, the first use
// of any member waits for the run; if that has failed, each use throws its error. The last copy's destructor
// waits too.
class arguments {
 public:
  arguments();

  void wait() const { outputs(); }
  const std::vector<std::string>& names() const { return outputs().names(); }
  std::size_t size() const { return outputs().size(); }
  auto begin() const { return outputs().begin(); }
  auto end() const { return outputs().end(); }
  const argument& front() const { return outputs().front(); }
  const argument& operator[](std::size_t position) const { return outputs()[position]; }
  const argument& operator[](const std::string& name) const { return outputs()[name]; }

 private:
  friend struct detail::access;
  struct state;
  explicit arguments(std::shared_ptr<state> run) : state_(std::move(run)) {}
  const named_list<argument>& outputs() const;

  std::shared_ptr<state> state_;
};

// Where a program runs.
class target {
 public:
  // "auto" is the GPU if there is one, and otherwise the host. The others are "gpu", "gpu:1" (the second
  // GPU), "gpu:gfx90a" (which need not be present for compiling and saving), "cpu", "ref", "sim" and
  // "sim:gfx1030".
  explicit target(const std::string& name = "auto");

  // "cuda", "hip", "sim", "cpu" or "ref".
  const std::string& backend() const;
  // The number of its GPU; otherwise 0.
  int ordinal() const;
  // For people: "gpu (NVIDIA H100, sm_90)".
  std::string description() const;

  // A copy in the memory that it computes in, or on the host. One that is already there is not copied.
  // Device memory is read after the work on the default stream.
  argument to_device(const argument& value) const;
  argument to_host(const argument& value) const;
  // Fills `to`, which must be standard and of the same type and lengths, and waits. Each may be in either
  // memory.
  void copy(const argument& from, const argument& to) const;
  // Waits for all work on its GPU, on any stream and whoever queued it.
  void synchronize() const;

 private:
  friend struct detail::access;
  struct state;
  explicit target(std::shared_ptr<const state> opened) : state_(std::move(opened)) {}

  std::shared_ptr<const state> state_;
};

// Synchronizes every GPU that a target has been made for.
void gpu_sync();

// The options and `program` are handles: a copy is the same object.

// With none of these set, a symbolic dimension takes whatever size each run gives it.
class onnx_options {
 public:
  onnx_options();

  void set_input_parameter_shape(const std::string& name, const std::vector<std::size_t>& lengths);
  void set_dyn_input_parameter_shape(const std::string& name, const dynamic_dimensions& dimensions);
  // For every dimension of that name, in inputs that have no shape set.
  void set_dim_param(const std::string& name, const dynamic_dimension& sizes);
  // For every unknown dimension that is left.
  void set_default_dim_value(std::size_t size) { set_default_dyn_dim_value({size, size}); }
  void set_default_dyn_dim_value(const dynamic_dimension& sizes);
  // Each adds optimals to a range that has been set above; setting the range again drops them.
  void set_input_optimals(const std::string& name, std::size_t axis, const optimals& sizes);
  void set_dim_param_optimals(const std::string& name, const optimals& sizes);
  void set_default_optimals(const optimals& sizes);
  // The folder of weights that are stored outside the model. The default is the model's own.
  void set_external_data_path(const std::string& folder);
  // A copy of `value`, which must be in host memory, replaces that initializer. Types and lengths must agree.
  void set_initializer(const std::string& name, const argument& value);
  // As that of compile_options, but from parsing on, which is where MAX_NODES and the like count.
  void set_switch(const std::string& name, const std::string& value);

 private:
  friend struct detail::access;
  struct state;
  std::shared_ptr<state> state_;
};

class compile_options {
 public:
  compile_options();

  // Whether results go to the host, as they do by default, or stay in device memory. Inputs may be in either.
  void set_offload_copy(bool value = true);
  void set_exhaustive_tune_flag(bool value = true);
  // Lets fp32 convolutions and matrix products round their inputs to TF32.
  void set_tf32(bool value = true);
  // Of the cpu target. The default, 0, is one for each core; the most is 1024.
  void set_threads(std::size_t count);
  // After quantize_fp16 or quantize_bf16, lets erf, sigmoid, tanh and division by a constant be approximate
  // where the result is rounded to that type anyway. It is on by default.
  void set_fast_math(bool value = true);
  // For this program alone, in place of the variable DYNAGRAPH_<name>. See docs/debugging.md.
  void set_switch(const std::string& name, const std::string& value);

 private:
  friend struct detail::access;
  struct state;
  std::shared_ptr<state> state_;
};

// Each call of `add_calibration_data` gives the inputs of one run. Memory that they borrow must stay valid
// until the program has been quantised.
class quantize_int8_options {
 public:
  quantize_int8_options();

  void add_calibration_data(const program_parameters& inputs);
  // "convolution" or "dot", a matrix product. With none added, both are quantised.
  void add_op_name(const std::string& name);

 private:
  friend struct detail::access;
  struct state;
  std::shared_ptr<state> state_;
};

class quantize_fp8_options {
 public:
  quantize_fp8_options();

  void add_calibration_data(const program_parameters& inputs);

 private:
  friend struct detail::access;
  struct state;
  std::shared_ptr<state> state_;
};

struct model_metadata {
  std::string producer_name;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::int64_t version = 0;
  std::map<std::string, std::string> properties;
};

// An input or output, as the model declares it.
struct port {
  std::string name;
  shape layout;  // in a sequence, that of its tensors
  bool is_sequence = false;
  bool is_optional = false;
};

struct run_statistics {
  std::size_t kernel_launches = 0;  // each kernel in a graph counts
  std::size_t host_syncs = 0;       // waits before the final one
  std::size_t stages = 0;
  std::size_t device_bytes = 0;  // the peak, with weights and inputs
};

// Any number of threads may call the const members at once; they share the weights. `compile` and the
// `quantize_` functions need the program, with all its copies, to themselves.
class program {
 public:
  // Empty, until a parsed or loaded one is assigned to it.
  program() = default;

  // It may be compiled again, for another target.
  void compile(const target& where = target(), const compile_options& options = {});
  bool is_compiled() const;
  target get_target() const;

  program_parameter_shapes get_parameter_shapes() const;
  shapes get_output_shapes() const;
  std::vector<port> get_input_ports() const;
  std::vector<port> get_output_ports() const;
  // Further inputs, which keep the value of their initializer unless they are given.
  shapes get_overridable_initializers() const;
  // Those that `set_initializer` can replace, which include Constant nodes' outputs and those of subgraphs.
  shapes get_initializers() const;
  model_metadata get_metadata() const;

  // Runs and waits. Device inputs must be ready, and are read in place. A host input of another float or
  // integer width is converted. `results` overrides `set_offload_copy`; a host target has only host memory.
  arguments eval(const program_parameters& inputs, std::optional<memory> results = std::nullopt) const;
  // Queues the run on a cudaStream_t or hipStream_t, and waits only where the model has a stage break.
  // The inputs must stay unchanged until the run has ended.
  arguments run_async(const program_parameters& inputs, void* stream,
                      std::optional<memory> results = std::nullopt) const;
  // Runs once, and says what that took.
  run_statistics profile(const program_parameters& inputs) const;

  // Writes the IR to std::cout.
  void print() const;

 private:
  friend struct detail::access;
  struct state;
  std::shared_ptr<state> state_;
};

std::ostream& operator<<(std::ostream& out, const program& printed);

program parse_onnx(const std::string& path, const onnx_options& options = {});
program parse_onnx_buffer(const void* data, std::size_t size, const onnx_options& options = {});
inline program parse_onnx_buffer(std::string_view bytes, const onnx_options& options = {}) {
  return parse_onnx_buffer(bytes.data(), bytes.size(), options);
}

// Call these before `compile`. Convolutions and matrix products then take half-precision inputs and
// accumulate in fp32, except in the ONNX nodes whose names match a wildcard pattern of `keep_fp32`.
void quantize_fp16(const program& model, const std::vector<std::string>& keep_fp32 = {});
void quantize_bf16(const program& model, const std::vector<std::string>& keep_fp32 = {});

// Likewise with 8-bit operands, whose ranges they find by running the calibration data on `where`. They
// combine with the two above, and a node that any call keeps in fp32 is kept by all.
void quantize_int8(const program& model, const target& where, const quantize_int8_options& options,
                   const std::vector<std::string>& keep_fp32 = {});
void quantize_fp8(const program& model, const target& where, const quantize_fp8_options& options,
                  const std::vector<std::string>& keep_fp32 = {});

// A saved program holds the model, its options and its kernels, and every later release opens it. One that
// was saved compiled is ready to run; on another release or GPU it rebuilds itself first, and says so on
// stderr. Given a target, `load` compiles for that one. `save` refuses to overwrite the model's own files.
void save(const program& model, const std::string& path);
std::string save_buffer(const program& model);
program load(const std::string& path, const std::optional<target>& where = std::nullopt);
program load_buffer(std::string_view bytes, const std::optional<target>& where = std::nullopt);

std::vector<std::string> get_onnx_operators();
// As "0.1.0".
std::string version();

}  // namespace dynagraph

#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
