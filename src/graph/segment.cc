#include "graph/segment.h"

#include "graph/extract.h"
#include "graph/turn.h"

namespace pippin::graph {
namespace {

// What the guessed rest of the graph reads from before a decision. If the real rest reads more, its
// segment computes that again.
std::set<ValueId> live_at(const Graph& graph, const Decision& decision) {
  std::set<ValueId> live(decision.kept.begin(), decision.kept.end());
  for (const Node& node : graph.nodes) {
    if (node.outputs.front() >= decision.first_later)
      live.insert(node.inputs.begin(), node.inputs.end());
  }
  for (const Port& port : graph.outputs) live.insert(port.value);
  for (const Port& port : graph.inputs) live.erase(port.value);
  std::erase_if(live, [&](ValueId value) {
    return value >= decision.first_later || graph.values[value].constant;
  });
  return live;
}

// The output ports of the segment that ends at a decision.
std::vector<Port> ports_at(const Graph& graph, size_t index, const std::set<ValueId>& carried,
                           Segment& segment) {
  const Decision& decision = graph.decisions[index];
  const auto node = std::ranges::find_if(
      graph.nodes, [&](const Node& each) { return each.outputs.front() == decision.value; });
  const Turn* turn = node == graph.nodes.end() ? nullptr : node->as<Turn>();
  std::vector<Port> ports{{{}, turn != nullptr ? node->inputs.front() : decision.value}};
  const auto write = [&](ValueId value, ValueId target) {
    ports.push_back({graph.values[value].name, value, false, Port::Role::carried});
    segment.writes.push_back(target);
  };
  // Only its variables outlast a turn.
  if (turn == nullptr || turn->head == index) {
    for (const ValueId value : live_at(graph, decision)) {
      if (!carried.contains(value)) write(value, value);
    }
  }
  if (turn != nullptr) {
    segment.turn = {turn->head, node->inputs.size() - 1};
    ValueId target = graph.decisions[turn->head].first_later;
    for (const ValueId variable : std::span(node->inputs).subspan(1)) write(variable, target++);
  }
  return ports;
}

}  // namespace

Segment next_segment(const Graph& graph, const Specialization& specialization) {
  const std::set<ValueId> carried(specialization.carried.begin(), specialization.carried.end());
  Segment segment;
  segment.last = graph.decisions.size() <= specialization.decided.size();
  std::vector<Port> outputs =
      segment.last ? graph.outputs
                   : ports_at(graph, specialization.decided.size(), carried, segment);
  std::vector<ValueId> made;
  made.reserve(outputs.size());
  for (const Port& port : outputs) made.push_back(port.value);
  Part part = extract(graph, made, carried);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].value = part.graph.outputs[i].value;

  std::vector<Port> inputs = graph.inputs;
  std::erase_if(inputs, [](const Port& port) { return port.role == Port::Role::carried; });
  for (Port& port : inputs) {
    const auto used = std::ranges::find(part.inputs, port.value);
    port.value = used != part.inputs.end() ? part.graph.inputs[used - part.inputs.begin()].value
                                           : part.graph.add(graph.values[port.value]);
  }
  for (size_t i = 0; i < part.inputs.size(); ++i) {
    if (!carried.contains(part.inputs[i])) continue;
    inputs.push_back(part.graph.inputs[i]);
    inputs.back().role = Port::Role::carried;
    segment.reads.push_back(part.inputs[i]);
  }
  segment.graph = std::move(part.graph);
  segment.graph.inputs = std::move(inputs);
  segment.graph.outputs = std::move(outputs);
  return segment;
}

}  // namespace pippin::graph
