#pragma once

#include "pippin/options.h"
#include "plan/schedule.h"

namespace pippin::plan {

struct Budgeted {
  Schedule schedule;
  int64_t budget = 0;
  int threads = 1;  ///< That were allowed.
  /// Of the fastest schedule, whatever it needs.
  int64_t fastest_bytes = 0;
  double fastest_cycles = 0;
};

/// The fastest schedule found within the budget. Throws `MemoryError` if there is none.
Budgeted schedule_within_budget(const graph::Graph& graph, const Options& options);

}  // namespace pippin::plan
