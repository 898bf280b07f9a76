#pragma once

#include <cstddef>
#include <functional>

namespace dg {

// The cores that this process may use.
size_t available_cores();

// Calls `job` for each number below `count`, on the caller's thread and on new ones, up to `threads` in all.
// It suits long jobs, such as compiling. After a failure no further job starts, and that of the lowest number
// is rethrown. The jobs share the caller's StopScope.
void run_in_parallel(size_t count, size_t threads, const std::function<void(size_t)>& job);

}  // namespace dg
