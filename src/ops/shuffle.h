#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// Moves channels of x (N, C, H, W) into square blocks of pixels, or back.
///
/// Pixel (i, j) of a block in shallow channel c is the deep channel `(c * block + i) * block + j`
/// with `channel_major` (pixel shuffle), else `(i * block + j) * shallow_channels + c`.
struct Shuffle final : graph::Op {
  PIPPIN_PRIMITIVE("shuffle");

  int64_t block = 1;
  bool to_space = true;
  bool channel_major = true;
};

}  // namespace pippin::ops
