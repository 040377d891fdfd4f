#pragma once

#include "pippin/plan.h"
#include "plan/budget.h"

namespace pippin::plan {

/// One step for each pass of the schedule, and what the budget cost.
Plan describe(const Budgeted& budgeted);

}  // namespace pippin::plan
