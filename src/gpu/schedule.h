#pragma once

#include "custom/op.h"
#include "gpu/kernels/generator.h"

namespace pippin::gpu {

/// A tensor in device memory, as the caller or a custom layer sees it.
struct Binding {
  std::string name;
  Array array;
  Shape shape;
  Shape strides;
  bool is_state =
      false;  ///< An input that stays on the device, or a block that is written into it.
};

inline bool is_bundled(const Binding& port) {
  return !port.is_state && port.array.bytes() <= 16384;
}

/// One step of the plan.
struct Task {
  std::vector<std::string> layers;
  std::vector<size_t> nodes;  ///< Of the graph as given; what several tasks compute is in each.
  std::string summary;        ///< Such as "pad + conv + pointwise".
  Kernels kernels;

  /// Of a custom layer that enqueues its own work, after the kernels.
  std::shared_ptr<const custom::Custom> callback;
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;

  double seconds = 0;  ///< Estimated.
  int64_t weight_bytes = 0;
  int64_t live_bytes = 0;
};

/// All that a graph does on a GPU, made without touching one.
struct Schedule {
  std::vector<Task> tasks;
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;
  Task state_writes;  ///< It puts the blocks into the states, once a run has succeeded.
  std::map<int, graph::Packing> weights;  ///< By array.
  int array_count = 0;
  std::map<int, int64_t> offsets;  ///< By array, in the arena.
  int64_t weight_bytes = 0;
  int64_t arena_bytes = 0;
  int64_t state_bytes = 0;
  /// The small inputs, and the small outputs, lie together in the arena and move in one copy.
  struct Bundle {
    int64_t offset = 0;
    int64_t bytes = 0;
  };
  std::array<Bundle, 2> bundles;

  /// The host memory through which ports go.
  int64_t pinned_bytes() const;
  int64_t device_bytes() const { return weight_bytes + arena_bytes + state_bytes; }
  int64_t peak_bytes() const { return device_bytes() + pinned_bytes(); }
};

inline constexpr int64_t kDeviceAlignment = 512;  // What OpenCL devices ask of a part of a buffer.

/// Throws `UnsupportedError` naming a layer that is past a kernel's limits.
Schedule make_schedule(const graph::Graph& graph, const Target& target, Precision precision,
                       size_t tiling_rank = 0);

/// The estimated seconds to move a tensor between the caller's memory and the device.
double transfer_seconds(const Target& target, int64_t bytes, int threads);

}  // namespace pippin::gpu
