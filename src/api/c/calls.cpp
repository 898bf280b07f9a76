#include "api/c/calls.hpp"

#include <absl/strings/str_split.h>

#include "api/access.hpp"
#include "base/text.hpp"

namespace dg::c_api {
namespace {

struct Failure {
  std::exception_ptr exception;  // owns the message, so that reporting allocates nothing
  const char* message = "";
};
thread_local Failure last_failure;

struct StopCallback {
  bool (*requested)(void*) = nullptr;
  void* data = nullptr;
};
thread_local StopCallback stop_callback;

void check_pointers(const Needed& needed) {
  const auto* const null = std::ranges::find(needed.pointers, nullptr);
  if (null == needed.pointers.end()) return;
  const std::vector<std::string> names = absl::StrSplit(needed.names, ", ");
  throw dynagraph::input_error(
      cat(needed.function, ": `", names[null - needed.pointers.begin()], "` is null"));
}

dynagraph_status status_of(const std::exception& failure) {
  if (dynamic_cast<const UnknownTarget*>(&failure)) return dynagraph_status_unknown_target;
  if (dynamic_cast<const dynagraph::input_error*>(&failure)) return dynagraph_status_bad_param;
  if (dynamic_cast<const dynagraph::model_error*>(&failure)) return dynagraph_status_model_error;
  if (dynamic_cast<const dynagraph::run_error*>(&failure)) return dynagraph_status_run_error;
  if (dynamic_cast<const dynagraph::device_error*>(&failure)) return dynagraph_status_device_error;
  if (dynamic_cast<const dynagraph::stopped_error*>(&failure)) return dynagraph_status_stopped;
  return dynagraph_status_unknown_error;
}

}  // namespace

dynagraph_status guarded(const Needed& needed, absl::FunctionRef<void()> work) noexcept {
  try {
    dynagraph::with_public_errors([&] {
      check_pointers(needed);
      std::optional<dynagraph::stop_scope> scope;
      if (stop_callback.requested != nullptr)
        scope.emplace([callback = stop_callback] { return callback.requested(callback.data); });
      work();
    });
    return dynagraph_status_success;
  } catch (const std::exception& failure) {
    last_failure = {std::current_exception(), failure.what()};
    return status_of(failure);
  } catch (...) {
    last_failure = {nullptr, "a callback has thrown an exception"};
    return dynagraph_status_unknown_error;
  }
}

void check_index(size_t index, size_t size) {
  if (index >= size) throw dynagraph::input_error(cat("there is no item ", index, " among ", size));
}

void write_names(const char** out, const std::vector<std::string>& names) {
  if (out == nullptr && !names.empty()) throw dynagraph::input_error("the array for the names is null");
  std::ranges::transform(names, out, [](const std::string& name) { return name.c_str(); });
}

}  // namespace dg::c_api

const char* dynagraph_get_last_error_message() { return dg::c_api::last_failure.message; }

dynagraph_status dynagraph_set_stop_callback(bool (*requested)(void*), void* data) {
  dg::c_api::stop_callback = {requested, data};
  return dynagraph_status_success;
}
