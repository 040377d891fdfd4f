#pragma once

#include <string>
#include <vector>

#include "pippin/array_view.h"

namespace pippin {

struct Step {
  std::vector<std::string> layers;  ///< The model's own names for the layers that run here.
  Device device = Device::cpu;
  std::string kernel;
  std::string reason;
  int64_t weight_bytes = 0;  ///< Packed weights that this step is the first to use.
  int64_t live_bytes = 0;    ///< Activations and scratch in use while it runs.
  double estimated_seconds = 0;
};

/// What a prediction does, for one set of input shapes.
struct PIPPIN_API Plan {
  std::vector<Step> steps;
  int64_t peak_bytes = 0;  ///< All that pippin holds for the model and one session.
  int64_t weight_bytes = 0;
  int64_t arena_bytes = 0;
  int64_t gpu_bytes = 0;  ///< The part of `peak_bytes` that lies in the GPU's memory.
  std::string gpu;        ///< The id of the GPU that it uses; empty if none.
  int threads = 1;
  std::vector<std::string> notes;  ///< Decisions that belong to no single step.

  std::string to_string() const;
  std::string to_json() const;
};

}  // namespace pippin
