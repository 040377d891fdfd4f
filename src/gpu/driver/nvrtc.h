#pragma once

#include <string>

namespace pippin::gpu {

/// NVIDIA's run-time compiler, from the system or from NVIDIA's pip packages.
class Nvrtc {
 public:
  /// Opens the newest whose code a driver for CUDA `major` can load, once per process. Throws
  /// `DeviceError` saying how to install one.
  static const Nvrtc& get(int major);

  virtual ~Nvrtc() = default;

  /// Machine code for a compute capability such as 90.
  virtual std::string compile(const std::string& source, int architecture) const = 0;
};

}  // namespace pippin::gpu
