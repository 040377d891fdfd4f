#include "plan/budget.h"

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/resources.h"
#include "cpu/machine.h"
#include "pippin/text.h"
#include "plan/budget_error.h"
#include "plan/scheduler.h"

namespace pippin::plan {
namespace {

using cpu::Economy;

// Without a budget. Larger windows would only fall out of the shared cache.
constexpr int64_t kAmpleWorkspace = 5 << 20;
constexpr int64_t kAmpleOverwriting = 24 << 20;
// An output leads the input that it overwrites by one wave. Small workspaces need taller tiles.
constexpr int kWaves = 24;
constexpr int kLeanWaves = 14;

// Recomputing can always save a little more, for a lot more time. This is where it stops.
constexpr double kMaxSlowdown = 40;
// Each step of giving up a tensor looks at the whole graph; this bounds their total time.
constexpr int64_t kMaxShedWork = 400'000;

// The code, the plan's own records and the allocator's slack are resident too, so a plan that takes
// the last eighth of a budget, or its last 6 MB, has to be up to this much faster.
double price(const Schedule& schedule, int64_t budget) {
  constexpr double kFullBudgetCost = 0.7;
  const double reserve = std::min(static_cast<double>(budget) / 8, 6e6);
  const auto spare = static_cast<double>(budget - schedule.needed_bytes());
  return schedule.cycles * (1 + kFullBudgetCost * std::max(1 - spare / reserve, 0.0));
}

class Planner {
 public:
  Planner(const graph::Graph& graph, const Options& options)
      : graph_(graph),
        threads_(thread_count(options.threads)),
        precision_(options.precision),
        may_narrow_(options.precision == Precision::fast) {}

  Schedule fastest() {
    Scheduler scheduler(flow({}), {}, {threads_, kAmpleWorkspace, kAmpleOverwriting, kWaves, true});
    scheduler.fuse(false);
    Schedule schedule = scheduler.finish();
    max_cycles_ = schedule.cycles * threads_ * kMaxSlowdown;
    return schedule;
  }

  // It doesn't depend on the budget, so any budget of at least its size can be met.
  Schedule leanest(Schedule best) {
    for (const Economy economy : {Economy::plain, Economy::compressed, Economy::mapped}) {
      if (!saves_weights(economy, best.needed_bytes() / 8)) continue;
      for (int64_t workspace = 16 << 10; workspace < best.needed_bytes(); workspace *= 8) {
        if (workspace * 4000 < best.needed_bytes()) continue;
        Schedule lean =
            shed_until(0, {economy, may_narrow_}, {1, workspace, 4 * workspace, 2 * kLeanWaves});
        if (lean.needed_bytes() < best.needed_bytes() && lean.cycles <= max_cycles_)
          best = std::move(lean);
      }
    }
    return best;
  }

  // Tries each way to save on weights with several splits of the rest between tensors and threads.
  Schedule fastest_within(int64_t budget, Schedule best) {
    bool found = false;
    for (const Economy economy : {Economy::none, Economy::packed_late, Economy::plain,
                                  Economy::compressed, Economy::mapped}) {
      if (found && economy >= Economy::plain) break;
      const Thrift thrift{economy, may_narrow_};
      const int64_t room = budget - flow(thrift)->weight_bytes;
      for (int threads = threads_;
           threads >= 1 && (threads == threads_ || (!found && economy != Economy::none));
           threads /= 2) {
        int64_t tried = 0;
        for (const int64_t percent : {3, 4, 5, 6, 8, 12, 30, 90}) {
          const int64_t workspace = room / 100 * percent / threads;
          if (workspace < 1024 || (tried >= kAmpleWorkspace && found)) continue;
          tried = workspace;
          Schedule schedule =
              shed_until(budget, thrift, {threads, workspace, room / 4, kLeanWaves});
          if (schedule.needed_bytes() > budget) continue;
          found = true;
          if (price(schedule, budget) < price(best, budget)) best = std::move(schedule);
        }
      }
    }
    return best;
  }

 private:
  // Decoding is slow and a mapped file must not change, so those are tried only if they save much.
  bool saves_weights(Economy economy, int64_t bytes) {
    const auto weights = [&](Economy level) { return flow({level, may_narrow_})->weight_bytes; };
    return economy == Economy::plain || weights(Economy::plain) - weights(economy) > bytes;
  }

  std::shared_ptr<Dataflow> flow(const Thrift& thrift) {
    std::shared_ptr<Dataflow>& known = flows_[{thrift.economy, thrift.narrow_storage}];
    if (!known) known = std::make_shared<Dataflow>(make_dataflow(graph_, thrift, precision_));
    return known;
  }

  // The first schedule that fits, else the leanest on the way.
  Schedule shed_until(int64_t budget, const Thrift& thrift, const Limits& limits) {
    Scheduler scheduler(flow(thrift), thrift, limits);
    scheduler.fuse(true);
    Scheduler leanest = scheduler;
    int64_t least = INT64_MAX;
    for (int64_t work = 0; work < kMaxShedWork; work += std::ssize(graph_.nodes) + 1) {
      Schedule schedule = scheduler.sketch();
      if (schedule.needed_bytes() <= budget) schedule = scheduler.finish();
      if (schedule.needed_bytes() <= budget) return schedule;
      if (schedule.cycles > max_cycles_) break;
      if (schedule.needed_bytes() < least) {
        least = schedule.needed_bytes();
        leanest = scheduler;
      }
      if (!scheduler.shed()) break;
    }
    return leanest.finish();
  }

  const graph::Graph& graph_;
  int threads_;
  Precision precision_;
  bool may_narrow_;
  double max_cycles_ = 0;
  std::map<std::pair<Economy, bool>, std::shared_ptr<Dataflow>> flows_;
};

std::string what_sets(const Schedule& schedule) {
  const Pass* pass = schedule.fullest_pass();
  std::string layer;
  for (const Link& link : pass != nullptr ? pass->chain.links : std::vector<Link>()) {
    if (!link.job->layers.empty()) layer = link.job->layers.back();
  }
  const std::string weights =
      fmt::format("the weights take {}", format_bytes(schedule.flow->weight_bytes));
  if (layer.empty()) return weights;
  return fmt::format("{}, and layer '{}' needs {}", weights, printable(layer),
                     format_bytes(pass->live_bytes));
}

}  // namespace

Budgeted schedule_within_budget(const graph::Graph& graph, const Options& options) {
  Planner planner(graph, options);
  Budgeted result{planner.fastest(),
                  options.memory_budget ? *options.memory_budget : available_memory()};
  result.threads = result.schedule.max_threads;
  result.fastest_bytes = result.schedule.needed_bytes();
  result.fastest_cycles = result.schedule.cycles;
  if (result.fastest_bytes <= result.budget) return result;

  result.schedule = planner.leanest(std::move(result.schedule));
  const int64_t smallest = result.schedule.needed_bytes();
  if (result.budget == kSmallestBudget) result.budget = smallest;
  if (smallest > result.budget)
    throw BudgetError(result.budget, smallest, what_sets(result.schedule));
  if (result.budget > smallest) {
    result.schedule = planner.fastest_within(result.budget, std::move(result.schedule));
  }
  return result;
}

}  // namespace pippin::plan
