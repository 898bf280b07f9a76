#pragma once

#include <string>
#include <vector>

namespace dg {

// A vendor library that is loaded at run time and never unloaded, since its threads may outlive us.
class SharedLibrary {
 public:
  // Opens the first of `names` that loads. Throws DeviceError with the loader's reason if none does.
  explicit SharedLibrary(const std::vector<std::string>& names);

  const std::string& name() const { return name_; }
  // Null if the library has no such symbol.
  void* find(const char* symbol) const;

  // Points `function` at `symbol`; throws DeviceError if the library lacks it.
  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(require(symbol));
  }

 private:
  void* require(const char* symbol) const;

  void* handle_ = nullptr;
  std::string name_;
};

}  // namespace dg
