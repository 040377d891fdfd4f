#pragma once

#include "gpu/driver/context.h"
#include "gpu/schedule.h"
#include "plan/program.h"

namespace pippin::gpu {

/// Weights in device memory. Programs of one model share them through its weight store.
struct Uploaded {
  Handle block;
  Address address;
};

/// A schedule whose kernels and weights are on the device.
struct Loaded {
  Schedule schedule;  ///< Without the kernels' sources and the weights' recipes.
  Context& context;
  int threads;
  double seconds = 0;
  std::vector<Handle> kernels;  ///< Of all tasks in order, and then of the state's writes.
  std::map<int, std::shared_ptr<const Uploaded>> weights;
};

std::unique_ptr<plan::Executor> make_executor(const Loaded& program);

}  // namespace pippin::gpu
