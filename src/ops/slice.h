#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// Output index `i` on an axis is input index `begin + i * step`, which lies inside the input.
/// A negative step reverses; a step of zero repeats one element, which is how to broadcast.
struct Slice final : graph::Op {
  PIPPIN_PRIMITIVE("slice");

  Shape begin;
  Shape step;
  Shape shape;  ///< Of the output.
};

}  // namespace pippin::ops
