#pragma once

#include "ops/axes.h"
#include "ops/primitive.h"

namespace pippin::ops {

/// Reduces some axes, which stay with size 1. The arg kinds take one axis, give int32, and pick the
/// first of equals.
struct Reduce final : graph::Op {
  PIPPIN_PRIMITIVE("reduce");

  enum class Kind : uint8_t { sum, mean, product, max, min, argmax, argmin };

  Kind kind = Kind::sum;
  Axes axes;
};

}  // namespace pippin::ops
