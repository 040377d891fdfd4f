#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// Output axis `i` is input axis `order[i]`.
struct Transpose final : graph::Op {
  PIPPIN_PRIMITIVE("transpose");

  Shape order;
};

}  // namespace pippin::ops
