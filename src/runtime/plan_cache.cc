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
  return find_or_compile(shelves_[&request.stage], request, lock);
}

PlanCache::Lease PlanCache::lease(const Request& request, const void* owner) {
  Lock lock(mutex_);
  Shelf& shelf = shelves_[&request.stage];
  const Compiled network = find_or_compile(shelf, request, lock);
  for (;;) {
    Slot* idle = shelf.find_idle(*network, owner, false);
    if (idle == nullptr) {
      if (fits(network->workspace_bytes())) break;
      idle = shelf.find_idle(*network, owner, true);
    }
    if (idle != nullptr) {
      idle->busy = true;
      idle->owner = owner;
      return {*this, *idle};
    }
    if (drop_idle(shelf, request.stage)) continue;
    // The planner has made one prediction fit.
    if (!any_busy()) break;
    wait(request, lock);
  }

  Slot& slot = shelf.slots.emplace_back(Slot{.network = network, .owner = owner});
  workspace_bytes_ += network->workspace_bytes();
  trim_idle(shelf, slot);
  lock.unlock();
  try {
    slot.workspace = std::make_unique<Workspace>(*network);
  } catch (...) {
    lock.lock();
    drop_slots(shelf, [&](const Slot& each) { return &each == &slot; });
    changed_.notify_all();
    throw;
  }
  return {*this, slot};
}

void PlanCache::release(const void* owner) {
  const Lock lock(mutex_);
  for (auto& [stage, shelf] : shelves_)
    drop_slots(shelf, [owner](const Slot& slot) { return slot.owner == owner && !slot.busy; });
}

bool PlanCache::has_room_for(int workspaces) {
  const Lock lock(mutex_);
  return all_networks([&](const CompiledNetwork& network) {
    const int64_t bytes = workspaces * network.workspace_bytes();
    return network.workspace_bytes() <= kLargestSpread &&
           reserved_ + weight_bytes_ + bytes <= budget_;
  });
}

PlanCache::Compiled PlanCache::find_or_compile(Shelf& shelf, const Request& request, Lock& lock) {
  require<DeviceError>(!lost_gpu_,
                       "the model runs on a GPU, which can't be used after fork; start processes "
                       "with 'spawn', or load the model with compute units 'cpu'");
  std::list<Compiled>& networks = shelf.networks;
  for (;;) {
    const auto found = std::ranges::find_if(networks, [&](const Compiled& network) {
      return network->specialization.shapes == request.shapes.shapes &&
             network->specialization.history == request.shapes.history;
    });
    if (found != networks.end()) {
      networks.splice(networks.begin(), networks, found);
      return *found;
    }
    if (!compiling_) {
      // At worst the new plan shares no packed weights with the others.
      if (networks.empty() || fits(networks.front()->program->plan().weight_bytes)) break;
      if (drop_idle(shelf, request.stage)) continue;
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

  networks.push_front(network);
  if (networks.size() > (network->has_decisions ? kMaxSegmentsPerStage : kMaxPlansPerStage)) {
    drop_slots(shelf,
               [&](const Slot& slot) { return slot.network == networks.back() && !slot.busy; });
    networks.pop_back();
  }
  count_weights(shelf);
  return network;
}

PlanCache::Slot* PlanCache::Shelf::find_idle(const CompiledNetwork& network, const void* owner,
                                             bool any_owner) {
  const auto found = std::ranges::find_if(slots, [&](const Slot& slot) {
    return slot.network.get() == &network && !slot.busy && (any_owner || slot.owner == owner);
  });
  return found == slots.end() ? nullptr : &*found;
}

void PlanCache::drop_slots(Shelf& shelf, FunctionRef<bool(Slot&)> drops) {
  shelf.slots.remove_if([&](Slot& slot) {
    if (!drops(slot)) return false;
    workspace_bytes_ -= slot.network->workspace_bytes();
    return true;
  });
}

void PlanCache::trim_idle(Shelf& shelf, const Slot& newest) {
  shelf.slots.sort([](const Slot& a, const Slot& b) { return a.last_use > b.last_use; });
  int64_t kept = 0;
  drop_slots(shelf, [&](const Slot& slot) {
    if (slot.busy || slot.owner != newest.owner || slot.network == newest.network) return false;
    kept += slot.network->workspace_bytes();
    return kept > kMaxIdleBytes;
  });
}

bool PlanCache::fits(int64_t bytes) const {
  return reserved_ + weight_bytes_ + workspace_bytes_ + bytes <= budget_;
}

// Drops a workspace, or failing that an unused plan, of `stage`. The other stages keep to their own
// shares of the budget.
bool PlanCache::drop_idle(Shelf& shelf, const graph::Stage& stage) {
  const auto oldest = std::ranges::min_element(
      shelf.slots, {}, [](const Slot& slot) { return std::pair(slot.busy, slot.last_use); });
  if (oldest != shelf.slots.end() && !oldest->busy) {
    drop_slots(shelf, [dropped = &*oldest](const Slot& slot) { return &slot == dropped; });
    return true;
  }
  // A network that can't be lowered again has only the plan that it was loaded with.
  if (compiling_ || !std::get<graph::Network>(stage.body).lower) return false;
  const auto unused = std::find_if(shelf.networks.rbegin(), shelf.networks.rend(),
                                   [](const Compiled& held) { return held.use_count() == 1; });
  if (unused == shelf.networks.rend()) return false;
  shelf.networks.erase(std::prev(unused.base()));
  count_weights(shelf);
  return true;
}

bool PlanCache::any_busy() const {
  return std::ranges::any_of(shelves_, [](const auto& entry) {
    return std::ranges::any_of(entry.second.slots, &Slot::busy);
  });
}

bool PlanCache::all_networks(FunctionRef<bool(const CompiledNetwork&)> holds) const {
  return std::ranges::all_of(shelves_, [&](const auto& entry) {
    return std::ranges::all_of(entry.second.networks,
                               [&](const Compiled& network) { return holds(*network); });
  });
}

void PlanCache::count_weights(const Shelf& shelf) {
  weight_bytes_ = weights_->held_bytes();
  // The store leaves out padding, and may be new since a fork.
  for (const Compiled& network : shelf.networks) {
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
  if (!all_networks([](const CompiledNetwork& held) { return held.program->plan().gpu.empty(); })) {
    lost_gpu_ = true;
    std::ignore = new auto(std::exchange(shelves_, {}));
    std::ignore = weights_.release();
  }
  for (auto& [stage, shelf] : shelves_) {
    drop_slots(shelf, [](Slot& slot) {
      if (slot.busy) std::ignore = slot.workspace.release();
      return slot.busy;
    });
  }
  if (std::exchange(compiling_, false)) {
    std::ignore = weights_.release();
    weights_ = std::make_unique<graph::WeightStore>();
  }
}

}  // namespace pippin::runtime
