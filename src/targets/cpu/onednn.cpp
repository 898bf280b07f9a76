#include "targets/cpu/onednn.hpp"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>

#include "base/error.hpp"
#include "base/stop.hpp"
#include "targets/cpu/threads.hpp"

// The function dnnl_<name>, looked up once.
#define DNNL(name)                                                               \
  [] {                                                                           \
    static auto* const function = look_up<decltype(dnnl_##name)>("dnnl_" #name); \
    return function;                                                             \
  }()
#define DNNL_CHECKED(name, ...) check(DNNL(name)(__VA_ARGS__), "dnnl_" #name)

namespace dg::cpu {
namespace {

template <class Function>
Function* look_up(const char* symbol) {
  Function* function = nullptr;
  onednn().bind(function, symbol);
  return function;
}

void check(dnnl_status_t status, const char* call) {
  if (status != dnnl_success) throw DeviceError() << call << " failed: " << DNNL(status2str)(status);
}

dnnl_engine_t engine() {
  static auto* const instance = [] {
    dnnl_engine_t made = nullptr;
    DNNL_CHECKED(engine_create, &made, dnnl_cpu, 0);
    return made;
  }();
  return instance;
}

using Description = std::shared_ptr<dnnl_primitive_desc>;
using Primitive = std::shared_ptr<dnnl_primitive>;

// In oneDNN's terms: a dilation counts the gaps, and the padding after the input is explicit.
struct Geometry {
  bool transposed;
  Extents strides, gaps, before, after;
};

// The two releases differ in how layouts and convolutions are described. With no strides, oneDNN chooses.
#if DNNL_VERSION_MAJOR >= 3
using Layout = std::shared_ptr<const dnnl_memory_desc>;

Layout make_layout(const Extents& dims, const Extents& strides = {}) {
  dnnl_memory_desc_t layout = nullptr;
  if (strides.empty()) {
    DNNL_CHECKED(memory_desc_create_with_tag, &layout, dims.size(), dims.data(), dnnl_f32,
                 dnnl_format_tag_any);
  } else {
    DNNL_CHECKED(memory_desc_create_with_strides, &layout, dims.size(), dims.data(), dnnl_f32,
                 strides.data());
  }
  return {layout, DNNL(memory_desc_destroy)};
}

dnnl_status_t describe(dnnl_primitive_desc_t* made, const Geometry& geometry, const Layout& x,
                       const Layout& weights, const Layout& y, dnnl_primitive_attr_t attributes) {
  const auto create = geometry.transposed ? DNNL(deconvolution_forward_primitive_desc_create)
                                          : DNNL(convolution_forward_primitive_desc_create);
  return create(made, engine(), dnnl_forward_inference,
                geometry.transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct, x.get(),
                weights.get(), nullptr, y.get(), geometry.strides.data(), geometry.gaps.data(),
                geometry.before.data(), geometry.after.data(), attributes);
}
#else
using Layout = std::shared_ptr<const dnnl_memory_desc_t>;

Layout make_layout(const Extents& dims, const Extents& strides = {}) {
  const auto layout = std::make_shared<dnnl_memory_desc_t>();
  if (strides.empty()) {
    DNNL_CHECKED(memory_desc_init_by_tag, layout.get(), dims.size(), dims.data(), dnnl_f32,
                 dnnl_format_tag_any);
  } else {
    DNNL_CHECKED(memory_desc_init_by_strides, layout.get(), dims.size(), dims.data(), dnnl_f32,
                 strides.data());
  }
  return layout;
}

dnnl_status_t describe(dnnl_primitive_desc_t* made, const Geometry& geometry, const Layout& x,
                       const Layout& weights, const Layout& y, dnnl_primitive_attr_t attributes) {
  const auto init = geometry.transposed ? DNNL(dilated_deconvolution_forward_desc_init)
                                        : DNNL(dilated_convolution_forward_desc_init);
  dnnl_convolution_desc_t convolution;
  const dnnl_status_t status = init(&convolution, dnnl_forward_inference,
                                    geometry.transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct,
                                    x.get(), weights.get(), nullptr, y.get(), geometry.strides.data(),
                                    geometry.gaps.data(), geometry.before.data(), geometry.after.data());
  return status != dnnl_success
             ? status
             : DNNL(primitive_desc_create)(made, &convolution, attributes, engine(), nullptr);
}
#endif

// oneDNN names the channels before the spatial axes, wherever they lie in memory.
Layout channels_last(Extents extents, int64_t leading_axes) {
  Extents strides = strides_of(extents);
  for (Extents* list : {&extents, &strides})
    std::rotate(list->begin() + leading_axes, list->end() - 1, list->end());
  return make_layout(extents, strides);
}

Layout layout_in(const Description& description, dnnl_query_t which) {
  return {description, DNNL(primitive_desc_query_md)(description.get(), which, 0)};
}

// Its fallbacks for wide padding and small groups are several times slower than its other kernels, and with
// few filters its AVX2 kernel leaves most registers idle.
bool is_slow(const Description& description, int64_t filters) {
  const char* text = nullptr;
  DNNL_CHECKED(primitive_desc_query, description.get(), dnnl_query_impl_info_str, 0, &text);
  const std::string_view name = text;
  if (name == "jit:avx2") return filters <= 8;
  return name.starts_with("ref") || name.ends_with("gemm:jit") || name.ends_with("sse41");
}

// With the scratch space ours to give, threads can share a primitive.
dnnl_primitive_attr_t own_scratch() {
  static auto* const attributes = [] {
    dnnl_primitive_attr_t made = nullptr;
    DNNL_CHECKED(primitive_attr_create, &made);
    DNNL_CHECKED(primitive_attr_set_scratchpad_mode, made, dnnl_scratchpad_mode_user);
    return made;
  }();
  return attributes;
}

Primitive make_primitive(const Description& description) {
  dnnl_primitive_t primitive = nullptr;
  DNNL_CHECKED(primitive_create, &primitive, description.get());
  return {primitive, DNNL(primitive_destroy)};
}

struct Array {
  Layout layout;
  Tensor bytes;
};

int64_t bytes_in(const Layout& layout) {
  return static_cast<int64_t>(DNNL(memory_desc_get_size)(layout.get()));
}

// A primitive with all that oneDNN needs to run it, which takes longer to make than a small product takes to
// compute. It serves one thread at a time.
class Call {
 public:
  Call(Primitive primitive, std::initializer_list<std::pair<int, Layout>> roles)
      : primitive_(std::move(primitive)) {
    for (const auto& [role, layout] : roles) {
      dnnl_memory_t memory = nullptr;
      DNNL_CHECKED(memory_create, &memory, layout.get(), engine(), DNNL_MEMORY_NONE);
      handles_.emplace_back(memory, DNNL(memory_destroy));
      arguments_.push_back({role, memory});
    }
    DNNL_CHECKED(stream_create, &stream_, engine(), dnnl_stream_default_flags);
    handles_.emplace_back(stream_, DNNL(stream_destroy));
    addresses_.resize(arguments_.size());
  }

  // In the order of the roles.
  void run(std::initializer_list<void*> addresses) {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (addresses_[i] == std::data(addresses)[i]) continue;
      DNNL_CHECKED(memory_set_data_handle, arguments_[i].memory, std::data(addresses)[i]);
      addresses_[i] = std::data(addresses)[i];
    }
    DNNL_CHECKED(primitive_execute, primitive_.get(), stream_, arguments_.size(), arguments_.data());
    DNNL_CHECKED(stream_wait, stream_);
  }

 private:
  Primitive primitive_;
  std::vector<std::shared_ptr<void>> handles_;
  std::vector<dnnl_exec_arg_t> arguments_;
  std::vector<void*> addresses_;
  dnnl_stream_t stream_ = nullptr;
};

// A convolution for one size of input.
class SizedConvolution {
 public:
  SizedConvolution(const Description& description, Array weights)
      : description_(description),
        primitive_(make_primitive(description)),
        weights_(std::move(weights)),
        scratch_bytes_(bytes_in(layout_in(description, dnnl_query_scratchpad_md))) {}

  void run(const Tensor& x, const Tensor& y) {
    std::unique_ptr<Call> call = take_call();
    const Tensor scratch = scratch_bytes_ > 0 ? Tensor(DType::kU8, {scratch_bytes_}) : Tensor();
    call->run({x.data(), weights_.bytes.data(), y.data(), scratch.data()});
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(call));
  }

 private:
  std::unique_ptr<Call> take_call() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      return std::make_unique<Call>(
          Call(primitive_, {{DNNL_ARG_SRC, layout_in(description_, dnnl_query_src_md)},
                            {DNNL_ARG_WEIGHTS, weights_.layout},
                            {DNNL_ARG_DST, layout_in(description_, dnnl_query_dst_md)},
                            {DNNL_ARG_SCRATCHPAD, layout_in(description_, dnnl_query_scratchpad_md)}}));
    }
    std::unique_ptr<Call> call = std::move(idle_.back());
    idle_.pop_back();
    return call;
  }

  Description description_;
  Primitive primitive_;
  Array weights_;
  int64_t scratch_bytes_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Call>> idle_;
};

