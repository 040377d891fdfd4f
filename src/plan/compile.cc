#include <numeric>
#include <set>

#include "base/fail.h"
#include "base/resources.h"
#include "gpu/driver/open.h"
#include "gpu/program.h"
#include "gpu/trial.h"
#include "passes/optimize.h"
#include "pippin/text.h"
#include "plan/budget_error.h"
#include "plan/cpu_program.h"
#include "plan/placement.h"
#include "plan/program.h"
#include "plan/segments.h"

namespace pippin::plan {
namespace {

// No GPU takes an input and returns a result sooner, so a quicker graph opens no driver.
constexpr double kQuickestGpuSeconds = 20e-6;

class Compiler {
 public:
  Compiler(const graph::Graph& graph, const Options& options, graph::WeightStore& weights)
      : graph_(graph),
        options_(options),
        weights_(weights),
        constraints_(constraints_of(graph, options)) {}

  std::unique_ptr<Program> compile() {
    if (options_.compute_units == ComputeUnits::gpu ||
        std::ranges::count(constraints_, Device::gpu, &Constraint::device) > 0) {
      return build();
    }
    if (std::ranges::all_of(constraints_,
                            [](const Constraint& each) { return each.device.has_value(); })) {
      return build();
    }
    std::string reason = reason_against_gpu();
    if (reason.empty()) {
      try {
        return build();
      } catch (const MemoryError& error) {
        if (!uses_gpu_) throw;
        reason = fmt::format("no room with the GPU: {}", error.what());
      } catch (const UnsupportedError& error) {
        reason = error.what();
      }
    }
    for (Constraint& constraint : constraints_) {
      if (!constraint.device) constraint = {Device::cpu, reason};
    }
    return build();
  }

 private:
  // Empty if a GPU is worth asking.
  std::string reason_against_gpu() const {
    if (options_.memory_budget == kSmallestBudget) return "the CPU needs the least memory";
    if (const auto problem = gpu::missing_hardware(options_.gpu)) return *problem;
    const std::vector<double> seconds = estimate_cpu(graph_, options_);
    const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
    if (total < kQuickestGpuSeconds) {
      return fmt::format("CPU {} for the whole graph; a GPU's copies alone take {}",
                         format_seconds(total), format_seconds(kQuickestGpuSeconds));
    }
    try {
      gpu::open_device(options_.gpu);
    } catch (const DeviceError& error) {
      if (!options_.gpu.empty()) throw;
      return error.what();
    } catch (const MemoryError& error) {
      return error.what();
    }
    return {};
  }

  std::vector<Device> choose_devices() {
    std::vector<Device> devices;
    for (const Constraint& constraint : constraints_) {
      if (!constraint.device) {
        estimates_ = estimate(graph_, gpu::open_device(options_.gpu).target(), options_);
        return place(constraints_, estimates_);
      }
      devices.push_back(*constraint.device);
    }
    return devices;
  }

  std::unique_ptr<Program> build() {
    const bool ordered = options_.compute_units == ComputeUnits::gpu;
    Segments parts = cut(graph_, choose_devices(), ordered ? Device::gpu : Device::cpu);
    std::map<const Segment*, gpu::Schedule> schedules;
    int64_t fixed_bytes = parts.between_bytes();
    for (const Segment& segment : parts.segments) {
      if (segment.device != Device::gpu) continue;
      uses_gpu_ = true;
      gpu::Schedule& schedule = schedules[&segment] = gpu::make_schedule(
          segment.graph, gpu::open_device(options_.gpu).target(), options_.precision);
      fixed_bytes += schedule.peak_bytes();
    }
    if (!schedules.empty()) require_room(schedules, fixed_bytes);

    // The segments on the CPU share what the GPU's leave, each handing on what it didn't need.
    auto sharers = static_cast<int64_t>(parts.segments.size() - schedules.size());
    for (Segment& segment : parts.segments) {
      if (segment.device == Device::gpu) {
        gpu::try_custom_layers(segment.graph, options_);
        segment.program =
            gpu::make_program(std::move(schedules[&segment]), gpu::open_device(options_.gpu),
                              thread_count(options_.threads), weights_);
      } else {
        segment.program = compile_share(segment.graph, fixed_bytes, sharers--);
        fixed_bytes += segment.program->plan().peak_bytes;
      }
      explain(segment);
    }
    return join(std::move(parts));
  }

