#pragma once

#include "plan/program.h"
#include "plan/schedule.h"

namespace pippin::plan {

/// Both arguments outlive the executor. `weights` has one entry for each packing of the schedule.
std::unique_ptr<Executor> make_cpu_executor(const Schedule& schedule,
                                            std::span<const graph::WeightStore::Packed> weights);

}  // namespace pippin::plan