Array reordered(const Array& from, const Layout& layout) {
  dnnl_primitive_desc_t made = nullptr;
  DNNL_CHECKED(reorder_primitive_desc_create, &made, from.layout.get(), engine(), layout.get(), engine(),
               nullptr);
  const Description description(made, DNNL(primitive_desc_destroy));
  Array to = {layout, Tensor(DType::kU8, {bytes_in(layout)})};
  Call(make_primitive(description), {{DNNL_ARG_FROM, from.layout}, {DNNL_ARG_TO, layout}})
      .run({from.bytes.data(), to.bytes.data()});
  return to;
}

// By default an idle OpenMP thread spins for milliseconds, and on a busy machine that keeps the core from the
// very thread that it waits for. The only way to say otherwise is a variable that OpenMP reads as it loads.
class BriefSpinning {
 public:
  BriefSpinning() {
    if (is_ours_) setenv(kVariable, "10000", 0);
  }
  ~BriefSpinning() {
    if (is_ours_) unsetenv(kVariable);
  }

 private:
  static constexpr const char* kVariable = "GOMP_SPINCOUNT";
  bool is_ours_ = std::getenv(kVariable) == nullptr && std::getenv("OMP_WAIT_POLICY") == nullptr;
};

// oneDNN cannot be interrupted, so work of more multiply-adds than about a quarter of a second's is halved.
bool is_too_long(int64_t results, int64_t depth) {
  return static_cast<double>(results) * static_cast<double>(depth) > 0x1p32 * thread_count();
}

