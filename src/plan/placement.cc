#include "plan/placement.h"

#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/resources.h"
#include "gpu/kernels/rules.h"
#include "gpu/schedule.h"
#include "pippin/text.h"
#include "plan/cpu_program.h"

namespace pippin::plan {
namespace {

using graph::ValueId;

// Layers with different pins may have been fused; then the CPU wins, since it can run anything.
Constraint pin_of(const graph::Node& node, const Options& options) {
  Constraint result;
  for (const std::string& layer : node.layers) {
    const auto pin = options.pins.find(layer);
    if (pin == options.pins.end() || result.device == Device::cpu) continue;
    if (pin->second == ComputeUnits::automatic) continue;
    const bool on_gpu = pin->second == ComputeUnits::gpu;
    result = {on_gpu ? Device::gpu : Device::cpu,
              fmt::format("'{}' is pinned to the {}", layer, on_gpu ? "GPU" : "CPU")};
  }
  return result;
}

// A kernel's time goes to its nodes in the shares that they have on the CPU.
std::vector<double> gpu_seconds(const gpu::Schedule& schedule, std::span<const double> cpu) {
  std::vector<double> seconds(cpu.size());
  const auto weight = [&](size_t node) { return std::isfinite(cpu[node]) ? cpu[node] + 1e-9 : 1; };
  for (const gpu::Task& task : schedule.tasks) {
    double total = 0;
    for (const size_t node : task.nodes) total += weight(node);
    for (const size_t node : task.nodes) seconds[node] += task.seconds * weight(node) / total;
  }
  return seconds;
}

double sum_of(const std::vector<double>& values, size_t begin, size_t end) {
  const std::span part = std::span(values).subspan(begin, end - begin);
  return std::accumulate(part.begin(), part.end(), 0.0);
}

}  // namespace

std::vector<Constraint> constraints_of(const graph::Graph& graph, const Options& options) {
  std::vector<Constraint> constraints;
  std::vector<std::string> refusals;
  for (const graph::Node& node : graph.nodes) {
    Constraint& constraint = constraints.emplace_back(pin_of(node, options));
    if (!constraint.device && options.compute_units == ComputeUnits::cpu) {
      constraint = {Device::cpu, "compute_units is cpu"};
    } else if (!constraint.device && options.compute_units == ComputeUnits::gpu) {
      constraint = {Device::gpu, "compute_units is gpu"};
    }
    const std::string obstacle = constraint.device == Device::cpu ? "" : gpu::obstacle(node);
    if (obstacle.empty()) continue;
    if (constraint.device) {
      refusals.push_back(fmt::format("layer '{}': {}", fmt::join(node.layers, "', '"), obstacle));
    }
    constraint = {Device::cpu, obstacle};
  }
  require<UnsupportedError>(refusals.empty(), "these layers can't run on the GPU as ordered:\n  {}",
                            fmt::join(refusals, "\n  "));
  return constraints;
}

Estimates estimate(const graph::Graph& graph, const gpu::Target& target, const Options& options) {
  const size_t count = graph.nodes.size();
  const gpu::Schedule schedule = gpu::make_schedule(graph, target, options.precision);
  Estimates result{
      estimate_cpu(graph, options), {}, std::vector<double>(count), std::vector<double>(count + 1)};
  result.gpu = gpu_seconds(schedule, result.cpu);
  const int threads = thread_count(options.threads);

  // By value: the first and the last node that reads or makes it.
  std::map<ValueId, std::pair<size_t, size_t>> uses;
  for (size_t i = 0; i < count; ++i) {
    for (const auto* values : {&graph.nodes[i].inputs, &graph.nodes[i].outputs}) {
      for (const ValueId value : *values) uses.try_emplace(value, i, i).first->second.second = i;
    }
  }
  for (const bool output : {false, true}) {
    const auto& ports = output ? graph.outputs : graph.inputs;
    for (size_t i = 0; i < ports.size(); ++i) {
      const auto found = uses.find(ports[i].value);
      if (found == uses.end()) continue;
      const gpu::Binding& port = (output ? schedule.outputs : schedule.inputs)[i];
      const double seconds = gpu::transfer_seconds(target, port.array.bytes(), threads);
      result.ports[found->second.first] += seconds;
      if (port.is_state) result.states += seconds;
    }
  }
  for (const graph::Port& port : graph.inputs) uses.erase(port.value);
  // Each value crosses between its maker and its last reader; the differences are summed up below.
  for (const auto& [value, use] : uses) {
    if (graph.values[value].constant) continue;
    const double seconds =
        gpu::transfer_seconds(target, graph.shape(value).elements() * graph::kHeldBytes, threads);
    result.crossings[use.first + 1] += seconds;
    result.crossings[use.second + 1] -= seconds;
  }
  std::partial_sum(result.crossings.begin(), result.crossings.end(), result.crossings.begin());
  for (double& seconds : result.crossings)
    seconds = std::max(seconds, 0.0) + target.wait_seconds / 2;
  return result;
}

std::vector<Device> place(std::span<const Constraint> constraints, const Estimates& estimates) {
  // By device: the least time up to here that ends on it, and for each node whether it came across.
  std::array<double, 2> best{0, HUGE_VAL};
  std::vector<std::array<bool, 2>> crossed(constraints.size());
  for (size_t i = 0; i < constraints.size(); ++i) {
    const std::array own{estimates.cpu[i], estimates.gpu[i] + estimates.ports[i]};
    const std::array<double, 2> before = best;
    for (const Device device : {Device::cpu, Device::gpu}) {
      const auto side = static_cast<size_t>(device);
      const double across = before[1 - side] + estimates.crossings[i];
      crossed[i][side] = across < before[side];
      best[side] = std::min(across, before[side]) + std::min(own[side], 1e9);
      if (constraints[i].device.value_or(device) != device) best[side] = HUGE_VAL;
    }
  }
  std::vector<Device> devices(constraints.size(), Device::gpu);
  const double whole = sum_of(estimates.gpu, 0, devices.size()) +
                       sum_of(estimates.ports, 0, devices.size()) - estimates.states +
                       estimates.crossings.front() + estimates.crossings.back();
  if (estimates.states > 0 && whole < std::min(best[0], best[1] + estimates.crossings.back()) &&
      std::ranges::count(constraints, Device::cpu, &Constraint::device) == 0) {
    return devices;
  }
  size_t side = best[1] + estimates.crossings.back() < best[0] ? 1 : 0;
  for (size_t i = devices.size(); i-- > 0;) {
    devices[i] = static_cast<Device>(side);
    if (crossed[i][side]) side = 1 - side;
  }
  return devices;
}

std::string compare(const Estimates& estimates, std::span<const size_t> nodes, size_t begin,
                    size_t end) {
  const auto both = [](double cpu, double gpu) {
    return fmt::format("CPU {}; GPU {}", format_seconds(cpu), format_seconds(gpu));
  };
  const double copies = sum_of(estimates.ports, begin, end) + estimates.crossings[begin] +
                        estimates.crossings[end] -
                        (end - begin == estimates.ports.size() ? estimates.states : 0);
  std::string run =
      fmt::format("{} plus {} of copies",
                  both(sum_of(estimates.cpu, begin, end), sum_of(estimates.gpu, begin, end)),
                  format_seconds(copies));
  if (nodes.empty() || nodes.size() == end - begin) return run;
  double cpu = 0;
  double gpu = 0;
  for (const size_t node : nodes) {
    cpu += estimates.cpu[node];
    gpu += estimates.gpu[node];
  }
  return fmt::format("{} (with its neighbours: {})", both(cpu, gpu), run);
}

}  // namespace pippin::plan
