#include "runtime/compiled_network.h"

#include "base/fail.h"
#include "plan/budget_error.h"
#include "runtime/views.h"

namespace pippin::runtime {
namespace {

using Role = graph::Port::Role;

std::map<std::pair<Role, std::string_view>, int> positions_of(
    const std::vector<FeatureDescription>& features,
    const std::vector<FeatureDescription>& states) {
  std::map<std::pair<Role, std::string_view>, int> positions;
  for (int i = 0; i < std::ssize(features); ++i) positions[{Role::feature, features[i].name}] = i;
  for (int i = 0; i < std::ssize(states); ++i) positions[{Role::state, states[i].name}] = i;
  return positions;
}

std::vector<PortBinding> bind_ports(const graph::Graph& graph,
                                    const std::vector<graph::Port>& ports,
                                    const std::vector<FeatureDescription>& features,
                                    const std::vector<FeatureDescription>& states,
                                    std::span<const graph::ValueId> carried) {
  const auto positions = positions_of(features, states);
  std::vector<PortBinding> bindings;
  std::map<std::string_view, int> latest;  // The last feature or state port of each name.
  for (const graph::Port& port : ports) {
    const auto number = static_cast<int>(bindings.size());
    PortBinding binding{port.role, graph.type(port.value)};
    if (port.role == Role::feature || port.role == Role::state) {
      const auto found = positions.find({port.role, port.name});
      binding.index = found == positions.end() ? -1 : found->second;
      require(binding.index >= 0 || port.role == Role::feature, "'{}' is not a declared state",
              port.name);
      latest[port.name] = number;
    } else if (port.role == Role::carried) {
      binding.index = carried.front();
      carried = carried.subspan(1);
    } else if (port.role != Role::seed) {
      PortBinding& described = bindings[latest.at(port.name)];
      (port.role == Role::offset ? described.offset : described.extent) = number;
      described.staged = true;
    }
    binding.staged = binding.index < 0;
    bindings.push_back(binding);
  }
  return bindings;
}

void check_label_count(const graph::Network& network, const graph::Type& scores) {
  const auto labels = std::visit([](auto& list) { return std::ssize(list); }, *network.labels);
  const int64_t values = scores.shape.elements();
  require(values == labels && labels > 0,
          "the classifier's output '{}' has {} value{} for {} labels", network.score_port, values,
          values == 1 ? "" : "s", labels);
}

}  // namespace

CompiledNetwork::CompiledNetwork(const graph::Stage& stage, graph::Specialization shapes,
                                 const Options& options, graph::WeightStore& weights)
    : stage(&stage), specialization(std::move(shapes)) {
  const auto& network = std::get<graph::Network>(stage.body);
  graph::Graph graph = network.lower(specialization);
  has_decisions = !graph.decisions.empty();
  graph::Segment segment;
  if (specialization.history != 0) {
    segment = graph::next_segment(graph, specialization);
    graph = std::move(segment.graph);
    gives_outputs = segment.last;
    turn = segment.turn;
    specialization = {.shapes = specialization.shapes, .history = specialization.history};
  }
  // Shapes after a guess may not be the real ones.
  const bool guessed = has_decisions && !segment.last;
  inputs = bind_ports(graph, graph.inputs, stage.inputs, stage.states, segment.reads);
  outputs = bind_ports(graph, graph.outputs, stage.outputs, stage.states, segment.writes);

  std::vector<bool> made(stage.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    PortBinding& port = outputs[i];
    if (port.role == Role::state) port.staged = true;
    if (port.role != Role::feature) continue;
    const std::string& name = graph.outputs[i].name;
    if (network.labels && name == network.score_port) {
      if (!guessed) check_label_count(network, port.type);
      score_port = static_cast<int>(i);
      port.staged = true;
      if (name == stage.label_output || name == stage.probability_output) port.index = -1;
    }
    if (port.index < 0) continue;
    made[port.index] = true;
    if (stage.delivered[port.index]) continue;
    const FeatureDescription& output = stage.outputs[port.index];
    staged_bytes += dense_bytes(output.kind == FeatureKind::image ? DType::uint8 : output.dtype,
                                port.type.shape);
  }
  require(guessed || !network.labels || score_port >= 0,
          "no layer gives the classifier's scores '{}'", network.score_port);
  for (size_t i = 0; i < made.size() && !guessed; ++i) {
    const std::string& name = stage.outputs[i].name;
    const bool classified = name == stage.label_output || name == stage.probability_output;
    require(made[i] || (classified && network.labels), "no layer gives the output '{}'", name);
  }

  for (const auto* ports : {&inputs, &outputs}) {
    for (const PortBinding& port : *ports) {
      if (port.staged || port.role == Role::carried)
        staged_bytes += port.type.shape.elements() * graph::kHeldBytes;
    }
  }
  Options rest = options;
  if (rest.memory_budget > 0)
    *rest.memory_budget -= std::min(staged_bytes, *rest.memory_budget - 1);
  try {
    program = (network.compile ? network.compile : plan::compile)(std::move(graph), rest, weights);
  } catch (const plan::BudgetError& error) {
    if (!options.memory_budget) throw;
    throw error.within(*options.memory_budget, staged_bytes);
  }
}

int64_t CompiledNetwork::workspace_bytes() const {
  return program->plan().peak_bytes - program->plan().weight_bytes + staged_bytes;
}

Workspace::Workspace(const CompiledNetwork& network) : executor(network.program->make_executor()) {
  const auto views_for = [this](const std::vector<PortBinding>& ports) {
    std::vector<ArrayView> views(ports.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      if (!ports[i].staged) continue;
      const graph::Type& type = ports[i].type;
      views[i] = staging.emplace_back(Array::empty(graph::held_as(type.dtype), type.shape));
    }
    return views;
  };
  inputs = views_for(network.inputs);
  outputs = views_for(network.outputs);
}

}  // namespace pippin::runtime
