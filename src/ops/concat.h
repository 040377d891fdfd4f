#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// Joins its inputs along one axis.
struct Concat final : graph::Op {
  PIPPIN_PRIMITIVE("concat");

  int axis = 0;
};

}  // namespace pippin::ops
