#pragma once

#include <map>

#include "base/arena.h"
#include "plan/schedule.h"
#include "plan/tiling.h"

namespace pippin::plan {

/// Decides which tensors are stored whole. It starts with all of them, and gives up one at a time:
/// the jobs that made it then run in bands inside each step that needs it.
class Scheduler {
 public:
  Scheduler(std::shared_ptr<Dataflow> flow, const Thrift& thrift, const Limits& limits);

  /// Gives up each tensor that costs no time to give up.
  /// If `frugal`, not one whose sources are larger and would be held in its place.
  void fuse(bool frugal);

  /// Gives up a tensor that is held when most memory is in use: the one that costs the least time
  /// for its size. Returns false if none would help.
  bool shed();

  /// The arena and the time as things stand, with estimated workspaces.
  Schedule sketch();
  Schedule finish();

 private:
  struct Change {
    int tensor;
    std::map<int, Chain> chains;  // By job.
    double old_cycles = 0;
    double new_cycles = 0;
  };

  struct Leases {
    std::vector<Lifetime> leases;
    std::vector<int> of_tensor;
    std::vector<int> tensors;         // Per lease; `kNone` for a step's tallies.
    std::vector<int64_t> live_bytes;  // Per step.
  };

  bool can_give_up(int tensor) const;
  std::vector<int> steps_that_read(int tensor) const;
  int64_t held_longer(int tensor, int last_step) const;
  std::optional<Change> try_giving_up(int tensor, const std::vector<int>& steps);
  void commit(Change change);
  Leases lease_memory();
  int64_t allow_overwriting(int job, int step, Leases& memory);
  void fit_workspace(Chain& chain) const;

  std::shared_ptr<Dataflow> flow_;
  Thrift thrift_;
  Limits limits_;
  std::vector<bool> stored_;
  std::map<int, Chain> steps_;                 // By the job that they end in.
  std::map<std::pair<int, int>, Lead> leads_;  // By step and input.
};

}  // namespace pippin::plan
