#include "targets/gpu/solvers/cudnn_backend.hpp"

#include <map>

#include "targets/gpu/device/vendor/call.hpp"
#include "targets/gpu/device/vendor/libraries.hpp"

namespace dg::gpu::cudnn {
namespace {

std::string explain(const SharedLibrary& library, int status) {
  const char* (*text)(int) = nullptr;
  library.bind(text, "cudnnGetErrorString");
  return text(status);
}

// The builds for CUDA 12 and 13 have the same file name.
SharedLibrary open_cudnn() {
  SharedLibrary library = open_vendor_library(Vendor::kNvidia, {"libcudnn.so.9"});
  size_t (*cuda_version)() = nullptr;
  library.bind(cuda_version, "cudnnGetCudartVersion");
  const int major = static_cast<int>(cuda_version() / 1000);
  if (major > cuda_driver_major()) {
    throw DeviceError() << library.name() << " needs a driver for CUDA " << major
                        << "; install the cuDNN for CUDA " << cuda_driver_major()
                        << ", or point CUDA_HOME at it";
  }
  return library;
}

struct Library {
  VendorLibrary from = {open_cudnn(), explain};
  Call<void**> create_handle{from, "cudnnCreate"};
  Call<void*, void*> set_stream{from, "cudnnSetStream"};
  Call<Kind, void**> create{from, "cudnnBackendCreateDescriptor"};
  Call<void*> destroy{from, "cudnnBackendDestroyDescriptor"};
  Call<void*> finalize{from, "cudnnBackendFinalize"};
  Call<void*, Attribute, Type, int64_t, const void*> set{from, "cudnnBackendSetAttribute"};
  Call<void*, Attribute, Type, int64_t, int64_t*, void*> get{from, "cudnnBackendGetAttribute"};
  Call<void*, void*, void*> execute{from, "cudnnBackendExecute"};
  std::map<int, void*> handles;
};

Library& library() {
  static Library instance;
  return instance;
}

// Returns how many values there are.
int64_t read(const Descriptor& descriptor, Attribute attribute, Type type, int64_t most, void* values) {
  int64_t count = 0;
  library().get(descriptor.get(), attribute, type, most, &count, values);
  return std::min(count, most);
}

std::vector<void*> objects_of(const std::vector<Descriptor>& descriptors) {
  std::vector<void*> objects;
  for (const Descriptor& descriptor : descriptors) objects.push_back(descriptor.get());
  return objects;
}

}  // namespace

Descriptor::Descriptor(Kind kind) {
  void* object = nullptr;
  library().create(kind, &object);
  object_ = {object, [destroy = library().destroy](void* dead) { destroy.status(dead); }};
}

Descriptor& Descriptor::set_values(Attribute attribute, Type type, size_t count, const void* values) {
  library().set(get(), attribute, type, static_cast<int64_t>(count), values);
  return *this;
}

Descriptor& Descriptor::set(Attribute attribute, const std::vector<Descriptor>& parts) {
  parts_.insert(parts_.end(), parts.begin(), parts.end());
  return set(attribute, Type::kDescriptor, objects_of(parts));
}

Descriptor& Descriptor::finalize() {
  library().finalize(get());
  return *this;
}

int64_t Descriptor::number(Attribute attribute) const {
  int64_t value = 0;
  read(*this, attribute, Type::kInt64, 1, &value);
  return value;
}

std::vector<int> Descriptor::notes(Attribute attribute, Type type) const {
  std::vector<int> notes(32);
  notes.resize(read(*this, attribute, type, std::ssize(notes), notes.data()));
  return notes;
}

std::vector<Descriptor> Descriptor::parts(Attribute attribute, Kind kind, int64_t most) const {
  std::vector<Descriptor> parts;
  while (std::ssize(parts) < most) parts.emplace_back(kind).parts_ = {*this};
  parts.erase(parts.begin() + read(*this, attribute, Type::kDescriptor, most, objects_of(parts).data()),
              parts.end());
  return parts;
}

size_t version() {
  size_t (*get)() = nullptr;
  library().from.library.bind(get, "cudnnGetVersion");
  return get();
}

void* handle(int ordinal) {
  void*& handle = library().handles[ordinal];
  if (handle == nullptr) library().create_handle(&handle);
  return handle;
}

void execute(void* handle, void* stream, const Descriptor& plan, const Descriptor& variant_pack) {
  library().set_stream(handle, stream);
  library().execute(handle, plan.get(), variant_pack.get());
}

}  // namespace dg::gpu::cudnn
