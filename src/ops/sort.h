#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// The int32 positions (A, count, B) of the first elements of x (A, N, B), were its middle axis
/// sorted. Equal elements keep their order, and NaN is larger than any number.
struct Sort final : graph::Op {
  PIPPIN_PRIMITIVE("sort");

  int64_t count = 0;
  bool descending = false;
};

}  // namespace pippin::ops
