#include "gpu/schedule.h"

#include <set>

#include "base/arena.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "gpu/kernels/rules.h"

namespace pippin::gpu {
namespace {

// The group's own nodes and those that it computes on the way, in the graph's order.
std::set<const Node*> members_of(const Fusion& fusion, const Group& group) {
  std::set<const Node*> members(group.epilogue.begin(), group.epilogue.end());
  members.insert(group.followers.begin(), group.followers.end());
  members.insert(group.scores.begin(), group.scores.end());
  members.insert(group.head);
  std::vector<const Node*> pending(members.begin(), members.end());
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const ValueId input : node->inputs) {
      if (!fusion.storage(input).stored && members.insert(fusion.producer(input)).second) {
        pending.push_back(fusion.producer(input));
      }
    }
  }
  return members;
}

Binding binding_of(const Generator& generator, ValueId value, const std::string& name = {}) {
  return {name, generator.arrays()[value], generator.graph().shape(value),
          generator.fusion().storage(value).strides};
}

Task make_task(Generator& generator, const Group& group, const std::map<ValueId, size_t>& makers) {
  Task task;
  std::vector<std::string_view> names;
  for (const Node* node : members_of(generator.fusion(), group)) {
    for (const std::string& layer : node->layers) {
      if (std::ranges::count(task.layers, layer) == 0) task.layers.push_back(layer);
    }
    // A node that the GPU has added works for those that read it.
    const ValueId output = node->outputs[0];
    for (const Node* served :
         makers.contains(output) ? std::vector{node} : generator.fusion().readers(output)) {
      if (makers.contains(served->outputs[0])) task.nodes.push_back(makers.at(served->outputs[0]));
    }
    if (std::ranges::count(names, node->op->name()) == 0) names.push_back(node->op->name());
  }
  task.summary = fmt::format("{}", fmt::join(names, " + "));
  try {
    task.kernels = generate(generator, group);
  } catch (const UnsupportedError& error) {
    fail<UnsupportedError>("layer '{}' can't run on a GPU: {}", fmt::join(task.layers, "', '"),
                           error.what());
  }
  const Target& target = generator.target();
  for (const Kernel& kernel : task.kernels) {
    task.seconds += static_cast<double>(kernel.turns) * (kernel.seconds + target.launch_seconds);
  }
  const auto* custom = group.head->as<custom::Custom>();
  if (custom == nullptr || !custom->code.gpu_body.empty()) return task;

  task.callback = std::static_pointer_cast<const custom::Custom>(group.head->op);
  task.seconds += target.wait_seconds;
  for (const bool output : {false, true}) {
    for (const ValueId value : output ? group.head->outputs : group.head->inputs) {
      (output ? task.outputs : task.inputs).push_back(binding_of(generator, value));
      task.seconds += static_cast<double>(generator.arrays()[value].bytes()) / target.bandwidth;
    }
  }
  return task;
}

// Marks the states among the ports, and makes the kernels that write their blocks.
void keep_states(Schedule& schedule, Generator& generator) {
  using Role = graph::Port::Role;
  const graph::Graph& graph = generator.graph();
  const std::vector<graph::Port>& outputs = graph.outputs;
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    const graph::Port& state = graph.inputs[input];
    const auto has = [&](const graph::Port& port, Role role) {
      return port.role == role && port.name == state.name;
    };
    if (state.role != Role::state || schedule.inputs[input].array.size == 0 ||
        std::ranges::any_of(outputs,
                            [&](const graph::Port& port) { return has(port, Role::extent); })) {
      continue;
    }
    schedule.inputs[input].is_state = true;
    schedule.state_bytes += round_up(schedule.inputs[input].array.bytes(), kDeviceAlignment);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!has(outputs[i], Role::state)) continue;
      schedule.outputs[i].is_state = true;
      if (schedule.outputs[i].array.size == 0) continue;
      const bool is_placed = i + 1 < outputs.size() && has(outputs[i + 1], Role::offset);
      schedule.state_writes.kernels.push_back(
          generate_state_write(generator, state.value, outputs[i].value,
                               is_placed ? std::optional(outputs[i + 1].value) : std::nullopt));
    }
  }
}