// A range of an axis before which all have size 1.
Tensor part_of(const Tensor& tensor, size_t axis, int64_t begin, int64_t end) {
  Extents extents = tensor.extents();
  extents[axis] = end - begin;
  return {DType::kF32, extents, tensor.data<float>() + (begin * (tensor.count() / tensor.extent(axis))),
          Memory::kHost};
}

}  // namespace

const SharedLibrary& onednn() {
  static const SharedLibrary library = [] {
    const BriefSpinning spinning;
    // The first leads to a wheel's own copy; see python/CMakeLists.txt.
    return SharedLibrary({"libdynagraph_onednn.so", cat("libdnnl.so.", DNNL_VERSION_MAJOR)});
  }();
  return library;
}

std::string onednn_version() {
  const dnnl_version_t& version = *DNNL(version)();
  return cat(version.major, '.', version.minor, '.', version.patch);
}

void sgemm(const float* a, const float* b, bool transposed_b, float* product, int64_t m, int64_t n,
           int64_t k) {
  if (m > 1 && is_too_long(m * n, k)) {
    const int64_t half = m / 2;
    sgemm(a, b, transposed_b, product, half, n, k);
    check_stop();
    return sgemm(a + (half * k), b, transposed_b, product + (half * n), m - half, n, k);
  }
  DNNL_CHECKED(sgemm, 'N', transposed_b ? 'T' : 'N', m, n, k, 1, a, k, b, transposed_b ? k : n, 0, product,
               n);
}

class Convolution::State {
 public:
  // Null if oneDNN has no primitive for that size.
  using Prepared = std::shared_ptr<SizedConvolution>;

  explicit State(const Filter& filter)
      : geometry_{filter.transposed, filter.strides, filter.dilations},
        has_rival_(filter.has_rival),
        taps_(filter.weights.extents().begin() + 1, filter.weights.extents().end() - 1),
        depth_(filter.weights.count() / std::max<int64_t>(filter.weights.extent(0), 1)) {
    for (int64_t& gap : geometry_.gaps) --gap;
    Extents extents = filter.weights.extents();
    extents[0] /= filter.groups;
    if (filter.groups > 1) extents.insert(extents.begin(), filter.groups);
    const int64_t leading_axes = filter.groups > 1 ? 2 : 1;
    plain_ = {channels_last(extents, leading_axes), filter.weights};
    std::rotate(extents.begin() + leading_axes, extents.end() - 1, extents.end());
    any_weights_ = make_layout(extents);
  }

  bool run(const Tensor& x, const Extents& pads, const Tensor& y) {
    const size_t axis = y.extent(0) > 1 ? 0 : 1;
    const int64_t length = y.extent(axis);
    // oneDNN may refuse the padding of a part where it takes the whole's.
    if (length > 1 && is_too_long(y.count(), depth_) && run_part(x, pads, y, axis, 0, length / 2) &&
        run_part(x, pads, y, axis, length / 2, length)) {
      return true;
    }
    const Prepared prepared = prepared_for(x.extents(), pads, y.extents());
    if (prepared) prepared->run(x, y);
    return prepared != nullptr;
  }

 private:
  // Sizes may come from data, so there is no end to them.
  static constexpr size_t kMostPrepared = 32;

