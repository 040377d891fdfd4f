#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// exp(x) / sum(exp(x)) along one axis, free of overflow.
struct Softmax final : graph::Op {
  PIPPIN_PRIMITIVE("softmax");

  int axis = 0;
};

}  // namespace pippin::ops
