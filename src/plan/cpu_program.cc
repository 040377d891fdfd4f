#include "plan/cpu_program.h"

#include <malloc.h>

#include <cmath>
#include <utility>

#include "base/resources.h"
#include "cpu/factories.h"
#include "cpu/machine.h"
#include "pippin/error.h"
#include "plan/cpu_executor.h"
#include "plan/describe.h"

namespace pippin::plan {
namespace {

class CpuProgram final : public Program {
 public:
  CpuProgram(Budgeted budgeted, graph::WeightStore& store)
      : plan_(describe(budgeted)), schedule_(std::move(budgeted.schedule)) {
    // Each thread that packs holds one constant unpacked.
    Dataflow& flow = *schedule_.flow;
    const int64_t fitting =
        (budgeted.budget - flow.weight_bytes) / (flow.largest_constant_bytes + 1);
    weights_ =
        store.obtain(std::exchange(flow.packings, {}),
                     static_cast<int>(std::clamp<int64_t>(fitting, 1, schedule_.max_threads)));
  }

  const Plan& plan() const override { return plan_; }
  std::unique_ptr<Executor> make_executor() const override {
    return make_cpu_executor(schedule_, weights_);
  }

 private:
  Plan plan_;
  Schedule schedule_;
  std::vector<graph::WeightStore::Packed> weights_;
};

}  // namespace

std::unique_ptr<Program> compile_cpu(const graph::Graph& graph, const Options& options,
                                     graph::WeightStore& weights) {
  Budgeted budgeted = schedule_within_budget(graph, options);
  // The search for a leaner plan leaves the heap full of free pages that still count as resident.
  if (budgeted.fastest_bytes > budgeted.budget) malloc_trim(0);
  return std::make_unique<CpuProgram>(std::move(budgeted), weights);
}

std::vector<double> estimate_cpu(const graph::Graph& graph, const Options& options) {
  // A thread is worth waking for about this much work.
  constexpr double kCyclesPerThread = 20000;
  constexpr double kCallCycles = 200;
  const auto threads = static_cast<double>(options.threads ? *options.threads : usable_cores());
  std::vector<double> seconds;
  for (const graph::Node& node : graph.nodes) {
    double cycles = 0;
    if (!needs_no_kernel(graph, node)) {
      const cpu::Site site{graph, node, cpu::Economy::none, options.precision};
      const auto bytes = static_cast<double>(site.output().shape.elements() * graph::kHeldBytes);
      try {
        cycles = kCallCycles + cpu::whole_cycles(*cpu::make_kernel(site), site) +
                 bytes / cpu::kSharedCacheBytesPerCycle;
      } catch (const UnsupportedError&) {
        cycles = HUGE_VAL;
      }
    }
    seconds.push_back(cycles / std::clamp(cycles / kCyclesPerThread, 1.0, threads) /
                      cpu::kCyclesPerSecond);
  }
  return seconds;
}

}  // namespace pippin::plan
