#include <array>

#include "targets/gpu/device/architectures.hpp"
#include "targets/gpu/device/vendor/driver.hpp"
#include "targets/gpu/devices/cuda/cuda.hpp"
#include "targets/gpu/devices/cuda/driver_types.hpp"

// The names carry the suffix of the signature that is used, as cuda.h's macros would add it. A device address
// is a 64-bit integer there, which is passed as a pointer is.
namespace dg::gpu::cuda {
namespace {

constexpr int kOldestDriver = 12000;
// Older ones cannot record such a launch in a graph.
constexpr int kOldestForEarlyLaunch = 12030;
constexpr int kOldestForWhile = 12040;

// Of CUdevice_attribute and CUfunction_attribute.
constexpr int kMultiprocessors = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr int kMostSharedBytesOfBlock = 97;
constexpr int kStaticSharedBytes = 1;
constexpr int kMostDynamicSharedBytes = 8;

constexpr int kMemoryTypeOfPointer = 2;
constexpr unsigned kDeviceMemory = 2;
constexpr unsigned kPortableAndMapped = 3;
constexpr unsigned kEventAsNode = 1;

std::string explain(const SharedLibrary& library, int status) {
  std::vector<std::string> parts;
  for (const char* name : {"cuGetErrorName", "cuGetErrorString"}) {
    int (*get)(int, const char**) = nullptr;
    library.bind(get, name);
    const char* text = nullptr;
    if (get(status, &text) == 0) parts.emplace_back(text);
  }
  return parts.empty() ? cat("error ", status) : join(parts, ", ");
}

class CudaDriver final : public Driver {
 public:
  static VendorLibrary initialize() {
    VendorLibrary cuda{SharedLibrary({"libcuda.so.1"}), explain};
    Call<unsigned>(cuda, "cuInit")(0);
    return cuda;
  }

  explicit CudaDriver(int ordinal) {
    Call<int*, int>(cuda_, "cuDeviceGet")(&device_, ordinal);
    describe(ordinal);
    bind_calls();
  }

  // The primary context is the one that CUDA's runtime, and so PyTorch, uses. It is kept until the process
  // ends.
  void retain_context() { Call<Handle*, int>(cuda_, "cuDevicePrimaryCtxRetain")(&context_, device_); }

  std::optional<intptr_t> enter() const override {
    Handle previous = nullptr;
    get_context_(&previous);
    if (previous == context_) return std::nullopt;
    set_context_(context_);
    return previous == nullptr ? std::nullopt : std::optional(reinterpret_cast<intptr_t>(previous));
  }

  void leave(intptr_t previous) const override { set_context_.status(reinterpret_cast<Handle>(previous)); }

  void* allocate_pinned(size_t bytes) const override {
    void* memory = nullptr;
    allocate_pinned_(&memory, bytes, kPortableAndMapped);
    return memory;
  }

  // For ordinary memory, this form of the call succeeds and gives 0.
  bool holds(const void* pointer) const override {
    const Current current(*this);
    int which = kMemoryTypeOfPointer;
    unsigned type = 0;
    void* result = &type;
    return pointer_attributes_.status(1, &which, &result, pointer) == 0 && type == kDeviceMemory;
  }

  void copy(void* to, const void* from, size_t bytes, Handle stream) const override {
    copy_(to, from, bytes, stream);
  }

  void allow_dynamic_shared(Handle function) const override {
    int static_bytes = 0;
    get_function_attribute_(&static_bytes, kStaticSharedBytes, function);
    set_function_attribute_(function, kMostDynamicSharedBytes,
                            static_cast<int>(compiler->architecture().shared_bytes) - static_bytes);
  }

  bool launch_early(Handle function, const Grid& grid, Handle stream, void** arguments) const override {
    if (!launches_early_) return false;
    const LaunchAttribute early = {kProgrammaticStreamSerialization, {1}};
    const LaunchConfig config = {grid.blocks, {grid.threads, 1, 1}, grid.shared_bytes, stream, &early, 1};
    launch_with_(&config, function, arguments, nullptr);
    return true;
  }

  bool captures_events() const override { return true; }
  void capture_event(Handle event, Handle stream) const override {
    record_event_with_(event, stream, kEventAsNode);
  }

