#include "stopping.hpp"

#include <unistd.h>

#include <dynagraph/dynagraph.hpp>
#include <exception>

namespace dynagraph {
namespace {

thread_local PyObject* stop_condition = nullptr;

void run_signal_handlers() {
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

bool wants_stop(std::exception_ptr& raised) {
  // Only the main thread handles signals, and a daemon thread must not take the GIL while Python exits.
  if (stop_condition == nullptr && gettid() != getpid()) return false;
  const nanobind::gil_scoped_acquire acquired;
  try {
    run_signal_handlers();
    return stop_condition != nullptr && nanobind::bool_(nanobind::handle(stop_condition)());
  } catch (const nanobind::python_error&) {
    raised = std::current_exception();
    return true;
  }
}

}  // namespace

nanobind::object exchange_stop_condition(nanobind::handle condition) {
  PyObject* const previous = std::exchange(stop_condition, condition.is_none() ? nullptr : condition.ptr());
  return previous == nullptr ? nanobind::none() : nanobind::borrow(previous);
}

void run_stoppably(const std::function<void()>& work) {
  std::exception_ptr raised;
  try {
    const nanobind::gil_scoped_release released;
    const stop_scope scope([&] { return wants_stop(raised); });
    work();
  } catch (const error&) {
    if (!raised) {
      // Ctrl-C also ends a compiler that we have started, whose failure is then not the cause.
      run_signal_handlers();
      throw;
    }
  }
  if (raised) std::rethrow_exception(raised);
}

}  // namespace dynagraph
