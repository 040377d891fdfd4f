#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// The same elements in row-major order, under another shape.
struct Reshape final : graph::Op {
  PIPPIN_PRIMITIVE("reshape");

  Shape shape;
};

}  // namespace pippin::ops