  bool amend_node(Handle instance, Handle node, Handle function, const Grid& grid,
                  void** arguments) const override {
    const KernelNode amended = {function, grid.blocks, {grid.threads, 1, 1}, grid.shared_bytes, arguments};
    return amend_node_.status(instance, node, &amended) == 0;
  }

  uint64_t make_condition(Handle graph) const override {
    uint64_t condition = 0;
    make_condition_(&condition, graph, context_, 0, 0);
    return condition;
  }

  Handle add_while(Handle graph, std::span<const Handle> after, uint64_t condition,
                   Handle& body) const override {
    ConditionalNode wanted = {.condition = condition, .context = context_};
    Handle node = nullptr;
    add_node_(&node, graph, after.data(), after.size(), &wanted);
    body = *wanted.bodies;
    return node;
  }

  void begin_capture_into(Handle stream, Handle graph) const override {
    begin_capture_into_(stream, graph, nullptr, nullptr, 0, kRelaxedCapture);
  }

  TileMap::Words encode(const TileMap& map) const override {
    const std::vector<uint64_t> extents(map.extents.begin(), map.extents.end());
    const std::vector<uint32_t> box(map.box.begin(), map.box.end());
    std::vector<uint32_t> strides(extents.size(), 1);
    std::vector<uint64_t> byte_steps;
    for (const int64_t step : map.steps) byte_steps.push_back(step * map.element_bytes);
    std::vector<int> lower, upper;
    for (const TileMap::Walk& walk : map.walks) {
      lower.push_back(walk.lower);
      upper.push_back(walk.upper);
      strides[lower.size()] = walk.stride;
    }
    const int type = tile_element_type(map.element_bytes),
              swizzle = tile_swizzle(map.box[0] * map.element_bytes);
    void* const address = reinterpret_cast<void*>(map.address);
    alignas(64) TileMap::Words words{};
    if (map.walks.empty()) {
      encode_tiled_(words.data(), type, extents.size(), address, extents.data(), byte_steps.data(),
                    box.data(), strides.data(), kNotInterleaved, swizzle, kPromote256Bytes, kFillWithZeros);
    } else {
      encode_pixels_(words.data(), type, extents.size(), address, extents.data(), byte_steps.data(),
                     lower.data(), upper.data(), box[0], box[1], strides.data(), kNotInterleaved, swizzle,
                     kPromote256Bytes, kFillWithZeros);
    }
    return words;
  }

 private:
  int attribute(int which) const {
    int value = 0;
    Call<int*, int, int>(cuda_, "cuDeviceGetAttribute")(&value, which, device_);
    return value;
  }

  void describe(int ordinal) {
    int version = 0;
    Call<int*>(cuda_, "cuDriverGetVersion")(&version);
    const std::string driver = cat("CUDA driver ", version / 1000, '.', version % 1000 / 10);
    if (version < kOldestDriver) throw DeviceError() << driver << " is too old; 12.0 or later is needed";
    launches_early_ = version >= kOldestForEarlyLaunch;
    Architecture architecture =
        infer_architecture(cat("sm_", attribute(kCapabilityMajor), attribute(kCapabilityMinor)));
    architecture.shared_bytes = attribute(kMostSharedBytesOfBlock);
    compiler = make_compiler(architecture, version / 1000);

    std::array<char, 256> name{};
    Call<char*, int, int>(cuda_, "cuDeviceGetName")(name.data(), name.size() - 1, device_);
    info = {.backend = "cuda",
            .name = name.data(),
            .versions = cat(architecture.name, ", ", driver, ", ", compiler->version()),
            .ordinal = ordinal,
            .compute_units = attribute(kMultiprocessors),
            .repeats = version >= kOldestForWhile};
    Call<size_t*, int>(cuda_, "cuDeviceTotalMem_v2")(&info.memory_bytes, device_);
  }

