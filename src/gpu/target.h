#pragma once

#include <cstdint>

namespace pippin::gpu {

inline constexpr int kLargestCluster = 8;

enum class Api : uint8_t { cuda, opencl };

/// All that kernels and estimates know of a device, so that they can be made without one.
struct Target {
  Api api = Api::opencl;
  int architecture = 0;  ///< CUDA's compute capability, as in 90; 0 for OpenCL.
  int units = 1;         ///< Multiprocessors.
  int max_threads = 256;
  int64_t shared_bytes = int64_t{32} * 1024;  ///< The most that one group of threads can have.

  double clock = 1e9;       ///< Hertz.
  double lanes = 64;        ///< Multiply-adds in float32 per unit and clock.
  double bandwidth = 1e11;  ///< Of its memory, in bytes per second.
  double link_bandwidth = 1e10;
  double launch_seconds = 1e-5;  ///< What each kernel adds, however little it does.
  double wait_seconds = 1e-4;    ///< To start a prediction and learn of its end.

  /// The time of a thread that takes this many dependent trips to memory.
  double serial_seconds(int64_t trips) const { return static_cast<double>(trips) * 100 / clock; }
  /// Units come in sets that large clusters don't fill: they get 120 of an H100's 132.
  int units_for(int64_t cluster) const { return cluster > 2 ? units * 10 / 11 : units; }

  bool has_tensor_cores() const { return architecture >= 80; }
  bool has_warpgroups() const { return architecture == 90; }
  /// Groups that run together and write to each other's shared memory; and bulk copies.
  bool has_clusters() const { return architecture >= 90; }
  /// Whether a kernel can start while the one before it ends.
  bool overlaps_launches() const { return architecture >= 90; }
};

}  // namespace pippin::gpu
