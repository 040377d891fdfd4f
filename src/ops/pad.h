#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// Adds elements before and after each axis.
struct Pad final : graph::Op {
  PIPPIN_PRIMITIVE("pad");

  /// A reflection leaves out the edge element, and is shorter than the axis.
  enum class Mode : uint8_t { constant, reflect, replicate };

  Mode mode = Mode::constant;
  Shape before;  ///< One per axis, not negative.
  Shape after;
  double value = 0;
};

}  // namespace pippin::ops
