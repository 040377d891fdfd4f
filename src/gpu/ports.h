#pragma once

#include "gpu/driver/context.h"
#include "gpu/schedule.h"
#include "plan/state_tensor.h"

namespace pippin::gpu {

/// Takes the inputs, or the outputs, between the caller's memory and where the kernels have them.
class Ports {
 public:
  Ports(Context& context, const Schedule& schedule, bool outputs, void* arena, int threads);

  /// Moves a state to the device if it isn't there, and has the next run use it in place.
  void take_state(size_t index, plan::StateTensor& state, Queue& queue);
  /// From now on the port is left where the kernels have it.
  void leave_alone(size_t index) { ports_[index].kept = true; }

  /// Sets where the kernels find each port in a run with these views: in the caller's own GPU
  /// memory if that is laid out as they expect, else at home. Returns whether any has moved.
  bool place(std::span<const ArrayView> views, std::vector<Address>& addresses);

  // For the views last placed.
  void send(Queue& queue, std::span<const ArrayView> views);
  void fetch(Queue& queue, std::span<const ArrayView> views);
  /// Once the queue has finished what `fetch` began.
  void deliver(std::span<const ArrayView> views);

 private:
  enum class Route : uint8_t { none, converted, copied };

  struct Port {
    const Binding& binding;
    Address home;
    bool kept = false;
    Route route = Route::none;
    Address resident;  // The caller's GPU memory.
    Handle pinned;
    Handle own;  // The home of a state that wasn't offered.

    // The kernel that converts views like the last one that needed it.
    Handle converter;
    Launch conversion;
    ArrayView converted;
  };

  Address place(Port& port, const ArrayView& view);
  ArrayView staged(Port& port);
  bool copies_bundle() const;
  void convert(Queue& queue, Port& port, const ArrayView& view);

  Context& context_;
  bool outputs_;
  int threads_;
  std::vector<Port> ports_;
  Address bundle_;
  int64_t bundle_bytes_;
  Handle pinned_bundle_;
};

}  // namespace pippin::gpu
