#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// Greedy non-maximum suppression. It goes through the boxes in order, and keeps each that overlaps
/// no kept box of its class by more than the threshold (intersection over union).
///
/// Inputs: float boxes (A, 4, N), as the low ends on two axes and then the high ends; int32 classes
/// (A, N), negative for a box to leave out; the float threshold (1). Output: the int32 positions
/// (A, count) of the first boxes kept, then -1.
struct Suppress final : graph::Op {
  PIPPIN_PRIMITIVE("suppress");

  int64_t count = 0;

  /// Of boxes `i` and `j` of one batch, whose rows are `n` long.
  static bool overlap(const float* boxes, int64_t n, int64_t i, int64_t j, float threshold) {
    const auto shared = [&](int64_t a, int64_t b) {
      const auto side = [&](const float* low, const float* high) {
        return std::max(std::min(high[a], high[b]) - std::max(low[a], low[b]), 0.0F);
      };
      return side(boxes, boxes + 2 * n) * side(boxes + n, boxes + 3 * n);
    };
    const float both = shared(i, j);
    return both > threshold * (shared(i, i) + shared(j, j) - both);
  }
};

}  // namespace pippin::ops
