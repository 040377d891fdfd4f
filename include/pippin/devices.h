#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pippin/export.h"

namespace pippin {

/// A device that a GPU driver offers, or a driver that offers none.
struct DeviceDescription {
  std::string id;  ///< For `Options::gpu`, as in "cuda:0"; just "cuda" or "opencl" for a driver.
  std::string name;
  bool is_gpu = false;  ///< OpenCL also offers CPUs; those run only when named.
  int64_t memory_bytes = 0;
  std::string problem;  ///< Why it is unusable; empty if it is usable.
};

/// Opens the GPU drivers and lists what they offer.
PIPPIN_API std::vector<DeviceDescription> devices();

}  // namespace pippin
