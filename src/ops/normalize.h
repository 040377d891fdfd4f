#pragma once

#include "ops/axes.h"
#include "ops/primitive.h"

namespace pippin::ops {

/// (x - mean) / sqrt(variance + epsilon) over some axes: layer, instance and group norm, whose
/// scale and shift follow as a pointwise operation.
struct Normalize final : graph::Op {
  PIPPIN_PRIMITIVE("normalize");

  Axes axes;
  float epsilon = 0;
};

}  // namespace pippin::ops
