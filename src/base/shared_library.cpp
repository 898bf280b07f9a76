#include "base/shared_library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace dg {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names) {
  std::string reason = "not found";
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) {
      name_ = name;
      return;
    }
    // A library that is present and broken says more than the absent ones.
    const std::string failure = dlerror();
    if (!failure.starts_with(name + ": cannot open")) reason = failure;
  }
  throw DeviceError() << "cannot load " << join(names, " or ") << ": " << reason;
}

void* SharedLibrary::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* SharedLibrary::require(const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr) throw DeviceError() << name_ << " has no function " << symbol;
  return address;
}

}  // namespace dg