  std::unique_ptr<Program> compile_share(const graph::Graph& graph, int64_t taken,
                                         int64_t sharers) {
    Options share = options_;
    if (share.memory_budget > 0) {
      share.memory_budget = std::max<int64_t>((*share.memory_budget - taken) / sharers, 1);
    }
    try {
      return compile_cpu(graph, share, weights_);
    } catch (const BudgetError& error) {
      if (!options_.memory_budget) throw;
      throw BudgetError(*options_.memory_budget, taken + error.smallest() * sharers, error.cause());
    }
  }

  void require_room(const std::map<const Segment*, gpu::Schedule>& schedules, int64_t bytes) const {
    int64_t on_device = 0;
    const gpu::Task* largest = nullptr;
    for (const auto& [segment, schedule] : schedules) {
      on_device += schedule.device_bytes();
      for (const gpu::Task& task : schedule.tasks) {
        if (largest == nullptr || task.live_bytes > largest->live_bytes) largest = &task;
      }
    }
    const std::string cause = largest == nullptr || largest->layers.empty()
                                  ? "its inputs and outputs"
                                  : fmt::format("layer '{}'", largest->layers.back());
    if (options_.memory_budget > 0 && bytes > *options_.memory_budget) {
      throw BudgetError(*options_.memory_budget, bytes, "on the GPU it is set by " + cause);
    }
    gpu::Context& context = gpu::open_device(options_.gpu);
    const int64_t free = context.free_bytes();
    require<MemoryError>(on_device <= free + weights_.held_bytes(),
                         "{} has {} free, and the model needs {} there, set by {}",
                         context.description().id, format_bytes(free), format_bytes(on_device),
                         cause);
  }

  // Puts the reason for its device before each step's own.
  void explain(Segment& segment) const {
    std::map<std::string_view, std::vector<size_t>> by_layer;
    for (size_t i = segment.begin; i < segment.end; ++i) {
      for (const std::string& layer : graph_.nodes[i].layers) by_layer[layer].push_back(i);
    }
    segment.plan = segment.program->plan();
    // An unrolled loop has each of its layers in many nodes and steps.
    std::map<std::vector<std::string>, std::string> reasons;
    for (Step& step : segment.plan.steps) {
      std::string& reason = reasons[step.layers];
      if (reason.empty()) {
        std::set<size_t> found;
        for (const std::string& layer : step.layers)
          found.insert(by_layer[layer].begin(), by_layer[layer].end());
        reason = reason_for({found.begin(), found.end()}, segment);
      }
      step.reason = step.reason.empty() ? reason : reason + "; " + step.reason;
    }
  }

  std::string reason_for(const std::vector<size_t>& nodes, const Segment& segment) const {
    if (segment.begin == segment.end) return "it only copies";
    for (const size_t node : nodes.empty() ? std::vector{segment.begin} : nodes) {
      if (constraints_[node].device) return constraints_[node].reason;
    }
    return compare(estimates_, nodes, segment.begin, segment.end);
  }

  const graph::Graph& graph_;
  const Options& options_;
  graph::WeightStore& weights_;
  std::vector<Constraint> constraints_;
  Estimates estimates_;
  bool uses_gpu_ = false;
};

}  // namespace

std::unique_ptr<Program> compile(graph::Graph graph, const Options& options,
                                 graph::WeightStore& weights) {
  graph = passes::optimize(std::move(graph));
  return Compiler(graph, options, weights).compile();
}

}  // namespace pippin::plan
