#pragma once

#include "plan/chain.h"

namespace pippin::plan {

struct Limits {
  int threads = 1;
  int64_t workspace_bytes = 0;  ///< Per thread. It is exceeded if no tiling keeps to it.
  /// An output of this size or more is made in waves, so that it can overwrite an input.
  int64_t overwriting_bytes = 0;
  int waves = 0;
  /// Every step has its workspace in the same place, where it stays in cache. That takes more room.
  bool one_workspace = false;
};

/// Sets a chain's tiling to the fastest one found, with its estimated time and workspace.
void choose_tiling(const Dataflow& flow, Chain& chain, const Limits& limits);

}  // namespace pippin::plan
