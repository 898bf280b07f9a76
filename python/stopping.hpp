#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

// How Ctrl-C and `dynagraph.stop_scope` reach a long call.
namespace dynagraph {

// Sets the calling thread's condition, a callable or None, and returns the one before. The caller keeps it
// alive.
nanobind::object exchange_stop_condition(nanobind::handle condition);

// Runs `work` without the GIL. It stops if the condition holds, or with the exception that it or a signal
// handler raises.
void run_stoppably(const std::function<void()>& work);

template <class Function>
auto stoppable(const Function& function) {
  std::optional<std::invoke_result_t<Function>> result;
  run_stoppably([&] { result.emplace(function()); });
  return *std::move(result);
}

}  // namespace dynagraph
