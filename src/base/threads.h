#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace pippin {

/// Starts the process's shared workers ahead of time, so that `parallel_for` allocates nothing.
void reserve_threads(int threads);

/// Calls `body(task, slot)` for each task in [0, tasks) on at most `threads` threads, the caller's
/// among them. `slot` is below `threads` and no two running calls share one. While the workers
/// serve another caller, the tasks run on the calling thread, so the cores are never
/// oversubscribed. The first exception stops the tasks not yet begun and is thrown to the caller.
void parallel_for(int64_t tasks, int threads, FunctionRef<void(int64_t task, int slot)> body);

}  // namespace pippin
