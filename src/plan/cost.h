#pragma once

#include "plan/chain.h"

namespace pippin::plan {

struct Cost {
  double cycles = 0;
  int64_t workspace_bytes = 0;  ///< Per thread.
};

/// Estimates a chain whose tiling, axes and chunks are set, from one tile in the middle.
Cost estimate(const Dataflow& flow, const Chain& chain);

}  // namespace pippin::plan