  // Computes some images of the result or, on axis 1, some rows of its one image.
  bool run_part(const Tensor& x, Extents pads, const Tensor& y, size_t axis, int64_t begin, int64_t end) {
    check_stop();
    const Tensor part = part_of(y, axis, begin, end);
    if (axis == 0) return run(part_of(x, axis, begin, end), pads, part);
    const int64_t stride = geometry_.strides[0];
    const int64_t reach = (taps_[0] - 1) * (geometry_.gaps[0] + 1);
    const int64_t pad = pads[0];
    const bool transposed = geometry_.transposed;
    // The rows of the input that they need. Rows of padding alone are given the nearest one.
    const int64_t lowest = transposed ? (begin + pad - reach) / stride : (begin * stride) - pad;
    const int64_t highest = transposed ? (end - 1 + pad) / stride : ((end - 1) * stride) - pad + reach;
    const int64_t first = std::clamp<int64_t>(lowest, 0, x.extent(1) - 1);
    const int64_t last = std::clamp<int64_t>(highest, first, x.extent(1) - 1);
    pads[0] = transposed ? begin + pad - (first * stride) : first - lowest;
    return run(part_of(x, axis, first, last + 1), pads, part);
  }

  Prepared prepared_for(const Extents& x, const Extents& pads, const Extents& y) {
    Extents key;
    key.reserve(x.size() + pads.size() + y.size() + 1);
    for (const Extents* part : {&x, &pads, &y}) key.insert(key.end(), part->begin(), part->end());
    key.push_back(thread_count());
    const std::scoped_lock lock(mutex_);
    if (const auto found = prepared_.find(key); found != prepared_.end()) return found->second;
    if (prepared_.size() == kMostPrepared) prepared_.clear();
    return prepared_[key] = prepare(x, pads, y);
  }

  std::optional<Geometry> geometry_for(const Extents& x, const Extents& pads, const Extents& y) const {
    Geometry geometry = geometry_;
    geometry.before = pads;
    const Extents& dense = geometry.transposed ? y : x;
    const Extents& strided = geometry.transposed ? x : y;
    for (size_t axis = 0; axis < pads.size(); ++axis) {
      const int64_t reach = ((strided[axis + 1] - 1) * geometry.strides[axis]) +
                            ((taps_[axis] - 1) * (geometry.gaps[axis] + 1)) + 1;
      const int64_t after = reach - dense[axis + 1] - pads[axis];
      if (pads[axis] < 0 || after <= -geometry.strides[axis]) return std::nullopt;
      geometry.after.push_back(std::max<int64_t>(after, 0));
    }
    return geometry;
  }

  Prepared prepare(const Extents& x, const Extents& pads, const Extents& y) {
    const std::optional<Geometry> geometry = geometry_for(x, pads, y);
    if (!geometry) return {};
    const Layout source = channels_last(x, 1);
    const Layout destination = channels_last(y, 1);
    dnnl_primitive_desc_t made = nullptr;
    if (describe(&made, *geometry, source, any_weights_, destination, own_scratch()) != dnnl_success)
      return {};
    const Description description(made, DNNL(primitive_desc_destroy));
    if (has_rival_ && is_slow(description, y.back())) return {};
    return std::make_shared<SizedConvolution>(description,
                                              packed_as(layout_in(description, dnnl_query_weights_md)));
  }

  Array packed_as(const Layout& layout) {
    for (const Array& packed : packed_) {
      if (DNNL(memory_desc_equal)(packed.layout.get(), layout.get()) != 0) return packed;
    }
    packed_.push_back(reordered(packed_.empty() ? plain_ : packed_[0], layout));
    plain_ = {};
    return packed_.back();
  }

  Geometry geometry_;
  bool has_rival_;
  Extents taps_;
  int64_t depth_;  // the products in one result
  Layout any_weights_;
  std::mutex mutex_;
  Array plain_;
  std::vector<Array> packed_;
  std::map<Extents, Prepared> prepared_;
};

Convolution::Convolution(const Filter& filter) : state_(std::make_shared<State>(filter)) {}

bool Convolution::run(const Tensor& x, const Extents& pads, const Tensor& y) const {
  return state_->run(x, pads, y);
}

PackedMatrix::PackedMatrix(const Tensor& weights)
    : n_(weights.extent(0)),
      k_(weights.extent(1)),
      convolution_({weights.reshaped({n_, 1, 1, k_}), {1, 1}, {1, 1}}) {}

void PackedMatrix::multiply(float* a, float* product, int64_t rows) const {
  if (!convolution_.run(Tensor(DType::kF32, {1, rows, 1, k_}, a, Memory::kHost), {0, 0},
                        Tensor(DType::kF32, {1, rows, 1, n_}, product, Memory::kHost))) {
    throw DeviceError() << "oneDNN cannot multiply " << rows << " rows by a matrix of " << k_ << " by " << n_;
  }
}

}  // namespace dg::cpu
