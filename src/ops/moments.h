#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// The statistics of each channel of a float x (N, C, H, W), as float32 (N, C, 2, 1): its mean,
/// then its variance. They can be gathered band by band while x is made.
struct Moments final : graph::Op {
  PIPPIN_PRIMITIVE("moments");
};

}  // namespace pippin::ops
