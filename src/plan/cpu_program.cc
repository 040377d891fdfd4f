#include "plan/cpu_program.h"

#include <malloc.h>

#include <cmath>
#include <set>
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
      : plan_(describe(budgeted)),
        schedule_(std::move(budgeted.schedule)),
        is_tight_(budgeted.fastest_bytes > budgeted.budget) {
    return_free_pages();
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
    return_free_pages();
    return make_cpu_executor(schedule_, weights_);
  }

 private:
  // The search for a leaner plan, and later the graph, leave free pages that still count as
  // resident.
  void return_free_pages() const {
    if (is_tight_) malloc_trim(0);
  }

  Plan plan_;
  Schedule schedule_;
  bool is_tight_;
  std::vector<graph::WeightStore::Packed> weights_;
};

// Into how many pieces a node's output can be cut that each need less than all of its inputs.
double pieces_of(const graph::Graph& graph, const graph::Node& node) {
  const std::vector<graph::Type> types = graph.types(node.inputs);
  const auto whole = graph::Box::whole(graph.shape(node.outputs[0]));
  double pieces = 1;
  for (int axis = 0; axis < whole.rank() && !whole.empty(); ++axis) {
    bool divides = types.empty();
    for (int i = 0; i < std::ssize(types); ++i) {
      divides = divides || node.op->region(i, whole.with(axis, 0, 1), types) !=
                               node.op->region(i, whole, types);
    }
    if (divides) pieces *= static_cast<double>(whole.size(axis));
  }
  return pieces;
}

}  // namespace

std::unique_ptr<Program> compile_cpu(const graph::Graph& graph, const Options& options,
                                     graph::WeightStore& weights) {
  return std::make_unique<CpuProgram>(schedule_within_budget(graph, options), weights);
}

std::vector<double> estimate_cpu(const graph::Graph& graph, const Options& options) {
  // A thread is worth waking for about this much work.
  constexpr double kCyclesPerThread = 20000;
  constexpr double kCallCycles = 200;
  const auto threads = static_cast<double>(thread_count(options.threads));
  // Ports of float16 are copied, to or from the float32 that kernels take.
  std::set<graph::ValueId> copied;
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const graph::Port& port : *ports) {
      if (graph.type(port.value).dtype == DType::float16 && port.role != graph::Port::Role::state)
        copied.insert(port.value);
    }
  }
  const auto seconds_of = [&](double cycles, double pieces) {
    return cycles / std::clamp(cycles / kCyclesPerThread, 1.0, std::min(threads, pieces)) /
           cpu::kCyclesPerSecond;
  };
  std::vector<double> seconds;
  for (const graph::Node& node : graph.nodes) {
    double copying = 0;
    for (const auto* values : {&node.inputs, &node.outputs}) {
      for (const graph::ValueId value : *values) {
        if (copied.erase(value) > 0)
          copying +=
              2 * static_cast<double>(graph.shape(value).elements()) / cpu::kMemoryBytesPerCycle;
      }
    }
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
    seconds.push_back(seconds_of(cycles, pieces_of(graph, node)) + seconds_of(copying, threads));
  }
  return seconds;
}

}  // namespace pippin::plan
