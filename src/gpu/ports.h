#pragma once

#include "gpu/driver/context.h"
#include "gpu/schedule.h"

namespace pippin::gpu {

/// Takes one port's elements between the caller's memory and where the kernels have them.
class PortMover {
 public:
  /// `home` is the port's place in the arena.
  PortMover(Context& context, const Binding& binding, Address home, int threads)
      : context_(context), binding_(binding), home_(home), threads_(threads) {}

  /// Where the kernels find the port in a run with this view: in the caller's own GPU memory if
  /// that is laid out as they expect, else at home.
  Address place(const ArrayView& view);

  // For the view last placed.
  void send(Queue& queue, const ArrayView& view);
  void fetch(Queue& queue, const ArrayView& view);
  /// Once the queue has finished what `fetch` began.
  void deliver(const ArrayView& view);

 private:
  ArrayView staged();
  void convert(Queue& queue, const ArrayView& view, bool inward);

  Context& context_;
  const Binding& binding_;
  Address home_;
  int threads_;
  Address resident_;  // The caller's GPU memory.
  bool direct_ = false;
  Handle pinned_;

  // The kernel that converts views like the last one that needed it.
  Handle converter_;
  Launch conversion_;
  ArrayView converted_;
};

}  // namespace pippin::gpu
