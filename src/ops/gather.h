#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// out[a, m, b] = x[a, indices[a, m, b], b].
///
/// Inputs: x (A, N, B); int32 indices (A or 1, M, B or 1). A negative index counts from the end,
/// and one that is still outside the axis takes the nearest end.
struct Gather final : graph::Op {
  PIPPIN_PRIMITIVE("gather");

  static int64_t position(int64_t index, int64_t size) {
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size - 1);
  }
};

}  // namespace pippin::ops
