#include "targets/gpu/solvers/cudnn_backend.hpp"

#include <map>

#include "base/error.hpp"
#include "base/shared_library.hpp"

namespace dg::gpu::cudnn {
namespace {

struct Library {
  size_t (*version)();
  const char* (*status_text)(int);
  int (*create_handle)(void**);
  int (*set_stream)(void* handle, void* stream);
  int (*create)(Kind, void**);
  int (*destroy)(void*);
  int (*finalize)(void*);
  int (*set)(void*, Attribute, Type, int64_t count, const void* values);
  int (*get)(void*, Attribute, Type, int64_t most, int64_t* count, void* values);
  int (*execute)(void* handle, void* plan, void* variant_pack);
  std::map<int, void*> handles;

  Library() {
    const SharedLibrary library({"libcudnn.so.9"});
    library.bind(version, "cudnnGetVersion");
    library.bind(status_text, "cudnnGetErrorString");
    library.bind(create_handle, "cudnnCreate");
    library.bind(set_stream, "cudnnSetStream");
    library.bind(create, "cudnnBackendCreateDescriptor");
    library.bind(destroy, "cudnnBackendDestroyDescriptor");
    library.bind(finalize, "cudnnBackendFinalize");
    library.bind(set, "cudnnBackendSetAttribute");
    library.bind(get, "cudnnBackendGetAttribute");
    library.bind(execute, "cudnnBackendExecute");
  }
};

Library& library() {
  static Library instance;
  return instance;
}

void check(int status, const std::string& action) {
  if (status != 0)
    throw DeviceError() << "cuDNN failed to " << action << ": " << library().status_text(status);
}

// Returns how many values there are.
int64_t read(const Descriptor& descriptor, Attribute attribute, Type type, int64_t most, void* values) {
  int64_t count = 0;
  check(library().get(descriptor.get(), attribute, type, most, &count, values),
        cat("read attribute ", static_cast<int>(attribute)));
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
  check(library().create(kind, &object), "create a descriptor");
  object_ = {object, library().destroy};
}

Descriptor& Descriptor::set_values(Attribute attribute, Type type, size_t count, const void* values) {
  check(library().set(get(), attribute, type, static_cast<int64_t>(count), values),
        cat("set attribute ", static_cast<int>(attribute)));
  return *this;
}

Descriptor& Descriptor::set(Attribute attribute, const std::vector<Descriptor>& parts) {
  parts_.insert(parts_.end(), parts.begin(), parts.end());
  return set(attribute, Type::kDescriptor, objects_of(parts));
}

Descriptor& Descriptor::finalize() {
  check(library().finalize(get()), "finalize a descriptor");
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

size_t version() { return library().version(); }

void* handle(int ordinal) {
  void*& handle = library().handles[ordinal];
  if (handle == nullptr) check(library().create_handle(&handle), "start");
  return handle;
}

void execute(void* handle, void* stream, const Descriptor& plan, const Descriptor& variant_pack) {
  check(library().set_stream(handle, stream), "take a stream");
  check(library().execute(handle, plan.get(), variant_pack.get()), "convolve");
}

}  // namespace dg::gpu::cudnn
