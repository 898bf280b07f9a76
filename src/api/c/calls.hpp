#pragma once

#include <absl/functional/function_ref.h>
#include <dynagraph/dynagraph.h>

#include <dynagraph/dynagraph.hpp>

// What every function of the C API does around its work: it checks pointers, and makes exceptions a status.
namespace dg::c_api {

struct Needed {
  const char* function;
  const char* names;  // with commas between them
  std::initializer_list<const void*> pointers;
};

// The calling function's parameters that must not be null.
#define DG_NEEDS(...) (dg::c_api::Needed{__func__, #__VA_ARGS__, {__VA_ARGS__}})

dynagraph_status guarded(const Needed& needed, absl::FunctionRef<void()> work) noexcept;

class UnknownTarget : public dynagraph::input_error {
 public:
  using input_error::input_error;
};

void check_index(size_t index, size_t size);

template <class T>
std::vector<T> array_at(const T* first, size_t size) {
  if (first == nullptr && size > 0) throw dynagraph::input_error("an array that is not empty is null");
  std::vector<T> items(first, first + size);
  if constexpr (std::is_pointer_v<T>) {
    for (const T item : items) {
      if (item == nullptr) throw dynagraph::input_error("an item of the array is null");
    }
  }
  return items;
}

template <class Handle>
auto values_at(const Handle* const* first, size_t size) {
  std::vector<decltype(Handle::value)> values;
  for (const Handle* handle : array_at(first, size)) values.push_back(handle->value);
  return values;
}

template <class List>
const auto& item_at(const List& list, size_t index) {
  check_index(index, list.size());
  return *std::next(list.begin(), index);
}

// The lists keep their items side by side.
template <class NamedList>
size_t position_of(const NamedList& list, const std::string& name) {
  const auto* const item = &list[name];
  return item - &list.front();
}

// `out` may be null if there are no names.
void write_names(const char** out, const std::vector<std::string>& names);

}  // namespace dg::c_api
