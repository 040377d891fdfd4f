#pragma once

#include "gpu/driver/context.h"
#include "gpu/schedule.h"
#include "plan/program.h"

namespace pippin::gpu {

/// Compiles a schedule's kernels and uploads its weights. The steps of its plan have no reasons.
std::unique_ptr<plan::Program> make_program(Schedule schedule, Context& context, int threads,
                                            graph::WeightStore& weights);

}  // namespace pippin::gpu
