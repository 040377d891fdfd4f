#include "plan/scheduler.h"

#include <cmath>
#include <set>

#include "base/buffer.h"

namespace pippin::plan {
namespace {

// Of two plans that are about as fast, the leaner is taken. A tensor past the size of a workspace
// may cost about what its pages would in the first prediction.
constexpr double kAboutAsFast = 1.01;
constexpr double kCyclesPerByteSaved = 0.35;
// A tensor that more steps read is not worth making again for each.
constexpr size_t kMaxReaders = 24;

}  // namespace

const Pass* Schedule::fullest_pass() const {
  const auto fullest = std::ranges::max_element(passes, {}, &Pass::live_bytes);
  return fullest == passes.end() ? nullptr : &*fullest;
}

Scheduler::Scheduler(std::shared_ptr<Dataflow> flow, const Thrift& thrift, const Limits& limits)
    : flow_(std::move(flow)),
      thrift_(thrift),
      limits_(limits),
      stored_(flow_->tensors.size(), true) {
  for (int job = 0; job < flow_->ordinary_jobs; ++job) {
    std::optional<Chain> chain = make_chain(*flow_, job, stored_);
    Chain& step = steps_[job] = std::move(chain.value());
    choose_tiling(*flow_, step, limits_);
  }
}

bool Scheduler::can_give_up(int tensor) const {
  const Tensor& candidate = flow_->tensors[tensor];
  return stored_[tensor] && candidate.home == Tensor::Home::arena && !candidate.must_be_whole &&
         candidate.producer != kNone;
}

std::vector<int> Scheduler::steps_that_read(int tensor) const {
  std::set<int> seen;
  std::vector<int> steps;
  for (std::vector<int> pending{tensor}; !pending.empty();) {
    const std::vector<int>& readers = flow_->tensors[pending.back()].readers;
    pending.pop_back();
    for (const int job : readers) {
      if (!seen.insert(job).second) continue;
      if (steps_.contains(job)) steps.push_back(job);
      const int output = flow_->jobs[job].outputs.front();
      if (!stored_[output]) pending.push_back(output);
    }
  }
  std::ranges::sort(steps);
  return steps;
}

// The bytes that a tensor is made from, and that would not be held until `last_step` anyway.
int64_t Scheduler::held_longer(int tensor, int last_step) const {
  const Tensor& made = flow_->tensors[tensor];
  int64_t held = 0;
  for (const int id : steps_.at(made.producer).reads) {
    const Tensor& source = flow_->tensors[id];
    if (source.home != Tensor::Home::arena || source.bytes() * 64 < made.bytes()) continue;
    const std::vector<int> steps = steps_that_read(source.wide != kNone ? source.wide : id);
    if (steps.empty() || steps.back() < last_step) held += source.bytes();
  }
  return held;
}

std::optional<Scheduler::Change> Scheduler::try_giving_up(int tensor,
                                                          const std::vector<int>& steps) {
  if (steps.size() > kMaxReaders) return std::nullopt;
  const int producer = flow_->tensors[tensor].producer;
  std::vector<int> jobs = steps;
  if (flow_->jobs[producer].moments != kNone) jobs.push_back(producer);

  Change change{tensor, {}, steps_.at(producer).cycles};
  stored_[tensor] = false;
  for (const int job : jobs) {
    std::optional<Chain> chain = make_chain(*flow_, job, stored_);
    if (!chain) break;
    choose_tiling(*flow_, *chain, limits_);
    change.old_cycles += job == producer ? 0 : steps_.at(job).cycles;
    change.new_cycles += chain->cycles;
    change.chains[job] = std::move(*chain);
  }
  stored_[tensor] = true;
  return change.chains.size() == jobs.size() ? std::optional(std::move(change)) : std::nullopt;
}

void Scheduler::commit(Change change) {
  stored_[change.tensor] = false;
  steps_.erase(flow_->tensors[change.tensor].producer);
  for (auto& [job, chain] : change.chains) {
    steps_[job] = std::move(chain);
    leads_.erase(leads_.lower_bound({job, 0}), leads_.lower_bound({job + 1, 0}));
  }
}

void Scheduler::fuse(bool frugal) {
  // Smaller tensors would save less in many predictions than it takes to plan them.
  constexpr int64_t kLeastFusedBytes = 96 << 10;
  const int64_t worthwhile = std::min(kLeastFusedBytes, limits_.workspace_bytes);
  std::vector<int> candidates;
  for (int id = 0; id < std::ssize(stored_); ++id) {
    if (can_give_up(id) && flow_->tensors[id].bytes() >= worthwhile) candidates.push_back(id);
  }
  std::ranges::stable_sort(candidates, {}, [&](int id) { return -flow_->tensors[id].bytes(); });
  for (const int id : candidates) {
    const std::vector<int> steps = steps_that_read(id);
    const Tensor& tensor = flow_->tensors[id];
    const int64_t freed = tensor.bytes() / (tensor.narrowing != kNone ? 2 : 1);
    if (steps.size() > (frugal ? 0 : 1) && held_longer(id, steps.back()) > freed * 9 / 8) continue;
    std::optional<Change> change = try_giving_up(id, steps);
    const int64_t saved = steps.size() == 1 && flow_->jobs[tensor.producer].moments == kNone
                              ? std::max<int64_t>(freed - limits_.workspace_bytes, 0)
                              : 0;
    if (change &&
        change->new_cycles <=
            change->old_cycles * kAboutAsFast + kCyclesPerByteSaved * static_cast<double>(saved) &&
        std::ranges::all_of(change->chains, [&](const auto& entry) {
          return entry.second.workspace_bytes <= limits_.workspace_bytes;
        })) {
      commit(std::move(*change));
    }
  }
}

bool Scheduler::shed() {
  const Leases memory = lease_memory();
  if (memory.live_bytes.empty()) return false;
  const auto fullest = std::ranges::max_element(memory.live_bytes);
  const auto step = fullest - memory.live_bytes.begin();
  std::optional<Change> best;
  std::pair best_price(true, HUGE_VAL);
  for (size_t i = 0; i < memory.leases.size(); ++i) {
    const Lifetime& lease = memory.leases[i];
    if (memory.tensors[i] == kNone || lease.first > step || lease.last < step ||
        lease.bytes * 50 < *fullest) {
      continue;
    }
    const int wide = flow_->tensors[memory.tensors[i]].wide;
    const int id = wide != kNone ? wide : memory.tensors[i];
    if (!can_give_up(id)) continue;
    const std::vector<int> steps = steps_that_read(id);
    std::optional<Change> change = try_giving_up(id, steps);
    if (!change) continue;
    int64_t growth = 0;
    for (const auto& [job, chain] : change->chains) {
      growth = std::max(growth,
                        (chain.workspace_bytes - limits_.workspace_bytes) * chain.tiling.threads);
    }
    const int64_t freed =
        lease.bytes - growth - (steps.empty() ? 0 : held_longer(id, steps.back()));
    if (freed * 8 < -lease.bytes) continue;
    // A tensor made from one as large frees nothing yet, but lets that one go next.
    const bool frees = freed * 5 >= lease.bytes;
    const double added = change->new_cycles - change->old_cycles;
    const std::pair price(!frees, added / static_cast<double>(frees ? freed : lease.bytes));
    if (price < best_price) {
      best_price = price;
      best = std::move(change);
    }
  }
  if (best) commit(std::move(*best));
  return best.has_value();
}

Scheduler::Leases Scheduler::lease_memory() {
  Leases memory{.of_tensor = std::vector<int>(stored_.size(), kNone)};
  int step = 0;
  for (const auto& [job, chain] : steps_) {
    for (const int id : chain.reads) {
      if (memory.of_tensor[id] != kNone) memory.leases[memory.of_tensor[id]].last = step;
    }
    for (const int id : chain.writes) {
      if (flow_->tensors[id].home != Tensor::Home::arena) continue;
      memory.of_tensor[id] = static_cast<int>(memory.leases.size());
      memory.leases.push_back({flow_->tensors[id].bytes(), step, step});
      memory.tensors.push_back(id);
    }
    if (chain.moments != kNone) {
      memory.leases.push_back({chain.statistics().bytes(), step, step});
      memory.tensors.push_back(kNone);
    }
    ++step;
  }

  std::vector<int64_t> changes(steps_.size() + 1);
  for (const Lifetime& lease : memory.leases) {
    changes[lease.first] += lease.bytes;
    changes[lease.last + 1] -= lease.bytes;
  }
  int64_t live = 0;
  step = 0;
  for (const auto& [job, chain] : steps_) {
    live += changes[step];
    memory.live_bytes.push_back(live - allow_overwriting(job, step, memory));
    ++step;
  }
  return memory;
}

// Lets a step's output overwrite the largest input that ends there. Returns the bytes saved.
int64_t Scheduler::allow_overwriting(int job, int step, Leases& memory) {
  const Chain& chain = steps_.at(job);
  if (chain.tiling.wave == 0) return 0;
  Lifetime& output = memory.leases[memory.of_tensor[chain.writes.back()]];
  int64_t largest = 0;
  for (const int id : chain.reads) {
    const int lease = memory.of_tensor[id];
    if (lease == kNone || memory.leases[lease].last != step ||
        memory.leases[lease].bytes <= largest)
      continue;
    largest = memory.leases[lease].bytes;
    output.overwrites = lease;
  }
  if (output.overwrites == kNone) return 0;
  const int input = memory.tensors[output.overwrites];
  const auto [lead, is_new] = leads_.try_emplace({job, input});
  if (is_new) lead->second = lead_over(*flow_, chain, input);
  output.before = lead->second.forwards;
  output.after = lead->second.backwards;
  return std::max<int64_t>(
      0, output.bytes + largest - std::max(output.bytes, output.before + largest));
}

Schedule Scheduler::sketch() {
  Leases memory = lease_memory();
  Schedule schedule{.flow = flow_, .thrift = thrift_, .max_threads = limits_.threads};
  int64_t widest = 0;
  for (const auto& [job, chain] : steps_) {
    const auto step = std::ssize(schedule.passes);
    const int64_t workspaces = chain.workspace_bytes * chain.tiling.threads;
    schedule.passes.push_back({.chain = chain, .live_bytes = memory.live_bytes[step] + workspaces});
    memory.leases.push_back({limits_.one_workspace ? 0 : workspaces, step, step});
    widest = std::max(widest, chain.workspace_bytes);
    schedule.threads = std::max(schedule.threads, chain.tiling.threads);
    schedule.cycles += chain.cycles;
  }

  const int64_t packed = pack_arena(memory.leases, kCacheLine);
  schedule.arena_bytes = packed + (limits_.one_workspace ? widest * schedule.threads : 0);
  for (const int lease : memory.of_tensor) {
    schedule.offsets.push_back(lease == kNone ? kNone : memory.leases[lease].offset);
  }
  for (const Lifetime& lease : std::span(memory.leases).subspan(memory.tensors.size())) {
    Pass& pass = schedule.passes[lease.first];
    pass.workspace_offset = limits_.one_workspace ? packed : lease.offset;
    pass.workspace_stride = limits_.one_workspace ? widest : pass.chain.workspace_bytes;
  }
  for (size_t i = 0; i < memory.tensors.size(); ++i) {
    const Lifetime& lease = memory.leases[i];
    Pass& pass = schedule.passes[lease.first];
    if (memory.tensors[i] == kNone) pass.tally_offset = lease.offset;
    if (lease.overwrites == kNone) continue;
    const Lifetime& input = memory.leases[lease.overwrites];
    if (lease.offset < input.offset + input.bytes && input.offset < lease.offset + lease.bytes) {
      pass.waves = input.offset - lease.offset >= lease.before ? Pass::Waves::forwards
                                                               : Pass::Waves::backwards;
    }
  }
  return schedule;
}

// The estimate of a workspace can fall short. If it does, the search is repeated with less room.
void Scheduler::fit_workspace(Chain& chain) const {
  Limits limits = limits_;
  for (int attempt = 0;; ++attempt) {
    const int64_t estimate = chain.workspace_bytes;
    size_windows(chain);
    if (chain.workspace_bytes <= limits_.workspace_bytes || estimate > limits.workspace_bytes ||
        attempt == 3)
      return;
    const double shortfall =
        static_cast<double>(limits_.workspace_bytes) / static_cast<double>(chain.workspace_bytes);
    limits.workspace_bytes = 1 + static_cast<int64_t>(static_cast<double>(estimate) * shortfall);
    choose_tiling(*flow_, chain, limits);
  }
}

Schedule Scheduler::finish() {
  for (auto& [job, chain] : steps_) {
    if (!chain.sized) fit_workspace(chain);
  }
  leads_.clear();
  return sketch();
}

}  // namespace pippin::plan
