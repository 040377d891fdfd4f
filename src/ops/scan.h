#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// The running sums along the middle axis of x (A, N, B), each with its own element.
struct Scan final : graph::Op {
  PIPPIN_PRIMITIVE("scan");
};

}  // namespace pippin::ops