// Gives the small ports their places at the arena's start, and returns where those end.
int64_t bundle_ports(Schedule& schedule) {
  int64_t end = 0;
  for (const bool output : {false, true}) {
    Schedule::Bundle& bundle = schedule.bundles[output ? 1 : 0] = {end};
    for (const Binding& port : output ? schedule.outputs : schedule.inputs) {
      if (!is_bundled(port)) continue;
      schedule.offsets[port.array.id] = end;
      end += round_up(port.array.bytes(), kDeviceAlignment);
    }
    bundle.bytes = end - bundle.offset;
  }
  return end;
}

void plan_memory(Schedule& schedule, const Generator& generator) {
  std::map<int, Lifetime> lifetimes;
  const auto steps = std::ssize(schedule.tasks);
  const auto use = [&](int id, int64_t step) {
    const Array& array = generator.arrays()[id];
    if (!array.constant) {
      lifetimes.try_emplace(id, Lifetime{array.bytes(), step}).first->second.last = step;
    } else if (step < steps && schedule.weights.emplace(id, generator.packing(id)).second) {
      schedule.tasks[step].weight_bytes += round_up(array.bytes(), kDeviceAlignment);
    }
  };
  for (const Binding& port : schedule.inputs) use(port.array.id, 0);
  for (int64_t step = 0; step < steps; ++step) {
    const Task& task = schedule.tasks[step];
    for (const Kernel& kernel : task.kernels) {
      for (const int id : kernel.arrays) use(id, step);
    }
    for (const Binding& tensor : task.inputs) use(tensor.array.id, step);
    for (const Binding& tensor : task.outputs) use(tensor.array.id, step);
    schedule.weight_bytes += task.weight_bytes;
  }
  for (const Binding& port : schedule.outputs) use(port.array.id, steps);
  const int64_t start = bundle_ports(schedule);
  for (const auto& [id, offset] : schedule.offsets) lifetimes.erase(id);
  for (const Binding& port : schedule.inputs) {
    if (port.is_state) lifetimes.erase(port.array.id);
  }

  std::vector<Lifetime> blocks;
  blocks.reserve(lifetimes.size());
  for (const auto& [id, lifetime] : lifetimes) blocks.push_back(lifetime);
  schedule.arena_bytes = start + pack_arena(blocks, kDeviceAlignment);
  auto block = blocks.begin();
  for (const auto& [id, lifetime] : lifetimes) {
    schedule.offsets[id] = start + (block++)->offset;
    for (int64_t step = lifetime.first; step <= std::min(lifetime.last, steps - 1); ++step) {
      schedule.tasks[step].live_bytes += lifetime.bytes;
    }
  }
}

}  // namespace

int64_t Schedule::pinned_bytes() const {
  int64_t bytes = 0;
  for (const auto* ports : {&inputs, &outputs}) {
    for (const Binding& port : *ports) {
      if (!port.is_state) bytes += round_up(port.array.bytes(), kDeviceAlignment);
    }
  }
  return bytes;
}

Schedule make_schedule(const graph::Graph& graph, const Target& target, Precision precision,
                       size_t tiling_rank) {
  const Fusion fusion(graph, target, precision);
  Generator generator(fusion, target);
  generator.tiling_rank = tiling_rank;
  std::map<ValueId, size_t> makers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) makers[graph.nodes[i].outputs[0]] = i;

  Schedule schedule;
  for (const Group& group : fusion.groups()) {
    schedule.tasks.push_back(make_task(generator, group, makers));
  }
  for (const graph::Port& port : fusion.graph().inputs) {
    schedule.inputs.push_back(binding_of(generator, port.value, port.name));
  }
  for (const graph::Port& port : fusion.graph().outputs) {
    schedule.outputs.push_back(binding_of(generator, port.value, port.name));
  }
  keep_states(schedule, generator);
  plan_memory(schedule, generator);
  schedule.array_count = static_cast<int>(generator.arrays().size());
  return schedule;
}

double transfer_seconds(const Target& target, int64_t bytes, int threads) {
  // First or last comes a copy on the host, through pinned memory.
  const double host_bandwidth = std::min(8e9 * threads, 50e9);
  return target.wait_seconds / 2 +
         static_cast<double>(bytes) * (1 / target.link_bandwidth + 1 / host_bandwidth);
}

}  // namespace pippin::gpu