  void bind_calls() {
    allocate.bind(cuda_, "cuMemAlloc_v2");
    free.bind(cuda_, "cuMemFree_v2");
    free_pinned.bind(cuda_, "cuMemFreeHost");
    fill.bind(cuda_, "cuMemsetD8Async");
    load_module.bind(cuda_, "cuModuleLoadData");
    unload_module.bind(cuda_, "cuModuleUnload");
    find_function.bind(cuda_, "cuModuleGetFunction");
    find_variable.bind(cuda_, "cuModuleGetGlobal_v2");
    launch.bind(cuda_, "cuLaunchKernel");
    create_stream.bind(cuda_, "cuStreamCreate");
    destroy_stream.bind(cuda_, "cuStreamDestroy_v2");
    wait_for_stream.bind(cuda_, "cuStreamSynchronize");
    query_stream.bind(cuda_, "cuStreamQuery");
    wait_for_device.bind(cuda_, "cuCtxSynchronize");
    create_event.bind(cuda_, "cuEventCreate");
    destroy_event.bind(cuda_, "cuEventDestroy_v2");
    record_event.bind(cuda_, "cuEventRecord");
    elapsed_time.bind(cuda_, "cuEventElapsedTime");
    begin_capture.bind(cuda_, "cuStreamBeginCapture_v2");
    end_capture.bind(cuda_, "cuStreamEndCapture");
    capture_info.bind(cuda_, "cuStreamGetCaptureInfo_v2");
    update_capture_dependencies.bind(cuda_, "cuStreamUpdateCaptureDependencies");
    graph_nodes.bind(cuda_, "cuGraphGetNodes");
    node_type.bind(cuda_, "cuGraphNodeGetType");
    child_graph.bind(cuda_, "cuGraphChildGraphNodeGetGraph");
    destroy_graph.bind(cuda_, "cuGraphDestroy");
    instantiate_graph.bind(cuda_, "cuGraphInstantiateWithFlags");
    launch_graph.bind(cuda_, "cuGraphLaunch");
    destroy_instance.bind(cuda_, "cuGraphExecDestroy");
    if (!info.repeats) return;
    make_condition_.bind(cuda_, "cuGraphConditionalHandleCreate");
    add_node_.bind(cuda_, "cuGraphAddNode");
    begin_capture_into_.bind(cuda_, "cuStreamBeginCaptureToGraph");
  }

  VendorLibrary cuda_ = initialize();
  int device_ = 0;
  Handle context_ = nullptr;
  bool launches_early_ = false;
  Call<const LaunchConfig*, Handle, void**, void**> launch_with_{cuda_, "cuLaunchKernelEx"};
  Call<void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const uint32_t*, const uint32_t*, int,
       int, int, int>
      encode_tiled_{cuda_, "cuTensorMapEncodeTiled"};
  Call<void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const int*, const int*, uint32_t,
       uint32_t, const uint32_t*, int, int, int, int>
      encode_pixels_{cuda_, "cuTensorMapEncodeIm2col"};
  Call<Handle, Handle, const KernelNode*> amend_node_{cuda_, "cuGraphExecKernelNodeSetParams_v2"};
  Call<uint64_t*, Handle, Handle, unsigned, unsigned> make_condition_;
  Call<Handle*, Handle, const Handle*, size_t, ConditionalNode*> add_node_;
  Call<Handle, Handle, const Handle*, const void*, size_t, int> begin_capture_into_;
  Call<Handle, Handle, unsigned> record_event_with_{cuda_, "cuEventRecordWithFlags"};
  Call<Handle*> get_context_{cuda_, "cuCtxGetCurrent"};
  Call<Handle> set_context_{cuda_, "cuCtxSetCurrent"};
  Call<void**, size_t, unsigned> allocate_pinned_{cuda_, "cuMemHostAlloc"};
  Call<void*, const void*, size_t, Handle> copy_{cuda_, "cuMemcpyAsync"};
  Call<unsigned, int*, void**, const void*> pointer_attributes_{cuda_, "cuPointerGetAttributes"};
  Call<int*, int, Handle> get_function_attribute_{cuda_, "cuFuncGetAttribute"};
  Call<Handle, int, int> set_function_attribute_{cuda_, "cuFuncSetAttribute"};
};

}  // namespace

int count_devices() {
  int count = 0;
  Call<int*>(CudaDriver::initialize(), "cuDeviceGetCount")(&count);
  return count;
}

DeviceInfo describe_device(int ordinal) { return CudaDriver(ordinal).info; }

std::shared_ptr<Device> make_device(int ordinal) {
  const auto driver = std::make_shared<CudaDriver>(ordinal);
  driver->retain_context();
  return make_driver_device(driver);
}

}  // namespace dg::gpu::cuda
