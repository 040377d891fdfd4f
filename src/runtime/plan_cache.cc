#include "runtime/plan_cache.h"

#include <chrono>
#include <utility>

#include "base/fail.h"
#include "plan/budget_error.h"

namespace pippin::runtime {
namespace {

constexpr size_t kMaxPlansPerStage = 64;
// A loop whose shapes grow has a segment for each turn.
constexpr size_t kMaxSegmentsPerStage = 2048;

// What an owner may keep for a stage's other shapes, however large the budget.
constexpr int64_t kMaxIdleBytes = int64_t{128} << 20;

// A plan that needs more keeps every core busy by itself.
constexpr int64_t kLargestSpread = int64_t{32} << 20;

constexpr std::chrono::milliseconds kProgressInterval{50};

}  // namespace

PlanCache::Lease::~Lease() {
  const Lock lock(cache_.mutex_);
  slot_.busy = false;
  slot_.last_use = ++cache_.clock_;
  if (cache_.waiting_ > 0) cache_.changed_.notify_all();
}

PlanCache::Compiled PlanCache::compiled(const Request& request) {
  Lock lock(mutex_);
  return find_or_compile(request, lock);
}

PlanCache::Lease PlanCache::lease(const Request& request, const void* owner) {
  Lock lock(mutex_);
  const Compiled network = find_or_compile(request, lock);
  for (;;) {
    Slot* idle = find_idle(*network, owner, false);
    if (idle == nullptr) {
      if (fits(network->workspace_bytes())) break;
      idle = find_idle(*network, owner, true);
    }
    if (idle != nullptr) {
      idle->busy = true;
      idle->owner = owner;
      return {*this, *idle};
    }
    if (drop_idle(&request.stage)) continue;
    // The planner has made one prediction fit.
    if (!any_busy()) break;
    wait(request, lock);
  }

  const auto slot = slots_.insert(slots_.end(), Slot{.network = network, .owner = owner});
  trim_idle(*slot);
  lock.unlock();
  try {
    slot->workspace = std::make_unique<Workspace>(*network);
  } catch (...) {
    lock.lock();
    slots_.erase(slot);
    changed_.notify_all();
    throw;
  }
  return {*this, *slot};
}

void PlanCache::release(const void* owner) {
  const Lock lock(mutex_);
  slots_.remove_if([owner](const Slot& slot) { return slot.owner == owner && !slot.busy; });
}

bool PlanCache::has_room_for(int workspaces) {
  const Lock lock(mutex_);
  return std::ranges::all_of(networks_, [&](const Compiled& network) {
    const int64_t bytes = workspaces * network->workspace_bytes();
    return network->workspace_bytes() <= kLargestSpread &&
           reserved_ + weight_bytes_ + bytes <= budget_;
  });
}

PlanCache::Compiled PlanCache::find_or_compile(const Request& request, Lock& lock) {
  require<DeviceError>(!lost_gpu_,
                       "the model runs on a GPU, which can't be used after fork; start processes "
                       "with 'spawn', or load the model with compute units 'cpu'");
  const auto of_stage = [&](const Compiled& network) { return network->stage == &request.stage; };
  for (;;) {
    const auto found = std::ranges::find_if(networks_, [&](const Compiled& network) {
      return of_stage(network) && network->specialization.shapes == request.shapes.shapes &&
             network->specialization.history == request.shapes.history;
    });
    if (found != networks_.end()) {
      networks_.splice(networks_.begin(), networks_, found);
      return *found;
    }
    if (!compiling_) {
      // At worst the new plan shares no packed weights with the others.
      const auto sibling = std::ranges::find_if(networks_, of_stage);
      if (sibling == networks_.end() || fits((*sibling)->program->plan().weight_bytes)) break;
      if (drop_idle(&request.stage)) continue;
      if (!any_busy()) break;
    }
    wait(request, lock);
  }

  compiling_ = true;
  lock.unlock();
  const auto finish = [&] {
    lock.lock();
    compiling_ = false;
    changed_.notify_all();
  };
  Compiled network;
  try {
    network = std::make_shared<const CompiledNetwork>(request.stage, request.shapes,
                                                      request.options, *weights_);
  } catch (const plan::BudgetError& error) {
    finish();
    if (!request.options.memory_budget) throw;
    throw error.within(budget_, budget_ - *request.options.memory_budget);
  } catch (...) {
    finish();
    throw;
  }
  finish();

  networks_.push_front(network);
  if (static_cast<size_t>(std::ranges::count_if(networks_, of_stage)) >
      (network->has_decisions ? kMaxSegmentsPerStage : kMaxPlansPerStage)) {
    const auto oldest =
        std::prev(std::find_if(networks_.rbegin(), networks_.rend(), of_stage).base());
    slots_.remove_if([&](const Slot& slot) { return slot.network == *oldest && !slot.busy; });
    networks_.erase(oldest);
  }
  count_weights();
  return network;
}

PlanCache::Slot* PlanCache::find_idle(const CompiledNetwork& network, const void* owner,
                                      bool any_owner) {
  const auto found = std::ranges::find_if(slots_, [&](const Slot& slot) {
    return slot.network.get() == &network && !slot.busy && (any_owner || slot.owner == owner);
  });
  return found == slots_.end() ? nullptr : &*found;
}

void PlanCache::trim_idle(const Slot& newest) {
  slots_.sort([](const Slot& a, const Slot& b) { return a.last_use > b.last_use; });
  int64_t kept = 0;
  slots_.remove_if([&](const Slot& slot) {
    if (slot.busy || slot.owner != newest.owner || slot.network == newest.network ||
        slot.network->stage != newest.network->stage) {
      return false;
    }
    kept += slot.network->workspace_bytes();
    return kept > kMaxIdleBytes;
  });
}

bool PlanCache::fits(int64_t bytes) const {
  for (const Slot& slot : slots_) bytes += slot.network->workspace_bytes();
  return reserved_ + weight_bytes_ + bytes <= budget_;
}

// Drops a workspace, or failing that an unused plan of `stage`. The other stages keep to their own
// shares of the budget.
bool PlanCache::drop_idle(const graph::Stage* stage) {
  auto oldest = slots_.end();
  for (auto slot = slots_.begin(); slot != slots_.end(); ++slot) {
    if (slot->busy || slot->network->stage != stage) continue;
    if (oldest == slots_.end() || slot->last_use < oldest->last_use) oldest = slot;
  }
  if (oldest != slots_.end()) {
    slots_.erase(oldest);
    return true;
  }
  // A network that can't be lowered again has only the plan that it was loaded with.
  if (compiling_ || !std::get<graph::Network>(stage->body).lower) return false;
  const auto unused = std::find_if(networks_.rbegin(), networks_.rend(), [&](const Compiled& held) {
    return held->stage == stage && held.use_count() == 1;
  });
  if (unused == networks_.rend()) return false;
  networks_.erase(std::prev(unused.base()));
  count_weights();
  return true;
}

bool PlanCache::any_busy() const { return std::ranges::any_of(slots_, &Slot::busy); }

void PlanCache::count_weights() {
  weight_bytes_ = weights_->held_bytes();
  // Weights on a GPU are not in the store.
  for (const Compiled& network : networks_) {
    weight_bytes_ = std::max(weight_bytes_, network->program->plan().weight_bytes);
  }
}

void PlanCache::wait(const Request& request, Lock& lock) {
  ++waiting_;
  changed_.wait_for(lock, kProgressInterval);
  --waiting_;
  if (request.progress == nullptr) return;
  lock.unlock();
  (*request.progress)(0);
  lock.lock();
}

// What those threads were using may be half changed, so it is abandoned rather than destroyed.
void PlanCache::forget_other_threads() {
  new (&changed_) std::condition_variable;
  waiting_ = 0;
  // Even freeing GPU memory would call a driver whose threads are gone.
  if (std::ranges::any_of(
          networks_, [](const Compiled& held) { return !held->program->plan().gpu.empty(); })) {
    lost_gpu_ = true;
    std::ignore = new auto(std::pair(std::move(slots_), std::move(networks_)));
    std::ignore = weights_.release();
  }
  slots_.remove_if([](Slot& slot) {
    if (slot.busy) std::ignore = slot.workspace.release();
    return slot.busy;
  });
  if (std::exchange(compiling_, false)) {
    std::ignore = weights_.release();
    weights_ = std::make_unique<graph::WeightStore>();
  }
}

}  // namespace pippin::runtime
