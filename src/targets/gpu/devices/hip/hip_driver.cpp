#include "targets/gpu/device/architectures.hpp"
#include "targets/gpu/device/vendor/driver.hpp"
#include "targets/gpu/device/vendor/libraries.hpp"
#include "targets/gpu/devices/hip/hip.hpp"
#include "targets/gpu/devices/hip/runtime_types.hpp"

// docs/amd.md lists what this relies on in HIP.
namespace dg::gpu::hip {
namespace {

constexpr int kFirstWithGraphs = release(6, 0);
constexpr int kFirstToDropEdges = release(6, 3);

// HIP keeps each thread's last error, which another library would take for its own.
void clear_last_error(const SharedLibrary& library) {
  int (*take_last_error)() = nullptr;
  library.bind(take_last_error, "hipGetLastError");
  take_last_error();
}

std::string explain(const SharedLibrary& library, int status) {
  clear_last_error(library);
  const char* (*name_of)(int) = nullptr;
  library.bind(name_of, "hipGetErrorName");
  return name_of(status);
}

VendorLibrary open_runtime() {
  return {open_vendor_library(Vendor::kAmd, {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"}),
          explain};
}

class HipDriver final : public Driver {
 public:
  explicit HipDriver(int ordinal) {
    describe(ordinal);
    bind_calls();
  }

  std::optional<intptr_t> enter() const override {
    int previous = 0;
    get_device_(&previous);
    if (previous == info.ordinal) return std::nullopt;
    set_device_(info.ordinal);
    return previous;
  }

  void leave(intptr_t previous) const override { set_device_.status(static_cast<int>(previous)); }

  void* allocate_pinned(size_t bytes) const override {
    void* memory = nullptr;
    allocate_pinned_(&memory, bytes, kPortableMappedAndCoherent);
    return memory;
  }

  // ROCm 5 fails for ordinary memory.
  bool holds(const void* pointer) const override {
    PointerAttributes attributes{};
    if (pointer_attributes_.status(&attributes, pointer) == 0)
      return attributes.type > host_memory_type(version_);
    clear_last_error(hip_.library);
    return false;
  }

  void copy(void* to, const void* from, size_t bytes, Handle stream) const override {
    copy_(to, from, bytes, kInferDirection, stream);
  }

  // Some releases of ROCm 5 run a module's kernel instead of capturing it.
  void require_graphs() const override {
    if (version_ < kFirstWithGraphs) throw DeviceError() << "graphs need ROCm 6";
  }

  // These deal a node's children out to four streams, and forget the wait from the fifth child on. No release
  // is known to have mended that. A chain stays on one stream.
  bool keeps_all_edges() const override { return version_ < kFirstToDropEdges; }

 private:
  void describe(int ordinal) {
    Call<int*>(hip_, "hipRuntimeGetVersion")(&version_);
    Properties properties{};
    Call<Properties*, int>(hip_, "hipGetDeviceProperties")(&properties, ordinal);
    compiler = make_compiler(infer_architecture(properties.architecture.data()));
    info = {.backend = "hip",
            .name = properties.name.data(),
            .versions = cat(properties.architecture.data(), ", HIP ", version_ / kMajorStep, '.',
                            version_ % kMajorStep / kMinorStep, ", ", compiler->version()),
            .ordinal = ordinal,
            .compute_units = properties.compute_units,
            .memory_bytes = properties.memory_bytes};
  }

  void bind_calls() {
    allocate.bind(hip_, "hipMalloc");
    free.bind(hip_, "hipFree");
    free_pinned.bind(hip_, "hipHostFree");
    fill.bind(hip_, "hipMemsetD8Async");
    load_module.bind(hip_, "hipModuleLoadData");
    unload_module.bind(hip_, "hipModuleUnload");
    find_function.bind(hip_, "hipModuleGetFunction");
    find_variable.bind(hip_, "hipModuleGetGlobal");
    launch.bind(hip_, "hipModuleLaunchKernel");
    create_stream.bind(hip_, "hipStreamCreateWithFlags");
    destroy_stream.bind(hip_, "hipStreamDestroy");
    wait_for_stream.bind(hip_, "hipStreamSynchronize");
    query_stream.bind(hip_, "hipStreamQuery");
    wait_for_device.bind(hip_, "hipDeviceSynchronize");
    create_event.bind(hip_, "hipEventCreateWithFlags");
    destroy_event.bind(hip_, "hipEventDestroy");
    record_event.bind(hip_, "hipEventRecord");
    elapsed_time.bind(hip_, "hipEventElapsedTime");
    if (version_ < kFirstWithGraphs) return;
    begin_capture.bind(hip_, "hipStreamBeginCapture");
    end_capture.bind(hip_, "hipStreamEndCapture");
    capture_info.bind(hip_, "hipStreamGetCaptureInfo_v2");
    update_capture_dependencies.bind(hip_, "hipStreamUpdateCaptureDependencies");
    graph_nodes.bind(hip_, "hipGraphGetNodes");
    node_type.bind(hip_, "hipGraphNodeGetType");
    child_graph.bind(hip_, "hipGraphChildGraphNodeGetGraph");
    destroy_graph.bind(hip_, "hipGraphDestroy");
    instantiate_graph.bind(hip_, "hipGraphInstantiateWithFlags");
    launch_graph.bind(hip_, "hipGraphLaunch");
    destroy_instance.bind(hip_, "hipGraphExecDestroy");
  }

  VendorLibrary hip_ = open_runtime();
  int version_ = 0;
  Call<int*> get_device_{hip_, "hipGetDevice"};
  Call<PointerAttributes*, const void*> pointer_attributes_{hip_, "hipPointerGetAttributes"};
  Call<int> set_device_{hip_, "hipSetDevice"};
  Call<void**, size_t, unsigned> allocate_pinned_{hip_, "hipHostMalloc"};
  Call<void*, const void*, size_t, int, Handle> copy_{hip_, "hipMemcpyAsync"};
};

}  // namespace

int count_devices() {
  int count = 0;
  Call<int*>(open_runtime(), "hipGetDeviceCount")(&count);
  return count;
}

DeviceInfo describe_device(int ordinal) { return HipDriver(ordinal).info; }

std::shared_ptr<Device> make_device(int ordinal) {
  return make_driver_device(std::make_shared<HipDriver>(ordinal));
}

}  // namespace dg::gpu::hip
