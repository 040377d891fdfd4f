#pragma once

#include "plan/chain.h"

namespace pippin::plan {

/// A chain with its place in memory.
struct Pass {
  enum class Waves : uint8_t { none, forwards, backwards };

  Chain chain;
  Waves waves = Waves::none;  ///< The order that keeps the output off what is still to be read.
  int64_t tally_offset = 0;
  int64_t workspace_offset = 0;
  int64_t workspace_stride = 0;  ///< From one thread's to the next.
  int64_t live_bytes = 0;
};

/// All that a prediction on the CPU does. Chains point into `flow`.
struct Schedule {
  std::shared_ptr<Dataflow> flow;
  Thrift thrift;
  std::vector<Pass> passes;
  std::vector<int64_t> offsets;  ///< Per tensor: its place in the arena, or `kNone`.
  int64_t arena_bytes = 0;
  int threads = 1;      ///< The most that a step is cut for.
  int max_threads = 1;  ///< The most that a kernel may use by itself.
  double cycles = 0;

  /// What must fit the budget. While loading there is no arena yet, but one constant is unpacked.
  int64_t needed_bytes() const {
    return flow->weight_bytes + std::max(arena_bytes, flow->largest_constant_bytes);
  }
  const Pass* fullest_pass() const;
};

}  // namespace pippin::plan
