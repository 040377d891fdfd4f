#pragma once

#include <condition_variable>
#include <list>
#include <unordered_map>

#include "base/function_ref.h"
#include "runtime/compiled_network.h"
#include "runtime/fork_safe_mutex.h"

namespace pippin::runtime {

/// The plans and workspaces of one model, kept within its budget. What has been idle longest makes
/// room for what is new; when all is in use, callers wait.
class PlanCache {
  struct Slot;

 public:
  using Compiled = std::shared_ptr<const CompiledNetwork>;

  /// A stage to plan, with the options that hold its share of the budget.
  struct Request {
    const graph::Stage& stage;
    const graph::Specialization& shapes;
    const Options& options;
    /// Called while waiting; it may throw.
    const std::function<void(double)>* progress = nullptr;
  };

  /// The sole use of a workspace.
  class Lease {
   public:
    Lease(PlanCache& cache, Slot& slot) : cache_(cache), slot_(slot) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    const CompiledNetwork& network() const { return *slot_.network; }
    Workspace& workspace() const { return *slot_.workspace; }

   private:
    PlanCache& cache_;
    Slot& slot_;
  };

  /// In bytes, of which the model itself holds `reserved`; or `kSmallestBudget` for no more than
  /// one prediction needs. Set it before sharing the cache.
  void set_budget(int64_t budget, int64_t reserved) {
    budget_ = budget;
    reserved_ = reserved;
  }

  Compiled compiled(const Request& request);

  /// A workspace goes back to the same `owner` unless the budget forces it elsewhere, so that a
  /// session never has to make a second one. Those of a null owner are shared.
  Lease lease(const Request& request, const void* owner);

  /// Frees the workspaces of an owner that is going away.
  void release(const void* owner);

  /// Whether each plan's workspace is small, and the budget holds this many of it.
  bool has_room_for(int workspaces);

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Slot {
    Compiled network;
    std::unique_ptr<Workspace> workspace;
    const void* owner = nullptr;
    bool busy = true;
    uint64_t last_use = 0;
  };

  /// What is held for one stage.
  struct Shelf {
    std::list<Compiled> networks;  ///< The latest used first.
    std::list<Slot> slots;

    Slot* find_idle(const CompiledNetwork& network, const void* owner, bool any_owner);
  };

  Compiled find_or_compile(Shelf& shelf, const Request& request, Lock& lock);
  void drop_slots(Shelf& shelf, FunctionRef<bool(Slot&)> drops);
  void trim_idle(Shelf& shelf, const Slot& newest);
  bool fits(int64_t bytes) const;
  bool drop_idle(Shelf& shelf, const graph::Stage& stage);
  bool any_busy() const;
  bool all_networks(FunctionRef<bool(const CompiledNetwork&)> holds) const;
  void count_weights(const Shelf& shelf);
  void wait(const Request& request, Lock& lock);
  void forget_other_threads();

  int64_t budget_ = kSmallestBudget;
  int64_t reserved_ = 0;
  std::condition_variable changed_;
  int waiting_ = 0;
  bool compiling_ = false;  ///< One at a time, and only that thread touches `weights_`.
  std::unique_ptr<graph::WeightStore> weights_ = std::make_unique<graph::WeightStore>();
  int64_t weight_bytes_ = 0;
  int64_t workspace_bytes_ = 0;
  std::unordered_map<const graph::Stage*, Shelf> shelves_;
  uint64_t clock_ = 0;
  bool lost_gpu_ = false;  ///< This is a forked child of a process whose plans use a GPU.
  ForkSafeMutex mutex_{[this] { forget_other_threads(); }};
};

}  // namespace pippin::runtime
